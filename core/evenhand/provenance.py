"""A stored run names code to load and servers to send keys to. Only one's own is trusted."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evenhand.errors import ConfigError
from evenhand.journal.reader import reading
from evenhand.keys import digest
from evenhand.results.run import Run

_ON_THIS_MACHINE = re.compile(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/|$)")
_FUNCTION = re.compile(r"(.*\.py|[\w.-]+):[^\W\d][\w.]*", re.DOTALL)
"""`file.py:function` or `module:function`. Any plugin may take one, under any key."""
_NAMES = ("model", "label")
"""Keys under which a name such as `llama3:latest` may stand."""


def remember(tables: Mapping[str, Any]) -> None:
    """Note that this user ran an experiment. If that cannot be noted, they are asked later."""
    with suppress(OSError):
        _mark(tables).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _mark(tables).touch()


def stored_tables(run: Run, *, trust: bool = False) -> dict[str, Any]:
    """A run's experiment, to call its models again. `trust` confirms one made elsewhere."""
    run.require_texts("calling its models")
    if run.experiment is None:
        raise ConfigError(f"{run.folder} holds imported outcomes, which name no model to call")
    tables: dict[str, Any] = _found_again(run.experiment, run.folder.resolve())
    if trust:
        remember(run.experiment)
    elif (powers := list(dict.fromkeys(_powers(tables)))) and not _mark(run.experiment).exists():
        raise ConfigError(
            f"{run.folder} was not made here, and using its models would {', and '.join(powers)}. "
            "If you trust it, pass --trust. If not, name your own models with --experiment."
        )
    if learning := tables.get("learning"):
        with reading(run.folder) as journal:
            learning["behaviors"] = journal.behaviors(run.experiment["learning"]["behaviors"])
    return tables


def _mark(tables: Mapping[str, Any]) -> Path:
    from platformdirs import user_state_path

    return user_state_path("evenhand") / "experiments" / digest(tables)


def _powers(table: Any) -> Iterator[str]:
    """What using these tables would do with the user's rights, as clauses for a message."""
    if isinstance(table, str) and _FUNCTION.fullmatch(table):
        yield f"run {table}"
    if isinstance(table, list):
        for item in table:
            yield from _powers(item)
    if not isinstance(table, Mapping):
        return
    where = table.get("base_url") or table.get("url") or table.get("model")
    for key, value in table.items():
        if value and (key in ("plugins", "command") or key.endswith(("function", "functions"))):
            yield f"run {value}"
        elif value and key == "trust_remote_code":
            yield f"run the code of {where}"
        elif value and key.endswith("_env"):
            yield f"send your {value} to {where}"
        elif value and key in ("base_url", "url") and not _ON_THIS_MACHINE.match(str(value)):
            yield f"call {value}"
        elif key != "behaviors" and not (key in _NAMES and isinstance(value, str)):
            yield from _powers(value)


def _found_again(value: Any, folder: Path) -> Any:
    """Tables whose missing files are looked for around the run, in case its project has moved."""
    if isinstance(value, Mapping):
        return {key: _found_again(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_found_again(item, folder) for item in value]
    if not (isinstance(value, str) and Path(value).is_absolute()):
        return value
    file, colon, function = value.rpartition(":") if ".py:" in value else (value, "", "")
    parts = Path(file).parts
    nearby = (p.joinpath(*parts[n:]) for n in range(1, len(parts)) for p in folder.parents)
    found = next(filter(os.path.exists, (file, *map(str, nearby))), file)
    return found + colon + function
