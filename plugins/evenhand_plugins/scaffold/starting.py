"""`evenhand init` and `evenhand schema`."""

import json
import shlex
from importlib.resources import files
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand import ConfigError, Host, printable
from evenhand.commands import Plugins, check_output, emit, experiment_schema

SCHEMA = "evenhand.schema.json"


def init(
    folder: Annotated[Path, Argument(help="Where to write. By default, here.")] = Path(),
) -> None:
    """Write a first experiment and its behaviors, which run as they are."""
    starter = files(__package__) / "starter"
    texts = {folder / file.name: file.read_text("utf-8") for file in starter.iterdir()}
    if taken := [path for path in texts if path.exists() or path.is_symlink()]:
        raise ConfigError(f"{min(taken)} exists, so nothing was written. Name another folder.")
    for path, text in texts.items():
        emit(text, path)
    schema(folder / SCHEMA)
    experiment = printable(shlex.quote(str(folder / "experiment.toml")))
    print(f"Wrote experiment.toml, behaviors.csv and {SCHEMA}. Next:\n")
    print(f"  evenhand run {experiment} --out runs/first")


def schema(
    output: Annotated[Path | None, Option("--output", "-o", help="A file.")] = None,
    plugins: Plugins = None,
) -> None:
    """Write a JSON Schema of experiment files, for an editor to complete and check them."""
    check_output(output)
    emit(json.dumps(experiment_schema(Host(plugins or ())), indent=1), output)
