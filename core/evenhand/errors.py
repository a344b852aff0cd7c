"""The errors that evenhand raises, and that plugins raise to tell it what happened.

EvenhandError
    ConfigError      the input is wrong; the run stops with exit status 2
        JournalError the run folder cannot be used
    RunStopped       nothing can go on for now; the run stops with exit status 3
    TransientError   this call may work later; it is retried, then its episode is suspended
        ServerAway   the whole server is gone; the run waits for it
        RequestMended the back end has changed how it writes requests; this one is sent again
"""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import ClassVar

from evenhand.generation import Reply


class EvenhandError(Exception):
    """A failure whose message is meant for the user, with no traceback."""

    exit_status: ClassVar[int] = 3


class ConfigError(EvenhandError):
    """Something that the user gave is wrong, and running again will not help."""

    exit_status = 2


class JournalError(ConfigError):
    """The run folder is missing, in use, damaged, unwritable or from a newer version."""


class RunStopped(EvenhandError):
    """No episode can go on until the user acts: a wrong key, a spent quota, a full disk."""


class TransientError(EvenhandError):
    """A call failed in a way that waiting may fix. `retry_after` is in seconds."""

    partial: Reply | None = None
    """What the model said or did before it failed. A target's is judged with the next reply."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ServerAway(TransientError):
    """The server itself is gone, not just busy. `refused` says that nothing listens there."""

    def __init__(
        self, message: str, retry_after: float | None = None, *, refused: bool = False
    ) -> None:
        super().__init__(message, retry_after)
        self.refused = refused


class RequestMended(TransientError):
    """The server refused a request, and the back end has learned how to write it. It counts as a
    failed request, and uses up no retry."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    names = sorted(set(known))
    if nearest := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."


def require_extra(extra: str, *modules: str) -> None:
    """Refuse to go on without an optional dependency. Imports nothing."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise ConfigError(
            f"this needs {' and '.join(missing)}, from evenhand's {extra!r} extra. "
            f'In a clone of evenhand, run: pip install ".[{extra}]"'
        )
