"""Calls a function of the user's, which may block, hang or exit."""

import asyncio
import inspect
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from threading import Thread
from typing import Any

from evenhand.errors import ConfigError, suggest
from evenhand.inputs.functions import UsersFunction, import_function


def parameters_of(function: UsersFunction, known: Collection[str]) -> list[str]:
    """The known inputs that a function takes. A function that needs any other is refused."""
    called = import_function(function)
    parameters = inspect.signature(called).parameters
    for name, parameter in parameters.items():
        is_rest = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name not in known and parameter.default is parameter.empty and not is_rest:
            raise ConfigError(
                f"the function {_name(called)} has an unknown parameter {name!r}. "
                + suggest(name, known)
            )
    return [name for name in parameters if name in known]


async def call_function(function: UsersFunction, inputs: Mapping[str, Any], timeout: float) -> Any:
    """Call it, sync or async, with the inputs by name. Raises `TimeoutError` if it hangs."""
    called = import_function(function)
    try:
        async with asyncio.timeout(timeout) as limit:
            result = await _on_a_thread(lambda: called(**inputs))
            return await result if inspect.isawaitable(result) else result
    except SystemExit as error:  # It must not pass for the run's own exit.
        raise RuntimeError(f"{_name(called)} raised {error!r}") from error
    except TimeoutError:
        if limit.expired():
            raise TimeoutError(f"{_name(called)} gave no answer in {timeout:g} s") from None
        raise


async def _on_a_thread(call: Callable[[], Any]) -> Any:
    """Uses a daemon thread, because Python would wait at exit for a pool's thread that hangs."""
    ended: Future[tuple[Any, BaseException | None]] = Future()

    def work() -> None:
        if ended.set_running_or_notify_cancel():
            try:
                ended.set_result((call(), None))
            except BaseException as error:
                ended.set_result((None, error))

    Thread(target=work, daemon=True).start()
    result, error = await asyncio.wrap_future(ended)
    if error is not None:
        raise error
    return result


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)
