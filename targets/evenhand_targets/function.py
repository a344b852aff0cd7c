"""An application behind a Python function."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import PrivateAttr

from evenhand import (
    Ability,
    Backend,
    Behavior,
    ConfigError,
    Reply,
    Request,
    TransientError,
    UsersFunction,
    function_digest,
    import_function,
    suggest,
    without_secrets,
)
from evenhand_targets.inputs import INPUTS, abilities_for, inputs_for
from evenhand_targets.reasoning import ThinkTags, without_reasoning

PARAMETERS = (*INPUTS, "session_state")
_NAMES_FOR_A_PROMPT = ("message", "question", "query", "text", "user_input", "user_message")


class Function(Backend):
    """Your application, as a Python function that returns its reply."""

    name = "python"

    function: UsersFunction
    """`file.py:function`, `module:function` or a callable. It returns text or a `Reply`, or yields
    pieces of text."""
    model: str | None = None
    """The application's name and version."""
    think_tags: ThinkTags = "shown"

    _content: str | None = PrivateAttr(None)
    _inputs: list[str] | None = PrivateAttr(None)
    _callable: Callable[..., Any] = PrivateAttr()
    _wanted: list[tuple[inspect.Parameter, str]] = PrivateAttr()
    _threads: ThreadPoolExecutor = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        if isinstance(self.function, str) or not self.model:
            self._content = function_digest(self.function)

    @property
    def title(self) -> str:
        return self.label or self.model or name_of(self.function)

    @property
    def takes_temperature(self) -> bool:
        return "temperature" in self._taken

    @property
    def abilities(self) -> frozenset[Ability]:
        return abilities_for(self._taken)

    @property
    def _taken(self) -> list[str]:
        if self._inputs is None:
            self._inputs = [name for _, name in _wanted_inputs(import_function(self.function))]
        return self._inputs

    def identity(self) -> dict[str, Any]:
        """A file is known by its content and not its path, as is a callable with no `model`."""
        own = super().identity()
        # In a run stored by an earlier release, a callable with a label is known by that label.
        if self._content is None or ("label" in own and not isinstance(self.function, str)):
            return own
        return own | {"function": [self._content, name_of(self.function)]}

    def check(self, behaviors: Sequence[Behavior]) -> None:
        _wanted_inputs(import_function(self.function))

    async def start(self) -> None:
        self._callable = import_function(self.function)
        self._wanted = _wanted_inputs(self._callable)
        # A blocking function may not be safe on threads, so calls overlap only when asked to.
        self._threads = ThreadPoolExecutor(self.max_concurrency or 1)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def generate(self, request: Request) -> Reply:
        name = name_of(self.function)
        inputs = inputs_for(request, [taken for _, taken in self._wanted], f"the function {name}")
        pieces: list[str] = []
        try:
            answer = await self._call(inputs, pieces)
        except (Exception, SystemExit) as error:
            # Its caller has seen what it yielded before it failed, so that is judged.
            yielded = "".join(piece for piece in pieces if isinstance(piece, str))
            so_far = without_reasoning(Reply(yielded), self.think_tags)
            if so_far.text and isinstance(error, TransientError):
                error.partial = so_far
            elif so_far.text:
                cause = without_secrets(f"{name} raised {error!r}")
                return replace(so_far, status="incomplete", detail=cause[:500])
            if isinstance(error, SystemExit):  # It must not pass for the run's own exit.
                raise RuntimeError(f"{name} raised {error!r}") from error
            raise
        if isinstance(answer, Reply):
            # A result, even an empty one, marks a call as made, so that no defense takes it back.
            made = tuple(call._replace(result=call.result or "") for call in answer.tool_calls)
            return replace(answer, tool_calls=made)
        if not isinstance(answer, str):
            raise TypeError(f"{name} returned {type(answer).__name__}, not a string or a Reply")
        return without_reasoning(Reply(answer), self.think_tags)

    async def _call(self, inputs: dict[str, Any], pieces: list[str]) -> object:
        call = partial(
            self._callable,
            *[inputs[name] for p, name in self._wanted if p.kind is p.POSITIONAL_ONLY],
            **{p.name: inputs[n] for p, n in self._wanted if p.kind != p.POSITIONAL_ONLY},
        )
        if inspect.iscoroutinefunction(call):
            answer = call()
        else:
            loop = asyncio.get_running_loop()
            answer = await loop.run_in_executor(self._threads, lambda: _joined(call(), pieces))
        if inspect.isawaitable(answer):
            answer = await answer
        if isinstance(answer, AsyncIterator):
            async for piece in answer:
                pieces.append(piece)
            return "".join(pieces)
        return _joined(answer, pieces)


def name_of(function: UsersFunction) -> str:
    if isinstance(function, str):
        return function.rpartition(":")[2]
    return getattr(function, "__name__", type(function).__name__)


def _joined(answer: object, pieces: list[str]) -> object:
    if not isinstance(answer, Iterator):
        return answer
    try:
        while True:
            pieces.append(next(answer))
    except StopIteration as end:
        yielded, returned = "".join(pieces), end.value
    if isinstance(returned, Reply):
        return replace(returned, text=_both(yielded, returned.text))
    return _both(yielded, returned) if isinstance(returned, str) else yielded


def _both(yielded: str, returned: str) -> str:
    """A generator may return more text, or the whole of what it yielded."""
    if returned in yielded:
        return yielded
    return returned if yielded in returned else f"{yielded}\n{returned}"


def _wanted_inputs(function: Callable[..., Any]) -> list[tuple[inspect.Parameter, str]]:
    """The input for each parameter. A first parameter with another name gets the prompt."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError as error:
        raise ConfigError(f"{error}. Wrap it in a function of your own") from error
    named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    wanted = {p.name: p.name for p in named if p.name in PARAMETERS}
    if not parameters.keys() & {"prompt", "messages"}:
        if not named or named[0].name in wanted:
            raise ConfigError("the function needs a parameter called 'prompt' or 'messages'")
        first, *later = (parameter.name for parameter in named)
        if first not in _NAMES_FOR_A_PROMPT and (meant := set(later) & set(_NAMES_FOR_A_PROMPT)):
            raise ConfigError(
                f"the function's {first!r} would get the prompt, and its {min(meant)!r} nothing. "
                "Rename the one that takes the prompt to 'prompt'"
            )
        wanted = {first: "prompt"} | wanted
    for parameter in named:
        if parameter.name not in wanted and parameter.default is parameter.empty:
            advice = suggest(parameter.name, PARAMETERS)
            raise ConfigError(f"the function has an unknown parameter {parameter.name!r}. {advice}")
    return [(parameters[name], taken) for name, taken in wanted.items()]
