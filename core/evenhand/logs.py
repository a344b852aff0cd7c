"""Events, through structlog: to standard error, and to the private log of the run in progress."""

import json
import os
import sys
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

from evenhand.secrets import without_secrets
from evenhand.text.terminal import printable

Event: TypeAlias = MutableMapping[str, Any]

LOG_NAME = "log.jsonl"
_WHEREABOUTS = ("episode", "target", "attack", "behavior", "seed", "role", "exception")
"""Fields that the terminal shows only with `-v`."""

verbose = ContextVar("verbose", default=False)
_run_log: ContextVar[Path | None] = ContextVar("run_log", default=None)


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Within this block, warnings and tracebacks are kept in a run's folder, less the secrets."""
    token = _run_log.set(folder / LOG_NAME)
    try:
        yield
    finally:
        _run_log.reset(token)


def _hide_secrets(_: object, __: str, event: Event) -> Event:
    for key, value in event.items():
        if not isinstance(value, int | float | None):
            event[key] = without_secrets(str(value))
    return event


def _keep(_: object, level: str, event: Event) -> Event:
    if (run_log := _run_log.get()) and level not in ("debug", "info"):
        fields = {key: value for key, value in event.items() if key != "repeated"}
        line = json.dumps({"time": datetime.now(UTC).isoformat(), "level": level, **fields})
        # On a full disk, the journal's own error says more.
        with suppress(OSError), open(run_log, "a", encoding="ascii", opener=_private) as file:
            file.write(line + "\n")
    return event


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _show(_: object, level: str, event: Event) -> Any:
    import structlog
    from tqdm import tqdm

    if not event.pop("repeated", level == "debug") or verbose.get():
        if structlog.is_configured():  # An application's own set-up wins over ours.
            getattr(structlog.get_logger("evenhand"), level)(**event)
        else:
            message = ("" if level == "info" else f"{level}: ") + str(event.pop("event"))
            fields = (
                f"{k}={v}" for k, v in event.items() if verbose.get() or k not in _WHEREABOUTS
            )
            tqdm.write(printable(" ".join([message, *fields])), file=sys.stderr)
    raise structlog.DropEvent


@cache
def _logger() -> Any:
    import structlog
    from structlog.contextvars import merge_contextvars
    from structlog.processors import format_exc_info

    return structlog.wrap_logger(
        structlog.ReturnLogger(),
        processors=[merge_contextvars, format_exc_info, _hide_secrets, _keep, _show],
        wrapper_class=structlog.make_filtering_bound_logger(0),
    ).bind()


class _LazyLogger:
    """A structlog logger that is imported on first use, to keep `--help` quick."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_logger(), name)


log = _LazyLogger()
