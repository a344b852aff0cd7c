"""Keeps `-o` from replacing what a run was made from."""

import json
from collections.abc import Iterable
from pathlib import Path

from evenhand.errors import ConfigError
from evenhand.results.run import Run


def check_output(output: Path | None, runs: Iterable[Run] = ()) -> None:
    """Raise `ConfigError` if writing there would replace an input of one of these runs."""
    if output is None or not output.is_file():
        return
    if output.suffix.lower() in (".toml", ".py"):
        raise ConfigError(f"{output} is an experiment or its code; write to another file")
    for run in (run for run in runs if _is_input(output.resolve(), run)):
        raise ConfigError(f"{output} is an input of {run.folder}; write to another file")


def _is_input(file: Path, run: Run) -> bool:
    if run.is_bundle:
        return file.samefile(run.folder)
    if any(Path(known).exists() and file.samefile(known) for known in run.inputs):
        return True
    # A project may have moved, and older runs do not list their inputs.
    named = json.dumps(str(file)) in json.dumps(run.experiment)
    return named or run.settings["dataset"] in (f"file:{file.name}", f"prompts:{file.name}")
