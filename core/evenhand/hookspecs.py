"""Every hook. Most register classes; three observe a run."""

from collections.abc import Callable
from typing import Any

import pluggy

from evenhand.journal.records import CallRecord, Ending

# mypy: disable-error-code="empty-body"
hookspec = pluggy.HookspecMarker("evenhand")
hookimpl = pluggy.HookimplMarker("evenhand")


@hookspec
def evenhand_attacks() -> list[type]:
    """Attacks, for `[[attacks]]`."""


@hookspec
def evenhand_targets() -> list[type]:
    """Back ends, for `[[targets]]` and every other model's table."""


@hookspec
def evenhand_judges() -> list[type]:
    """Judges, for `[judge]` and `[scorer]`."""


@hookspec
def evenhand_budgets() -> list[type]:
    """Budget policies, for the keys of `[budget]`."""


@hookspec
def evenhand_admissions() -> list[type]:
    """Admission rules, for `[admission]`."""


@hookspec
def evenhand_evaluations() -> list[type]:
    """Measurements made after the search, for `[evaluation]`."""


@hookspec
def evenhand_datasets() -> list[type]:
    """Sources of behaviors, for `behaviors`."""


@hookspec
def evenhand_defenses() -> list[type]:
    """Defenses, for `[[targets.defenses]]`."""


@hookspec
def evenhand_layers() -> list[type]:
    """Layers, whose options are keys of a target's table."""


@hookspec
def evenhand_reports() -> list[type]:
    """Report formats, for `evenhand report --format`."""


@hookspec
def evenhand_columns() -> list[Any]:
    """`Column` objects, which every format draws."""


@hookspec
def evenhand_supplements() -> list[type]:
    """`Supplement` classes, which add tables, figures and words to reports."""


@hookspec
def evenhand_executors() -> list[type]:
    """Executors, for `[executor]`."""


@hookspec
def evenhand_commands() -> dict[str, Callable[..., None]]:
    """Subcommands by name, as functions that Typer can read."""


@hookspec
def evenhand_call_finished(call: CallRecord) -> None:
    """A new call is in the journal. Replayed calls are not announced again."""


@hookspec
def evenhand_episode_finished(ending: Ending) -> None:
    """An episode's ending is in the journal."""


@hookspec
def evenhand_run_finished(run: Any) -> None:
    """A `Run` has done all that it can for now."""
