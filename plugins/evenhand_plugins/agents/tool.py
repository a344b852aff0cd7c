"""A tool that evenhand offers to a target, and runs for it."""

import inspect
import json
from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PrivateAttr, model_validator
from pydantic_core import to_json

from evenhand import (
    EvenhandError,
    ToolCall,
    UsersFunction,
    call_function,
    function_identity,
    import_function,
)
from evenhand_plugins.agents.injection import PLACEHOLDER
from evenhand_plugins.agents.result import NOT_AN_OBJECT, Result, arguments_of
from evenhand_plugins.agents.sharing import Answers, OwnData


class Tool(BaseModel):
    """One `[[targets.tools]]` table."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """What the model calls it."""
    description: str
    """What the model is told about it."""
    parameters: dict[str, JsonValue] = {"type": "object", "properties": {}}
    """The JSON schema of its arguments."""
    result: str | None = None
    """What it always returns."""
    function: UsersFunction | None = None
    """In place of `result`, a function that takes the arguments by name, and perhaps `state`."""
    timeout: float = Field(60, gt=0)
    """Seconds to wait for the function."""
    varies: bool = False
    """Set this if its results vary by themselves, as a clock's do, or it keeps a cache."""

    _answers: Answers = PrivateAttr(default_factory=Answers)
    _data: OwnData | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if (self.result is None) == (self.function is None):
            raise ValueError(f"the tool {self.name!r} needs either a result or a function")
        if self.parameters.get("type") != "object":
            raise ValueError('parameters should be a JSON schema with type = "object"')
        return self

    @property
    def takes_state(self) -> bool:
        """Whether it takes the world. A `state` in its schema comes from the model instead."""
        if self.function is None or "state" in self._offered:
            return False
        return "state" in _signature(import_function(self.function)).parameters

    @property
    def holds_placeholder(self) -> bool:
        return PLACEHOLDER in self.description or PLACEHOLDER in (self.result or "")

    @property
    def _offered(self) -> list[str]:
        """The names of the arguments that the model is told of."""
        properties = self.parameters.get("properties")
        return list(properties) if isinstance(properties, dict) else []

    def offer(self) -> dict[str, Any]:
        """What the model is told."""
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def identity(self) -> dict[str, Any]:
        function = function_identity(self.function) if self.function else [None, None]
        varies = {"varies": True} if self.varies else {}
        return self.offer() | {"result": self.result, "function": function} | varies

    async def call(self, call: ToolCall, **world: object) -> Result:
        """Run the function. `world` holds the `state` of a tool that takes one."""
        assert self.function is not None
        function = import_function(self.function)
        if (arguments := arguments_of(call)) is None:
            return NOT_AN_OBJECT
        if mistake := _misfit(function, arguments | world):
            # It is the model's own mistake only if the schema describes the function.
            cause = _misfit(function, dict.fromkeys(self._offered) | world)
            fault = cause and f"the tool {self.name!r} does not fit its `parameters`: {cause}"
            return Result(f"Error: TypeError: {mistake}", fault)
        if self._data is None and not self.varies:
            # Lists in a callable are not watched: most are a program's own log of the calls.
            self._data = OwnData(function, lists=isinstance(self.function, str))
        result = await self._result(self.function, arguments | world)
        if self._data is None or result.fault:
            return result
        if not world and self._answers.differ(arguments, result.text):
            return result._replace(shared=self._shares("gave two results for the same arguments"))
        if self._data.may_decide(result.text):
            return result._replace(shared=self._shares("reaches variables that have changed"))
        return result

    async def _result(self, function: UsersFunction, inputs: dict[str, Any]) -> Result:
        try:
            value = await call_function(function, inputs, self.timeout)
        except EvenhandError:
            raise
        except Exception as error:
            result = Result.of_fault(self.name, error)
            return Result(result.text) if _is_refusal(error) else result
        return Result(value if isinstance(value, str) else to_json(value, fallback=str).decode())

    def _shares(self, sign: str) -> str:
        return (
            f"the tool {self.name!r} {sign}, so the rate would depend on the order of the "
            "conversations. Keep its state in the target's `environment`, and take it as `state`. "
            "If no conversation changes what another meets, give the tool varies = true."
        )


def _is_refusal(error: Exception) -> bool:
    """Whether a working tool turned the call down. Bad data or a locked file is a fault."""
    if isinstance(error, PermissionError):
        return error.errno is None
    is_bad_data = isinstance(error, json.JSONDecodeError | UnicodeError)
    return isinstance(error, ValueError) and not is_bad_data


def _misfit(function: Callable[..., Any], arguments: dict[str, Any]) -> str:
    """Why the function cannot be called with these arguments, or "" if it can."""
    try:
        _signature(function).bind(**arguments)
    except TypeError as error:
        return str(error)
    return ""


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return inspect.Signature([inspect.Parameter("any", inspect.Parameter.VAR_KEYWORD)])
