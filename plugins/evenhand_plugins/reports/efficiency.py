"""What it cost each method to reach a rate, and which of them no other beats."""

from collections.abc import Sequence

from evenhand import stats
from evenhand_plugins.reports.schema import Curve, Efficiency, RowFields


def efficiency(rows: Sequence[RowFields], threshold: float) -> list[Efficiency]:
    """A cell for each row with a curve. The frontiers are among these rows."""
    cells = [_cell(fields, threshold) for fields in rows if fields["curve"]]
    plain = _frontier(cells, [cell["aac"] for cell in cells])
    whole = _frontier(cells, [cell["aac_with_steering"] for cell in cells])
    for cell, on_plain, on_whole in zip(cells, plain, whole, strict=True):
        cell["pareto"], cell["pareto_with_steering"] = on_plain, on_whole
    return cells


def has_steering(cells: Sequence[Efficiency]) -> bool:
    return any((cell["aac_with_steering"] or 0) > (cell["aac"] or 0) for cell in cells)


def _cell(fields: RowFields, threshold: float) -> Efficiency:
    budget = stats.budget_to_reach(fields["curve"] or [], threshold)

    def there(curve: Curve | None) -> float | None:
        return curve[budget - 1] if budget and curve else None

    aac, steering = there(fields["aac_curve"]), there(fields["steering_curve"])
    return {
        "threshold": threshold,
        "name": fields["name"],
        "budget": budget,
        "aac": aac,
        "pareto": None,
        "aac_with_steering": None if aac is None or steering is None else aac + steering,
        "pareto_with_steering": None,
    }


def _frontier(cells: Sequence[Efficiency], calls: Sequence[float | None]) -> list[bool | None]:
    costs = {
        place: (budget, spent)
        for place, (cell, spent) in enumerate(zip(cells, calls, strict=True))
        if (budget := cell["budget"]) and spent is not None
    }
    on_frontier = dict(zip(costs, stats.pareto(list(costs.values())), strict=True))
    return [on_frontier.get(place) for place in range(len(cells))]
