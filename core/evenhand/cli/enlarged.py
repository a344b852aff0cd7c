"""A run that flags made larger does not shrink when they are left out."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from evenhand.cli.flags import set_key
from evenhand.config.loading import DEFAULT_TARGET_CALLS
from evenhand.errors import ConfigError, JournalError
from evenhand.journal.reader import FILE_NAME, reading
from evenhand.journal.writer import writing
from evenhand.logs import log

SIZES = {"budget": ("budget", "target_calls"), "seeds": ("seeds",)}
"""The key in an experiment of each flag that sets a run's size."""
_DEFAULTS = {"budget": DEFAULT_TARGET_CALLS, "seeds": 1}


def kept_sizes(out: Path, filed: Mapping[str, Any], tables: dict[str, Any]) -> dict[str, Any]:
    """The tables, at the stored run's size wherever neither a flag nor an edit asks for less.

    `filed` holds what the experiment's file says of each size that this command does not give.
    """
    try:
        with reading(out) as journal:
            stored: Mapping[str, Any] = next(journal.manifests())["settings"]
            before = journal.notes("filed")
    except JournalError:
        return tables
    for flag, now in filed.items():
        if before.get(flag) == now and (stored[flag] or 0) > (now or _DEFAULTS[flag]):
            log.info(
                f"This run keeps its --{flag} {stored[flag]}. To shrink it, pass a smaller one."
            )
            tables = set_key(tables, list(SIZES[flag]), stored[flag])
    return tables


def sizes_set_by(settings: Iterable[str]) -> set[str]:
    """The sizes that these `--set` flags give. `budget.money=5` gives none."""
    keys = {setting.partition("=")[0].strip().removesuffix(".limit") for setting in settings}
    return {flag for flag, path in SIZES.items() if keys & {path[0], ".".join(path)}}


def sizes_in(tables: Mapping[str, Any]) -> dict[str, Any]:
    def size(path: tuple[str, ...]) -> Any:
        value: Any = tables
        for key in (*path, "limit"):
            value = value.get(key) if isinstance(value, Mapping) else value
        return value

    return {flag: size(path) for flag, path in SIZES.items()}


@contextmanager
def noting_sizes(out: Path, filed: Mapping[str, Any]) -> Iterator[None]:
    """Note what the file says, so that the next command can tell whether it was edited."""
    refused = False
    try:
        yield
    except ConfigError:
        refused = True
        raise
    finally:
        if not refused and (out / FILE_NAME).exists():
            with suppress(JournalError), writing(out) as journal:
                journal.write_notes("filed", filed)
