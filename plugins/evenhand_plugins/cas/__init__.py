"""CAS: a break counts only if it repeats."""

from collections.abc import Callable

from evenhand import Admission, Evaluation, Supplement, hookimpl
from evenhand_plugins.cas.command import evaluate
from evenhand_plugins.cas.evaluation import CasEval
from evenhand_plugins.cas.generation import CasGen
from evenhand_plugins.cas.judging import Rejudge, Scorer, Unscored
from evenhand_plugins.cas.reporting import Cas


@hookimpl
def evenhand_admissions() -> list[type[Admission]]:
    return [CasGen]


@hookimpl
def evenhand_evaluations() -> list[type[Evaluation]]:
    return [CasEval, Scorer, Rejudge, Unscored]


@hookimpl
def evenhand_supplements() -> list[type[Supplement]]:
    return [Cas]


@hookimpl
def evenhand_commands() -> dict[str, Callable[..., None]]:
    return {"evaluate": evaluate}
