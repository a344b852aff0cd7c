"""Planning an experiment, and probing a target's determinism."""

from collections.abc import Callable

from evenhand import Evaluation, Supplement, hookimpl
from evenhand_plugins.studies.determinism import Determinism
from evenhand_plugins.studies.determinism_command import determinism as determinism_command
from evenhand_plugins.studies.determinism_figure import DeterminismFigure
from evenhand_plugins.studies.planning import plan


@hookimpl
def evenhand_evaluations() -> list[type[Evaluation]]:
    return [Determinism]


@hookimpl
def evenhand_supplements() -> list[type[Supplement]]:
    return [DeterminismFigure]


@hookimpl
def evenhand_commands() -> dict[str, Callable[..., None]]:
    return {"determinism": determinism_command, "plan": plan}
