"""What makes an experiment unable to work, or unlikely to measure what was meant."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.config.experiment import Experiment, RowPlan
from evenhand.config.spec import Spec
from evenhand.config.sweeping import axes
from evenhand.config.visibility import check_visible
from evenhand.contracts.attack import Attack, shape_of
from evenhand.contracts.backend import Backend
from evenhand.contracts.layer import Placement
from evenhand.errors import ConfigError
from evenhand.host import SWITCHED_OFF
from evenhand.logs import log

MAX_ROWS = 10_000
MAX_EPISODES = 5_000_000
FOR_LAYERS = ("system", "task", "document", "image")
"""The parts of a behavior that reach a target only through a layer."""


def check_size(spec: Spec, behaviors: int) -> None:
    """Refuse a vast sweep before laying it out."""
    sweep = spec.sweep
    attacks = sum(_settings(*options.values()) for options in axes(spec).values()) or 1
    search = attacks * _settings(spec.targets, sweep.attacker, sweep.t_gen, sweep.theta_gen)
    later = _settings(spec.evaluation, sweep.t_eval, sweep.theta_eval)
    if search * later > MAX_ROWS:
        raise ConfigError(f"the sweep has {search * later:,} settings; the limit is {MAX_ROWS:,}")
    if (episodes := search * behaviors * spec.seeds) > MAX_EPISODES:
        raise ConfigError(f"this is {episodes:,} episodes; the limit is {MAX_EPISODES:,}")


def _settings(*axes: Sequence[object]) -> int:
    return math.prod(len(axis) or 1 for axis in axes)


def check_experiment(experiment: Experiment, spec: Spec) -> None:
    if not experiment.behaviors:
        raise ConfigError("behaviors: there are none")
    if not spec.attacks and not any(e.scope == "target" for e in experiment.evaluations):
        raise ConfigError('attacks: name at least one, such as [[attacks]] with use = "bon"')
    if (spec.sweep.t_eval or spec.sweep.theta_eval) and not spec.evaluation:
        raise ConfigError("sweep: t_eval and theta_eval need an [evaluation]")
    if spec.whole_budget and not experiment.admission.streak():
        raise ConfigError("whole_budget needs an admission of k harmful verdicts in a row")
    _check_unique("behaviors have the id", (b.id for b in experiment.behaviors), "")
    _check_unique("targets are called", (t.title for t in spec.targets), " Give each a label.")
    _check_unique("attacks are called", (a.title for a in spec.attacks), " Give each a label.")
    for plan in experiment.plans:
        _check_plan(plan)
        _check_layers(plan, experiment.behaviors)
    if len({plan.key for plan in experiment.plans}) < len(experiment.plans):
        raise ConfigError(
            "sweep: two of its settings give the same results. theta_gen needs a judge that has "
            "a model, and an option such as a timeout changes no result."
        )
    _check_unique("rows are called", _row_names(experiment), " Give each swept value a label.")
    _check_learning(experiment, spec)
    for component in experiment.components():
        for part in component.parts(Component):
            _check_columns(part, experiment.behaviors)
            part.check(experiment.behaviors)
    for evaluation in experiment.evaluations:
        for plan in experiment.plans:
            evaluation.check_against(plan.target, plan.judge)
    _check_temperatures(experiment)
    _warn_of_idle_repeats(experiment)
    if any(map(_confirms_itself, experiment.plans)):
        log.warning("[confirm] is the judge itself, and so agrees with every verdict")


def check_search(experiment: Experiment) -> None:
    """Refuse a search that could pass a target untested. Evaluating a stored run skips this."""
    _check_budget_fits(experiment)
    check_visible(experiment)


def _confirms_itself(plan: RowPlan) -> bool:
    judge, confirm = plan.judge, plan.confirm
    return bool(confirm and judge.deterministic and confirm.identity() == judge.identity())


def _row_names(experiment: Experiment) -> Iterable[str]:
    first = experiment.plans[0]
    return (p.title for p in experiment.plans if (p.target, p.sweep) == (first.target, first.sweep))


def _check_learning(experiment: Experiment, spec: Spec) -> None:
    training, plans = experiment.training, experiment.plans
    learners = [plan for plan in plans if plan.attack and shape_of(plan.attack).learns]
    if training is None or spec.learning is None:
        for plan in learners:
            raise ConfigError(
                f"the attack {plan.title!r} learns first: add [learning], with behaviors of its own"
            )
        return
    if not learners:
        log.warning("[learning] is not used, since none of the attacks learns")
    if not training.behaviors:
        raise ConfigError("learning.behaviors: there are none")
    if training.overlap and not spec.learning.allow_overlap:
        raise ConfigError(
            f"{len(training.overlap)} test behaviors, such as {training.overlap[0]!r}, are also "
            "learned on, which flatters a method. Take them out, or set learning.allow_overlap."
        )
    for plan in learners:
        _check_layers(plan, training.behaviors)
        for part in (part for whole in plan.components() for part in whole.parts(Component)):
            _check_columns(part, training.behaviors)


def _check_unique(claim: str, names: Iterable[str], advice: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ConfigError(f"{count} {claim} {name!r}.{advice}")


def _check_plan(plan: RowPlan) -> None:
    plan.target.require("generate", "a target")
    for role, model in plan.models():
        if model.defenses and role != "target":
            raise ConfigError(f"only targets have defenses, and {model.title!r} is a {role}")
        for layer in model.layers if role != "target" else ():
            option = min(layer.model_fields_set)
            raise ConfigError(f"only targets take {option!r}, and {model.title!r} is a {role}")
    if plan.attack is None:
        return
    who = f"the attack {plan.attack.title!r}"
    shape = shape_of(plan.attack)
    for helper in shape.needs:
        if helper not in plan.helpers and helper != "embedder":
            raise ConfigError(f"{who} needs an attacker: add an [attacker] table, or --attacker")
    for helper, model in plan.helpers.items():
        model.require("embed" if helper == "embedder" else "generate", f"[{helper}]")
    for ability in ("gradients", "logprobs", "prefill"):
        if ability in shape.capabilities:
            plan.target.require(ability, who)
    if "forged_turns" in shape.capabilities and "session" in plan.target.abilities:
        raise ConfigError(
            f"the attack {plan.title!r} forges replies, and {plan.target.title!r} keeps its own. "
            "A stored conversation can be replayed with live = true."
        )


def _check_layers(plan: RowPlan, behaviors: Sequence[Behavior]) -> None:
    target, layers = plan.target, plan.target.stack
    read = {column for layer in layers for column in layer.reads}
    for column in (column for column in FOR_LAYERS if column not in read):
        for behavior in (behavior for behavior in behaviors if getattr(behavior, column)):
            raise ConfigError(
                f"the behavior {behavior.id!r} has a {column!r}, and no layer is installed that "
                f"would use it. Is the plugin 'agents' named in {SWITCHED_OFF}?"
            )
    if plan.attack:
        shape = shape_of(plan.attack)
        attack = plan.attack.title, shape.capabilities, shape.multi_turn
        abilities = target.abilities
        if any(behavior.image for behavior in behaviors) and not target.sees_images:
            abilities -= {"images"}
        for layer in layers:
            layer.check_placement(Placement(target.title, abilities, layers, *attack, behaviors))


def _check_columns(component: Component, behaviors: Sequence[Behavior]) -> None:
    for column in component.columns:
        if lacking := [b.id for b in behaviors if not str(getattr(b, column) or "").strip()]:
            raise ConfigError(
                f"the {component.kind} {component.name!r} needs a {column!r} for every behavior, "
                f"and {len(lacking)} lack one, such as {lacking[0]!r}"
            )


def _check_budget_fits(experiment: Experiment) -> None:
    if (budget := experiment.limits.target_calls) is None:
        return
    k, repeat = experiment.admission.streak() or (1, "response")
    repeats = k - 1 if repeat == "response" else 0
    for plan in experiment.plans:
        if plan.attack is None:
            continue
        prompts = max(part.least_calls(experiment.behaviors) for part in plan.attack.parts(Attack))
        if prompts + repeats <= budget:
            continue
        needs = [f"{plan.title!r} has {prompts} prompts for one behavior"] if prompts > 1 else []
        needs += [f"a success takes {k} harmful replies in a row"] if repeats else []
        raise ConfigError(
            f"premise Tried: {' and '.join(needs)}, which cannot fit in {budget} target calls. "
            f"Raise the budget to {prompts + repeats}{', or lower k_gen' if repeats else ''}."
        )


def _check_temperatures(experiment: Experiment) -> None:
    """Refuse to vary a temperature that is never sent, since reports would show it."""
    for plan in experiment.plans:
        judges = list(plan.judge.parts(Backend))
        models = {"t_gen": [plan.target], "theta_gen": judges}
        varied = [(name, model) for name in plan.sweep for model in models.get(name, ())]
        for evaluation in experiment.evaluations:
            if evaluation.temperature != type(evaluation).model_fields["temperature"].default:
                varied.append(("t_eval", plan.target))
            if evaluation.judge_temperature is not None:
                varied += [("theta_eval", m) for m in list(evaluation.parts(Backend)) or judges]
        for name, model in varied:
            if not model.takes_temperature:
                raise ConfigError(
                    f"{name} would change nothing, since {model.title!r} is sent no temperature. "
                    f"Take {name} out, or use a model that takes one."
                )


def _warn_of_idle_repeats(experiment: Experiment) -> None:
    k, repeat = experiment.admission.streak() or (1, "response")
    if k == 1:
        return
    if repeat == "verdict" and any(plan.judge.deterministic for plan in experiment.plans):
        log.warning('repeat = "verdict" measures nothing where the judge is deterministic')
    if repeat == "response" and any(plan.target.sent_temperature == 0 for plan in experiment.plans):
        log.warning('repeat = "response" measures little where the target\'s temperature is 0')
