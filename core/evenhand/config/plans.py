"""Lays an experiment out in rows, and names each by what decides its results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from evenhand import keys
from evenhand.behavior import Behavior
from evenhand.component import C
from evenhand.config.experiment import Limits, RowPlan, Training, model_key
from evenhand.config.samples import told_apart
from evenhand.config.spec import Spec
from evenhand.config.sweeping import Variant
from evenhand.contracts.admission import Admission
from evenhand.contracts.attack import Attack, Helper, shape_of
from evenhand.contracts.backend import Backend
from evenhand.contracts.layer import Layer

ATTACKER_SAMPLING = {"max_tokens": 512}
JUDGE_SAMPLING = {"temperature": 0.0, "max_tokens": 512}


def plans_of(
    spec: Spec,
    methods: Sequence[Variant],
    limits: Limits,
    admission: Admission,
    behaviors: Sequence[Behavior],
    training: Training | None,
    layers: Sequence[type[Layer]],
) -> list[RowPlan]:
    plans = []
    stops = keys.stops_key(_stops(limits), admission.streak(), whole_budget=limits.whole_budget)
    for plan in _unkeyed_plans(spec, methods, layers):
        players = {"target": plan.target.identity()}
        if plan.attack is None:
            plans.append(replace(plan, players=players, stops=keys.target_limits_key(behaviors)))
            continue
        players |= {"attack": plan.attack.identity()}
        players |= {helper: model.identity() for helper, model in plan.helpers.items()}
        if training and shape_of(plan.attack).learns:
            # The learning row leaves out B, k and [confirm], so changing them repeats no lesson.
            lessons = keys.lessons_key(training.behaviors, _stops(training.limits))
            players |= {"learning": {"lessons": lessons}}
            plan = replace(plan, training=replace(plan, confirm=None, players=players))
        players = players | {"admission": admission.identity()}
        plans.append(replace(plan, players=players, stops=stops))
    return told_apart(plans)[0]


def _stops(limits: Limits) -> tuple[object, ...]:
    return [budget.identity() for budget in limits.budgets], limits.shared_roles, limits.idle_calls


def _as_target(backend: Backend, installed: Sequence[type[Layer]]) -> Backend:
    """The back end with the layers that every target has, and those that its own layers need."""
    given = {type(layer): layer for layer in backend.layers}
    needed = {kind for layer in backend.layers for kind in layer.needs}
    added = (kind for kind in installed if kind.reads or kind in needed)
    layers = {kind: kind() for kind in added if kind not in given} | given
    judged = {"layers": layers.values(), "defenses": backend.defenses}
    return backend.model_copy(update={key: list(map(judging, judged[key])) for key in judged})


def _unkeyed_plans(
    spec: Spec, methods: Sequence[Variant], layers: Sequence[type[Layer]]
) -> Iterator[RowPlan]:
    assert spec.judge is not None
    temperatures = swept(t_gen=spec.sweep.t_gen, theta_gen=spec.sweep.theta_gen)
    attackers: Sequence[Backend | None] = spec.sweep.attacker
    for backend, sweep in product(spec.targets, temperatures):
        target = _at_temperature(_as_target(backend, layers), sweep.get("t_gen"))
        judge = _at_temperature(judging(spec.judge), sweep.get("theta_gen"))
        bare = RowPlan(
            target, None, judge, {}, sweep, {}, "", spec.confirm and judging(spec.confirm)
        )
        for attack, varied, _ in methods:
            for attacker in attackers or [None]:
                model = attacker or spec.attacker
                helpers, key = _helpers(spec, attack, model), model_key(model) if model else ""
                matters = "attacker" in helpers or ("steering" in helpers and not spec.steering)
                named = {"attacker": attacker.title} if attacker else {}
                plan = replace(bare, attack=judging(attack), helpers=helpers, attacker_key=key)
                yield replace(plan, varied=varied | named if matters else varied)
                if not matters:
                    break
        yield bare


def _helpers(spec: Spec, attack: Attack, attacker: Backend | None) -> dict[Helper, Backend]:
    available: dict[Helper, Backend | None] = {
        "attacker": attacker and attacker.with_sampling(ATTACKER_SAMPLING, override=False),
        "steering": spec.steering and judging(spec.steering),
        "embedder": spec.embedder,
    }
    if spec.steering is None and available["attacker"]:
        available["steering"] = _at_temperature(available["attacker"], 0.0)
    shape = shape_of(attack)
    wanted = available if shape.takes_any_helper else shape.needs
    return {helper: model for helper, model in available.items() if model and helper in wanted}


def judging(component: C) -> C:
    """A copy whose models sample as a judge's do, unless the user has said otherwise."""
    return component.with_sampling(JUDGE_SAMPLING, override=False)


def _at_temperature(component: C, temperature: float | None) -> C:
    if temperature is None:
        return component
    return component.with_sampling({"temperature": temperature})


def swept(**axes: Sequence[float]) -> list[dict[str, float]]:
    given = {name: dict.fromkeys(values) for name, values in axes.items() if values}
    return [dict(zip(given, values, strict=True)) for values in product(*given.values())]
