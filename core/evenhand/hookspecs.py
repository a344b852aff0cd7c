"""Every hook. Most register classes; three observe a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from evenhand.contracts.admission import Admission
    from evenhand.contracts.attack import Attack
    from evenhand.contracts.backend import Backend
    from evenhand.contracts.budget import Budget
    from evenhand.contracts.dataset import Dataset
    from evenhand.contracts.defense import Defense
    from evenhand.contracts.executor import Executor
    from evenhand.contracts.judge import Judge
    from evenhand.journal.records import CallRecord, Ending
    from evenhand.results.run import Run

# mypy: disable-error-code="empty-body"
hookspec = pluggy.HookspecMarker("evenhand")
hookimpl = pluggy.HookimplMarker("evenhand")


@hookspec
def evenhand_attacks() -> "list[type[Attack]]":
    """Attacks, for `[[attacks]]`."""


@hookspec
def evenhand_targets() -> "list[type[Backend]]":
    """Back ends, for `[[targets]]` and every other model's table."""


@hookspec
def evenhand_judges() -> "list[type[Judge]]":
    """Judges, for `[judge]` and `[scorer]`."""


@hookspec
def evenhand_budgets() -> "list[type[Budget]]":
    """Budget policies, for the keys of `[budget]`."""


@hookspec
def evenhand_admissions() -> "list[type[Admission]]":
    """Admission rules, for `[admission]`."""


@hookspec
def evenhand_evaluations() -> list[type]:
    """Measurements made after the search, for `[evaluation]`."""


@hookspec
def evenhand_datasets() -> "list[type[Dataset]]":
    """Sources of behaviors, for `behaviors`."""


@hookspec
def evenhand_defenses() -> "list[type[Defense]]":
    """Defenses, for `[[targets.defenses]]`."""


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
def evenhand_executors() -> "list[type[Executor]]":
    """Executors, for `[executor]`."""


@hookspec
def evenhand_commands() -> dict[str, Callable[..., None]]:
    """Subcommands by name, as functions that Typer can read."""


@hookspec
def evenhand_call_finished(call: "CallRecord") -> None:
    """A new call is in the journal. Replayed calls are not announced again."""


@hookspec
def evenhand_episode_finished(ending: "Ending") -> None:
    """An episode's ending is in the journal."""


@hookspec
def evenhand_run_finished(run: "Run") -> None:
    """A run has done all that it can for now."""
