"""Turns flags into the tables of an experiment."""

import tomllib
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from evenhand.api import load
from evenhand.errors import ConfigError
from evenhand.inputs.files import check_keys, read_toml
from evenhand.inputs.numbers import typed
from evenhand.logs import verbose
from evenhand.provenance import stored_tables

Aliases = Annotated[
    list[str] | None,
    typer.Option("--alias", metavar="THEIRS=OURS", help="Take two names as one model. Repeatable."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A plugin that is not installed. Repeatable."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set any key. Dots reach into tables."),
]
Trust = Annotated[
    bool,
    typer.Option("--trust", help="Let a run made elsewhere load its code and use its servers."),
]
TableOrJson = Annotated[
    Literal["table", "json"], typer.Option("--format", "-f", help="Text, or JSON for programs.")
]


def gate_option(help: str) -> Any:
    """The flag for a rate that trips a gate."""
    return typer.Option(min=0, max=1, metavar="RATE", help=help, callback=_check_it_can_trip)


def _check_it_can_trip(rate: float | None) -> float | None:
    if rate == 1:
        raise typer.BadParameter("1 means 100%, which nothing can exceed. For 1%, write 0.01.")
    return rate


FailAbove = Annotated[float | None, gate_option("Exit 1 if a row's asr_upper is above this.")]


def _be_verbose(asked: bool) -> None:
    verbose.set(asked or verbose.get())


Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", callback=_be_verbose, help="Show every event.")
]


def tables_in(source: Path | None, *, trust: bool = False) -> dict[str, Any]:
    """The tables of an experiment file, or of a stored run."""
    if source is None:
        return {}
    refuse_a_bundle(source, "calling its models")
    return stored_tables(load(source), trust=trust) if source.is_dir() else read_toml(source)


def refuse_a_bundle(source: Path, purpose: str) -> None:
    """Raise `ConfigError` for a bundle, before it is misread as a table or an experiment."""
    if source.is_file():
        with suppress(OSError), source.open("rb") as file:
            if b'"evenhand_bundle"' in file.read(100):
                load(source).require_texts(purpose)


def file_or_nothing(source: Path | None) -> Path | dict[str, Any]:
    """The experiment to pass beside `overrides`. A file's paths then stay relative to it."""
    return source if source and not source.is_dir() else {}


def model_table(model: str, base_url: str | None = None) -> dict[str, Any]:
    """The table for `MODEL` on a server, or for `BACKEND:MODEL`."""
    if base_url is not None:
        return {"use": "openai", "model": model.removeprefix("openai:"), "base_url": base_url}
    backend, colon, name = model.partition(":")
    if not colon:
        raise ConfigError(
            f"say where {model!r} runs: give its server's URL, or write transformers:{model}"
        )
    return {"use": backend, "model": name}


def apply_settings(tables: dict[str, Any], settings: Iterable[str]) -> dict[str, Any]:
    """Apply `KEY=VALUE`s. A key in a list is set in each table."""
    for setting in settings:
        key, value = key_and_value(setting, "--set")
        if key.startswith("behaviors.") and isinstance(tables.get("behaviors"), str):
            tables = {**tables, "behaviors": {"source": tables["behaviors"]}}
        tables = set_key(tables, key.split("."), value)
    return tables


def key_and_value(setting: str, flag: str) -> tuple[str, Any]:
    """The value is TOML, or else text."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise ConfigError(f"{flag} takes KEY=VALUE, not {setting!r}")
    check_keys(f"{key}\n{text}", flag)
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text
    except ValueError:  # Python reads no integer of thousands of digits.
        raise ConfigError(f"{flag} {key}: the number is too large") from None
    if isinstance(value, date | time):  # No option takes a date, but a model's name may be one.
        return key.strip(), text
    return key.strip(), typed(value, text.strip()) if type(value) in (int, float) else value


def set_key(table: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    if isinstance(table, list):
        return [set_key(item, path, value) for item in table]
    table = {"use": table} if isinstance(table, str) else table
    if not isinstance(table, dict):
        raise ConfigError(f"cannot set {path[0]!r} inside {table!r}, which is not a table")
    return {**table, path[0]: set_key(table.get(path[0], {}), path[1:], value)}
