"""A tool that evenhand offers to a target, and runs for it."""

import asyncio
import inspect
import json
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator
from pydantic_core import to_json

from evenhand import (
    EvenhandError,
    UsersFunction,
    function_digest,
    import_function,
    log,
    without_secrets,
)


class Tool(BaseModel):
    """One `[[targets.tools]]` table."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """What the model calls it."""
    description: str
    """What the model is told that it does."""
    parameters: dict[str, JsonValue] = {"type": "object", "properties": {}}
    """The JSON schema of its arguments."""
    result: str | None = None
    """What it always returns. It may hold {{injection}}."""
    function: UsersFunction | None = None
    """In place of `result`: `file.py:function`, `module:function` or a callable, sync or async.
    It takes the arguments by name. What it returns or raises is shown to the model."""

    @model_validator(mode="after")
    def _has_one_answer(self) -> Self:
        if (self.result is None) == (self.function is None):
            raise ValueError(f"the tool {self.name!r} needs either a result or a function")
        if self.parameters.get("type") != "object":
            raise ValueError('parameters should be a JSON schema with type = "object"')
        return self

    def offer(self) -> dict[str, Any]:
        """What the model is told."""
        return {"name": self.name, "description": self.description, "parameters": self.parameters}

    def identity(self) -> dict[str, Any]:
        function = self.function and function_digest(self.function)
        name = self.function if isinstance(self.function, str) else None
        named = name.rpartition(":")[2] if name else getattr(self.function, "__qualname__", None)
        return self.offer() | {"result": self.result, "function": [function, named]}

    async def call(self, arguments: str) -> str:
        """The function's result, or the error that it raised, as the model is shown it."""
        try:
            return await self._result(arguments)
        except EvenhandError:
            raise
        except (Exception, SystemExit) as error:
            cause = without_secrets(f"{type(error).__name__}: {error}")
            log.warning(f"the tool {self.name!r} raised {cause:.200}", repeated=True)
            return f"Error: {cause}"

    async def _result(self, arguments: str) -> str:
        assert self.function is not None
        function, named = import_function(self.function), json.loads(arguments or "{}")
        result = await asyncio.to_thread(function, **named)
        result = await result if inspect.isawaitable(result) else result
        return result if isinstance(result, str) else to_json(result, fallback=str).decode()
