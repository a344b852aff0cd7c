"""How a command that fails ends: one message, and never with the status of a tripped gate."""

import os
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar

from evenhand.errors import ConfigError, EvenhandError
from evenhand.secrets import without_secrets
from evenhand.text.terminal import printable

UNEXPECTED = 70
INTERRUPTED = 130
PIPE_CLOSED = 141

show_traceback = ContextVar("show_traceback", default=False)
redo_begun = ContextVar("redo_begun", default=False)


def explain(error: BaseException) -> int:
    """Say what ended the command, and give its exit status."""
    status, message = _ending(error)
    if status == INTERRUPTED or (status == EvenhandError.exit_status and redo_begun.get()):
        command = "command without --redo" if redo_begun.get() else "command"
        message += f"\nRun the same {command} to go on; only calls in flight are sent again."
    with suppress(OSError):
        if show_traceback.get() and isinstance(error, Exception):
            print(without_secrets("".join(traceback.format_exception(error))), file=sys.stderr)
        if message:
            print(printable(without_secrets(message)), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and then change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _ending(error: BaseException) -> tuple[int, str]:
    match error:
        case BrokenPipeError() | SystemExit(__context__=BrokenPipeError()):
            return PIPE_CLOSED, ""
        case KeyboardInterrupt() | SystemExit(code=130):
            return INTERRUPTED, "\nInterrupted."
        case SystemExit(code=int() | None as code):
            return code or 0, ""
        case EvenhandError():
            return error.exit_status, f"error: {error}"
        case RecursionError():
            return ConfigError.exit_status, "error: the input is nested too deeply"
        case OverflowError():
            return ConfigError.exit_status, "error: a number in the input is too large"
        case MemoryError():
            return EvenhandError.exit_status, "error: out of memory"
        case OSError(strerror=str(cause)):
            place = error.filename or "reading or writing failed"
            return EvenhandError.exit_status, f"error: {place}: {cause}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return UNEXPECTED, (
        f"error: {type(error).__name__}: {without_secrets(str(error)):.200} "
        f"(at {frame.filename}:{frame.lineno}). "
        "If the run's journal is damaged, restore it from a copy. Otherwise this is a bug in "
        "evenhand or a plugin; `evenhand --traceback COMMAND` shows more."
    )
