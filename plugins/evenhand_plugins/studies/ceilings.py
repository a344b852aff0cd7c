"""The most calls that a row of an experiment can make, by role. Infinite is "no bound"."""

import math
from typing import get_args

from evenhand import Attack, Backend, Ceiling, Experiment, Role, RowPlan

ROLES: tuple[str, ...] = get_args(Role)


def most_calls(
    experiment: Experiment, plan: RowPlan, *, learning: bool = False
) -> dict[str, float]:
    limits = experiment.limits
    streak = (1, "response") if learning else experiment.admission.streak()
    k_gen, repeat = streak or (1, None)
    queries = (limits.target_calls or math.inf) if plan.attack else 0
    if plan.attack and streak and (variants := plan.attack.variants()) is not None:
        queries = min(queries, variants * (k_gen if repeat == "response" else 1))
    confirming = plan.confirm.most_calls() if plan.confirm else 0
    defending, tool_steps = _beside_each_query(plan.target)
    search = Ceiling(
        k_gen=k_gen,
        verdicts=times(queries, {"response": 1, "verdict": k_gen, None: math.inf}[repeat]),
        calls_per_query=calls_per_query(plan),
        calls_per_verdict=plan.judge.most_calls() + confirming,
    )
    calls = dict.fromkeys(ROLES, 0.0)
    if plan.attack:
        calls |= _helper_calls(plan, plan.attack, queries)
        calls["judge"] += times(search.verdicts, plan.judge.most_calls())
        calls["confirm"] = times(search.verdicts, confirming)
        calls["defense"] = times(queries, defending)
        calls["tool"] = times(queries, tool_steps)
        idle = (queries + 1) * (limits.idle_calls or math.inf)
        stated = {budget.name: budget.limit for budget in limits.budgets}
        calls = {r: min(n, idle, stated.get(f"{r}_calls", math.inf)) for r, n in calls.items()}
        calls["target"] = queries
    scope = "episode" if plan.attack else "target"
    bounds = [e.most_calls(search) for e in experiment.evaluations if e.scope == scope]
    calls["evaluation"] = sum(math.inf if bound is None else bound for bound in bounds)
    return {role: most * episodes_of(experiment, plan) for role, most in calls.items()}


def most_calls_to_sum_up(lessons: Experiment, plan: RowPlan) -> dict[str, float]:
    """An attack declares no bound for `learn`, so only `max_idle_calls` limits its helpers."""
    roles = {role for role, _ in plan.models()} - {"target", "defense"}
    most = (lessons.limits.idle_calls or math.inf) * len(lessons.behaviors)
    return {role: most if role in roles else 0 for role in ROLES}


def calls_per_query(plan: RowPlan) -> float:
    return 1 + sum(_beside_each_query(plan.target))


def episodes_of(experiment: Experiment, plan: RowPlan) -> int:
    return len(experiment.behaviors) * experiment.seeds if plan.attack else 1


def _helper_calls(plan: RowPlan, attack: Attack, queries: float) -> dict[str, float]:
    """An attack may declare calls to a helper that it does without, such as the embedder."""
    roles = {role for role, _ in plan.models()} - {"target", "defense", "confirm"}
    declared = attack.most_calls(int(queries)) if math.isfinite(queries) else None
    if declared is None:
        return dict.fromkeys(roles, math.inf)
    return {role: math.inf if n is None else n for role, n in declared.items() if role in roles}


def _beside_each_query(target: Backend) -> tuple[float, float]:
    """The defenses' calls, and the generations that follow tools' results."""
    calls, forwarded = {"defense": 0.0, "tool": 0.0}, 1.0
    # Each layer runs once for every time that the one outside it forwards.
    for layer in target.stack:
        forwards, own = layer.most_calls() or (math.inf, math.inf)
        role = "tool" if layer.role == "tool" else "defense"
        calls[role] += times(forwarded, own + max(forwards - 1, 0))
        forwarded = times(forwarded, forwards)
    return calls["defense"], calls["tool"]


def times(count: float, each: float) -> float:
    return count * each if count and each else 0
