"""`evenhand import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand import import_outcomes
from evenhand.commands import conclude, emit, refuse_a_bundle
from evenhand_plugins.transfer.artifacts import read_artifact
from evenhand_plugins.transfer.outcomes import read_outcomes


def import_files(
    files: Annotated[list[Path], Argument(help="Outcome tables, or JailbreakBench artifacts.")],
    out: Annotated[Path, Option("--out", "-o", help="The new run's folder.")],
    budget: Annotated[
        int | None, Option(help="The budget that they had. By default, the most that any spent.")
    ] = None,
) -> None:
    """Make a run from another tool's results, and print its leaderboard."""
    for file in files:
        refuse_a_bundle(file, "anything but `report` and `compare`, which read it as it is")
    outcomes = [one for file in files for one in read_artifact(file) or read_outcomes(file)]
    run = import_outcomes(outcomes, out, budget=budget, source=", ".join(f.name for f in files))
    emit(run.report())
    conclude([run])
