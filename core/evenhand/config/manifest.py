"""What a run stores about the experiment that shaped it."""

from bisect import bisect_left
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from evenhand import keys
from evenhand.component import Component
from evenhand.config.experiment import Experiment, RowPlan, model_key
from evenhand.contracts.attack import Attack, shape_of
from evenhand.host import Host
from evenhand.journal.manifest import Entry, Manifest
from evenhand.journal.records import FORMAT
from evenhand.keys import behavior_key
from evenhand.spending import FLOP_CONVENTION

LARGEST_CUT = 1_000_000


def manifest_of(experiment: Experiment, host: Host) -> Manifest:
    limits = experiment.limits
    used = {type(part) for one in experiment.components() for part in one.parts(Component)}
    origins = [host.origin(component) for component in used]
    plugins = {o.package: o.version for o in origins if not o.package.startswith("evenhand.")}
    k_gen, repeat = experiment.admission.streak() or (None, None)
    named_limits = {b.name: b.limit for b in (*limits.budgets, *limits.run_budgets)}
    return {
        "format": FORMAT,
        "settings": {
            "budget": limits.target_calls,
            "limits": named_limits,
            "shared_roles": limits.shared_roles,
            "max_idle_calls": limits.idle_calls,
            "admission": experiment.admission.record(),
            "k_gen": k_gen,
            "repeat": repeat,
            "seeds": experiment.seeds,
            "behaviors": len(experiment.behaviors),
            "dataset": experiment.source,
            "dataset_hash": keys.suite_key(experiment.behavior_keys),
            "plugins": dict(sorted({**plugins, "evenhand": version("evenhand")}.items())),
            "flop_convention": FLOP_CONVENTION,
            "whole_budget": limits.whole_budget,
        },
        "behaviors": experiment.behavior_keys,
        "rows": [vars(_entry(plan, experiment, named_limits)) for plan in experiment.plans],
        "evaluations": experiment.evaluation_keys,
        "experiment": experiment.tables,
        "inputs": experiment.inputs,
    }


def _entry(plan: RowPlan, experiment: Experiment, limits: Mapping[str, float]) -> Entry:
    attack, training = plan.attack, experiment.training
    indirect = ["indirect"] if experiment.behaviors[0].task else []
    learning: dict[str, Any] = {}
    if plan.training and training:
        lessons = list(map(behavior_key, training.behaviors))
        learning = {"key": plan.training.key, "behaviors": lessons, "overlap": training.overlap}
    return Entry(
        key=plan.key,
        limits=plan.limits,
        target=plan.target.title,
        attack=plan.title,
        varied=plan.varied,
        sweep=plan.sweep,
        cap=plan.target.chosen_cap,
        relies_on_reported_calls=plan.relies_on_reported_calls,
        learning=learning,
        confirm=plan.confirm_key,
        capabilities=sorted([*shape_of(attack).capabilities, *indirect]) if attack else [],
        variants=attack.variants() if attack else None,
        independent=attack.independent if attack else False,
        cautions=_cautions(attack, limits) if attack else [],
        cautions_up_to=_cautions_up_to(attack, limits) if attack else {},
        options={name: part.record() for name, part in plan.parts().items()},
        identities=plan.identities,
        models=[(role, model_key(model)) for role, model in plan.models()],
    )


def _cautions(attack: Attack, limits: Mapping[str, float]) -> list[str]:
    return list(dict.fromkeys(c for part in attack.parts(Attack) for c in part.cautions(limits)))


def _cautions_up_to(attack: Attack, limits: Mapping[str, float]) -> dict[str, int]:
    """The cautions that a report at a smaller B needs, each with the largest such B."""

    def at(budget: int) -> list[str]:
        return _cautions(attack, {**limits, "target_calls": budget})

    smaller = range(1, int(limits.get("target_calls", LARGEST_CUT)))
    return {text: bisect_left(smaller, True, key=lambda b: text not in at(b)) for text in at(1)}
