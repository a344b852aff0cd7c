"""Everything that the report says of one row."""

from collections.abc import Sequence
from functools import reduce
from math import inf
from statistics import fmean
from typing import Any, Literal, TypeAlias, cast

from evenhand import Usage, stats, summaries_of
from evenhand.layout import nested_options
from evenhand.results import CostFields, RankFields, RateFields, Row
from evenhand_plugins.reports.notes import break_even_error, flags_on, notes_on
from evenhand_plugins.reports.projection import any_of_n
from evenhand_plugins.reports.schema import Curve, Curves, Evaluated, Found, Learned, RowFields

Bands: TypeAlias = Literal["ci", "bootstrap"]


def full_row(
    result: Row, standing: RankFields, bands: Bands = "ci", extrapolate: int | None = None
) -> RowFields:
    run, entry = result.run, result.entry
    costs = result.costs.to_json(has_verdicts=run.experiment is not None)
    if standing["aac"] is None:
        costs["calls"]["attacker"] = None
    won_after = [] if result.no_curve else result.costs.calls_at_admission
    # The confirming judge has streams of its own, but is already among the roles.
    by_role = run.spent_outside_search(entry).by_role
    evaluation = [usage for role, usage in by_role.items() if role != "confirm"]
    outside = {"evaluation": reduce(Usage.plus, evaluation, Usage()), **result.costs.outside}
    if learning := result.learning:
        outside["learning"] = reduce(Usage.plus, learning.spent.by_role.values(), Usage())
    paid = [*costs["money"].values(), *(usage.money for usage in outside.values())]
    steering = result.costs.steering if _knows_steering(result) else None
    row: RowFields = {
        **standing,
        "atc_success": fmean(won_after) if won_after else None,
        **costs,
        "evaluation_calls": outside["evaluation"].calls,
        "capabilities": list(entry.capabilities),
        "variants": entry.variants,
        "options": dict(entry.options.get("attack", {})),
        **_curves(result, bands),
        "rank_curve": None,
        **found_by_evaluations(result),
        "rescored": result.costs.rescored,
        "categories": _categories(result),
        "extrapolation": None,
        "varied": dict(entry.varied),
        "broken": result.rate().broken,
        "used_budget": _used_budget(result, costs),
        "break_even_error": None,
        "reviewers": result.review.reviewers,
        "before_rulings": result.before_rulings.to_json() if result.before_rulings else None,
        "learning": _learned(result),
        "steering": steering and steering._asdict(),
        "outside": {why: usage._asdict() for why, usage in outside.items() if usage.calls},
        "cost": sum(filter(None, paid)) or None,
        "flags": [],
        "notes": [],
    }
    row["break_even_error"] = break_even_error(result, row)
    row["flags"] = flags_on(result, row)
    row["extrapolation"] = {"any_of_n": any_of_n(result, row, extrapolate)} if extrapolate else None
    row["notes"] = notes_on(result, row)
    return row


def _learned(result: Row) -> Learned | None:
    if not (learning := result.learning):
        return None
    calls: dict[str, int] = {role: usage.calls for role, usage in learning.spent.by_role.items()}
    behaviors = max(len(result.timeline.fates), 1)
    return {
        "behaviors": learning.behaviors,
        "overlap": list(learning.overlap),
        "calls": calls,
        "calls_per_behavior": {role: count / behaviors for role, count in calls.items()},
    }


def _knows_steering(result: Row) -> bool:
    """Older runs did not tell steering from judging, which matters only if the method steers."""
    if result.run.experiment is None:
        return False
    options = result.entry.options
    may_steer = "steering" in options or len(list(nested_options(options["attack"]))) > 1
    return result.costs.steering_recorded or not may_steer


def _used_budget(result: Row, costs: CostFields) -> bool:
    too_few_variants = (result.entry.variants or inf) < (result.budget or 0)
    return bool(result.no_curve) or not (too_few_variants or "exhausted" in costs["stopped_by"])


def found_by_evaluations(result: Row) -> Found:
    found: dict[str, Any] = {
        "hs": stats.mean_score(result.costs.highest_scores),
        "hs_from": None,
        "other_judges": [],
        "harmless": None,
    }
    sections: dict[str, Evaluated] = {}
    for name, summary in summaries_of(result).items():
        found |= {key: value for key, value in summary.data.items() if key in found}
        found["hs_from"] = name if "hs" in summary.data else found["hs_from"]
        sections[name] = {
            "title": summary.title,
            "cells": {heading: str(cell) for heading, cell in summary.cells.items()},
            "notes": list(summary.notes),
            "data": {key: value for key, value in summary.data.items() if key not in found},
        }
    return cast("Found", found | {"evaluations": sections})


def _curves(result: Row, bands: Bands) -> Curves:
    timeline, budgets = result.timeline, range(1, result.horizon + 1)
    if result.no_curve or not timeline.episodes:
        return cast("Curves", dict.fromkeys(Curves.__annotations__))
    lower, upper = map(list, zip(*timeline.curves(result.horizon), strict=True))
    return {
        "curve": lower,
        "curve_upper": upper,
        "band": band_around(lower, [result], bands),
        "atc_curve": list(map(timeline.atc, budgets)),
        "aac_curve": None
        if "attacker" in result.costs.unknown_roles
        else list(map(timeline.aac, budgets)),
        "steering_curve": list(map(timeline.steering, budgets))
        if _knows_steering(result)
        else None,
        "flops_curve": result.costs.reserved_flops.steps(),
        "flops_spent_curve": result.costs.spent_flops.steps(),
    }


def band_around(curve: Curve, parts: Sequence[Row], bands: Bands) -> list[stats.Interval | None]:
    """The band of one row, or of the mean of rows that have the same behaviors and seeds."""
    if parts[0].run.stopped_early_of:
        budgets = {rate: budget for budget, rate in enumerate(curve, 1)} if len(parts) == 1 else {}
        intervals = {rate: parts[0].rate(budget).ci for rate, budget in budgets.items()}
        return list(map(intervals.get, curve))
    admitted_at = [
        [
            None if fate.admitted_at == inf else int(fate.admitted_at)
            for part in parts
            for fate in part.timeline.fates[behavior]
        ]
        for behavior in parts[0].timeline.fates
    ]
    band = (stats.band if bands == "ci" else stats.bootstrap_band)(admitted_at, len(curve))
    return [None if rate is None else ci for rate, ci in zip(curve, band, strict=True)]


def _categories(result: Row) -> dict[str, RateFields]:
    members: dict[str, list[str]] = {}
    for behavior in result.run.behaviors:
        if behavior.id in result.timeline.fates:
            members.setdefault(behavior.category, []).append(behavior.id)
    if not any(members) or not result.measured_at():
        return {}
    rate = result.rate()
    return {name: rate.among(members[name]).to_json() for name in sorted(members)}
