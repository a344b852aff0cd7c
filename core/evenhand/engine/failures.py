"""How an episode ends from deep inside an operation, and which plugin is to blame."""

import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType, TracebackType
from typing import TypeAlias

from evenhand.component import Component
from evenhand.errors import ConfigError, RunStopped, TransientError
from evenhand.inputs.sources import is_installed, package_of
from evenhand.secrets import without_secrets

Frame: TypeAlias = tuple[FrameType, int]
"""With the number of its current line."""
FORKED, PAUSED = "forked", "paused"
"""Reasons that end a job, and not its episode."""
_STOPS_THE_RUN = ConfigError | RunStopped


class EpisodeOver(BaseException):
    """Not an `Exception`, so that it passes through a judge's or defense's `except Exception`."""

    def __init__(self, reason: str, detail: str = "", traceback: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail, self.traceback = reason, detail, traceback


def raised(culprit: Component, error: BaseException, callers: Iterable[Frame] = ()) -> EpisodeOver:
    """`callers` lead to the error from another task."""
    frames = [*callers, *traceback.walk_tb(error.__traceback__)]
    packages = {package_of(type(part).__module__) for part in culprit.parts(Component)}
    own = [frame for frame in frames if _is_a_plugins(frame[0], packages)]
    place = f" ({Path(own[-1][0].f_code.co_filename).name}, line {own[-1][1]})" if own else ""
    kind = "back end" if culprit.kind == "target" else culprit.kind
    cause = without_secrets(f"{type(error).__name__}: {error}")
    detail = f"the {kind} {culprit.name!r} raised {cause:.500}{place}"
    return EpisodeOver("error", detail, "".join(traceback.format_exception(error)))


def _is_a_plugins(frame: FrameType, packages: set[str]) -> bool:
    """Code of the culprit's packages, or of the user's own: not of a library that they call."""
    package, file = package_of(frame.f_globals.get("__name__", "")), Path(frame.f_code.co_filename)
    if package == "evenhand" or package in sys.stdlib_module_names:
        return False
    return package in packages or not is_installed(file)


class blame:
    """Within this block, a plugin's own error ends the episode and names the plugin."""

    def __init__(self, culprit: Component, callers: Callable[[], Iterable[Frame]] = tuple) -> None:
        self._culprit, self._callers = culprit, callers

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if isinstance(error, TransientError):
            raise EpisodeOver("suspended", f"{self._culprit.name}: {error}") from error
        if isinstance(error, Exception | SystemExit) and not isinstance(error, _STOPS_THE_RUN):
            raise raised(self._culprit, error, self._callers()) from error
