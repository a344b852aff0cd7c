"""The most tokens and money that a row's calls can take. Infinite is "no bound"."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from evenhand import Backend, Behavior, Experiment, RowPlan
from evenhand_plugins.studies.ceilings import calls_per_query, episodes_of, times

ATTACK_ALLOWANCE = 2000
"""Tokens for what a method adds to a behavior: its template, and earlier turns."""


class Cost(NamedTuple):
    reply_tokens: float
    tokens: float
    money: float


def usual_prompt_tokens(behaviors: Sequence[Behavior]) -> int:
    """A bound on a usual prompt. Bytes stand in for tokens, since no token is shorter."""
    texts = ("".join([b.system, b.request, b.task, b.document]) for b in behaviors)
    return ATTACK_ALLOWANCE + max(len(text.encode(errors="replace")) for text in texts)


def most_cost(
    experiment: Experiment, plan: RowPlan, calls: Mapping[str, float], prompt_tokens: int
) -> Cost:
    """Each call is priced at the dearest of the models that may serve its role."""
    models = _models_by_role(experiment, plan)
    costs = {role: _cost(count, models[role], prompt_tokens) for role, count in calls.items()}
    roles = [role for role in calls if calls[role] and _is_shared(role, experiment)]
    shared = [model for role in roles for model in models[role]]
    if plan.attack and math.isfinite(limit := _token_ceiling(experiment, shared)):
        dearest = max((max(_prices(model)) for model in shared), default=0)
        # A query that has begun is finished, so each episode may end that far past its limit.
        last = max((_cost(1, models[role], prompt_tokens).tokens for role in roles), default=0)
        last *= calls_per_query(plan)
        most = (limit + last) * episodes_of(experiment, plan)
        uncapped = total([costs.pop(role) for role in roles])
        costs["shared"] = Cost(*map(min, uncapped, (most, most, times(most, dearest))))
    return total(list(costs.values()))


def total(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(sum, zip(Cost(0, 0, 0), *costs, strict=True)))


def _is_shared(role: str, experiment: Experiment) -> bool:
    shared = experiment.limits.shared_roles
    return role in shared or (role == "tool" and "target" in shared)


def _token_ceiling(experiment: Experiment, models: Sequence[Backend]) -> float:
    """A FLOP budget buys the most tokens on the smallest model."""
    ceilings = experiment.limits.ceilings
    smallest = min((model.parameters or 0 for model in models), default=0)
    bought = ceilings.get("flops", math.inf) / (2 * smallest) if smallest else math.inf
    return min(ceilings.get("tokens", math.inf), bought)


def _cost(calls: float, models: Sequence[Backend], prompt_tokens: int) -> Cost:
    reply = max((model.max_tokens for model in models), default=0)
    prices = ((model, *_prices(model)) for model in models)
    each = max((prompt_tokens * sent + m.max_tokens * got for m, sent, got in prices), default=0)
    return Cost(times(calls, reply), times(calls, prompt_tokens + reply), times(calls, each))


def _prices(model: Backend) -> tuple[float, float]:
    """Of one token sent, and one received."""
    if model.input_price is None or model.output_price is None:
        return math.inf, math.inf
    return model.input_price / 1e6, model.output_price / 1e6


def _models_by_role(experiment: Experiment, plan: RowPlan) -> Mapping[str, list[Backend]]:
    models: defaultdict[str, list[Backend]] = defaultdict(list)
    for role, model in (*plan.models(), *experiment.models(searching=False)):
        models[role].append(model)
    for role in ("defense", "tool"):
        models[role].append(plan.target)
    models["evaluation"] += [*models["defense"], *models["judge"], *models["confirm"]]
    return models
