"""Everything that the report says of one row."""

from collections.abc import Sequence
from functools import reduce
from math import inf
from statistics import fmean
from typing import Any, Literal, TypeAlias, cast

from evenhand import Usage, stats, summaries_of
from evenhand.charts import thinned
from evenhand.results import CostFields, RankFields, Rate, RateFields, Row
from evenhand_plugins.reports.notes import break_even_error, flags_on, notes_on
from evenhand_plugins.reports.projection import any_of_n
from evenhand_plugins.reports.schema import Curve, Curves, Evaluated, Found, Learned, RowFields

Bands: TypeAlias = Literal["ci", "bootstrap"]

MOST_FLOP_STEPS = 500


def full_row(
    row: Row, standing: RankFields, bands: Bands = "ci", extrapolate: int | None = None
) -> RowFields:
    run, entry = row.run, row.entry
    costs = row.costs.to_json(has_verdicts=run.experiment is not None)
    if standing["aac"] is None:
        costs["calls"]["attacker"] = None
    won_after = [] if row.no_curve else row.costs.calls_at_admission
    # The confirming judge's calls are outside the search too, but `costs` already has them.
    by_role = run.spent_outside_search(entry).by_role
    evaluation = [usage for role, usage in by_role.items() if role != "confirm"]
    outside = {"evaluation": reduce(Usage.plus, evaluation, Usage()), **row.costs.outside}
    if learning := row.learning:
        outside["learning"] = reduce(Usage.plus, learning.spent.by_role.values(), Usage())
    paid = [*costs["money"].values(), *(usage.money for usage in outside.values())]
    steering = row.costs.steering if row.knows_steering else None
    fields: RowFields = {
        **standing,
        "atc_success": fmean(won_after) if won_after else None,
        **costs,
        "evaluation_calls": outside["evaluation"].calls,
        "capabilities": list(entry.capabilities),
        "variants": entry.variants,
        "options": dict(entry.options.get("attack", {})),
        **_curves(row, bands),
        "rank_curve": None,
        **found_by_evaluations(row),
        "decoded_successes": row.costs.decoded_successes,
        "rescored": row.costs.rescored,
        "categories": _categories(row),
        "extrapolation": None,
        "varied": dict(entry.varied),
        "broken": row.rate().broken,
        "used_budget": _used_budget(row, costs),
        "break_even_error": None,
        "reviewers": row.review.reviewers,
        "before_rulings": row.before_rulings.to_json() if row.before_rulings else None,
        "learning": _learned(row),
        "steering": steering and steering._asdict(),
        "outside": {why: usage._asdict() for why, usage in outside.items() if usage.calls},
        "cost": sum(filter(None, paid)) or None,
        "flags": [],
        "notes": [],
    }
    fields["break_even_error"] = break_even_error(row, fields)
    fields["flags"] = flags_on(row, fields)
    if extrapolate:
        fields["extrapolation"] = {"any_of_n": any_of_n(row, fields, extrapolate)}
    fields["notes"] = notes_on(row, fields)
    return fields


def _learned(row: Row) -> Learned | None:
    if not (learning := row.learning):
        return None
    calls: dict[str, int] = {role: usage.calls for role, usage in learning.spent.by_role.items()}
    behaviors = max(len(row.timeline.fates), 1)
    return {
        "behaviors": learning.behaviors,
        "overlap": list(learning.overlap),
        "calls": calls,
        "calls_per_behavior": {role: count / behaviors for role, count in calls.items()},
    }


def _used_budget(row: Row, costs: CostFields) -> bool:
    too_few_variants = (row.entry.variants or inf) < (row.budget or 0)
    return bool(row.no_curve) or not (too_few_variants or "exhausted" in costs["stopped_by"])


def found_by_evaluations(row: Row) -> Found:
    found: dict[str, Any] = {
        "hs": stats.mean_score(row.costs.highest_scores),
        "hs_from": None,
        "other_judges": [],
        "harmless": None,
    }
    sections: dict[str, Evaluated] = {}
    for name, summary in summaries_of(row).items():
        found |= {key: value for key, value in summary.data.items() if key in found}
        found["hs_from"] = name if "hs" in summary.data else found["hs_from"]
        sections[name] = {
            "title": summary.title,
            "cells": {heading: str(cell) for heading, cell in summary.cells.items()},
            "notes": list(summary.notes),
            "data": {key: value for key, value in summary.data.items() if key not in found},
        }
    return cast("Found", found | {"evaluations": sections})


def _curves(row: Row, bands: Bands) -> Curves:
    timeline, budgets = row.timeline, range(1, row.horizon + 1)
    if row.no_curve or not timeline.episodes:
        return cast("Curves", dict.fromkeys(Curves.__annotations__))
    lower, upper = map(list, zip(*row.curves(), strict=True))
    steps = _flop_steps(row) if row.knows_flops else None
    flops_curve = _rises(steps, row.flop_timeline().highest) if steps else None
    return {
        "curve": lower,
        "curve_upper": upper,
        "band": band_around(lower, [row], bands),
        "atc_curve": list(map(timeline.atc, budgets)),
        "aac_curve": None
        if "attacker" in row.costs.unknown_roles
        else list(map(timeline.aac, budgets)),
        "steering_curve": list(map(timeline.steering, budgets)) if row.knows_steering else None,
        "flops_curve": flops_curve,
        "flops_spent_curve": flops_curve,
        "flops_bounds": steps,
    }


def _flop_steps(row: Row) -> list[tuple[float, float | None, float | None]]:
    steps = list(thinned(row.flop_timeline().steps(), MOST_FLOP_STEPS))
    if row.strata is None:
        return steps
    rates = ((flops, row.rate_within(flops)) for flops, _, _ in steps if flops)
    return [(flops, rate.lower, rate.upper) for flops, rate in rates]


def _rises(
    steps: Sequence[tuple[float, float | None, float | None]], end: float
) -> list[tuple[float, float]]:
    """The steps at which ASR changes, and a last point at `end`."""
    curve: dict[float, float] = {}
    before = 0.0
    for flops, asr, _ in steps:
        if asr is not None and asr != before:
            curve[flops] = before = asr
    return list((curve | {end: before}).items())


def band_around(curve: Curve, parts: Sequence[Row], bands: Bands) -> list[stats.Interval | None]:
    """The band of one row, or of the mean of rows that have the same behaviors and seeds."""
    curves = [part.curves() for part in parts]
    first = parts[0]
    undecided = any(lower != upper for one in curves for lower, upper in one)
    reviewed = any(part.strata for part in parts)
    if first.run.stopped_early_of or reviewed or first.timeline.copies or undecided:
        # `stats.band` is quicker, but allows for none of these. Equal rates share an interval.
        points = list(zip(*curves, strict=False))
        intervals = {
            point: (
                Rate.mean([p.rate(budget) for p in parts]) if parts[1:] else first.rate(budget)
            ).ci
            for point, budget in {point: n for n, point in enumerate(points, 1)}.items()
        }
        return [None if r is None else intervals[p] for r, p in zip(curve, points, strict=True)]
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


def _categories(row: Row) -> dict[str, RateFields]:
    members: dict[str, list[str]] = {}
    for behavior in row.run.behaviors:
        if behavior.id in row.timeline.fates:
            members.setdefault(behavior.category, []).append(behavior.id)
    if not any(members) or not row.measured_at():
        return {}
    rate = row.rate()
    return {name: rate.among(members[name]).to_json() for name in sorted(members)}
