"""Charts of what a rate cost: in calls, and in FLOPs."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from string import ascii_uppercase
from typing import Annotated

from pydantic import Field

from evenhand.charts import (
    MOST_BANDS,
    MOST_POINTS,
    Plot,
    Point,
    Series,
    cost_axis,
    log_axis,
    rate_axis,
    rounded,
    thinned,
)
from evenhand.layout import some
from evenhand_plugins.reports.efficiency import efficiency
from evenhand_plugins.reports.findings.subjects import subjects
from evenhand_plugins.reports.leaderboard import SEVERAL, THRESHOLDS, Leaderboard, LeaderboardReport
from evenhand_plugins.reports.schema import RowFields


class Charted(LeaderboardReport):
    thresholds: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], SEVERAL] = THRESHOLDS
    """The rates at which to draw the frontier."""
    attacker_driven: bool = False
    """Put only methods with an attacker on the frontier."""


def frontier(board: Leaderboard, options: Charted, *, steering: bool = False) -> Iterator[Plot]:
    """Target calls against attacker calls, to reach each threshold."""
    for group, members in board.groups:
        driven = [r for r in members if r["calls"]["attacker"] or r["steering_calls"]]
        rows = driven if options.attacker_driven else members
        about = board.title(group) + (", with steering" if steering else "")
        for threshold in options.thresholds:
            costs: dict[str, Point] = {}
            best = set()
            for found in efficiency(rows, threshold):
                calls = found["aac_with_steering"] if steering else found["aac"]
                if found["budget"] and calls is not None:
                    costs[found["name"]] = point = rounded(found["budget"], calls)
                    if found["pareto_with_steering"] if steering else found["pareto"]:
                        best.add(point)
            if len(costs) < 2 or not any(calls for _, calls in costs.values()):
                continue
            at = {
                point: [name for name in costs if costs[name] == point] for point in costs.values()
            }
            # Methods that tie share a point, where one marker hides the others.
            named = [point for point in sorted(at) if point in best or len(at[point]) > 1]
            y_label = "Attacker and steering calls" if steering else "Attacker calls (AAC)"
            yield Plot(
                f"To reach {100 * threshold:g}% ASR on {about}",
                cost_axis("Target calls (B)", [budget for budget, _ in at]),
                cost_axis(y_label, [calls for _, calls in at]),
                [Series(name, board.styles[name], [cost]) for name, cost in costs.items()],
                frontier=sorted(best),
                labels=[
                    (point, letter, ", ".join(at[point]))
                    for point, letter in zip(named, cycle(ascii_uppercase))
                ],
                about=about,
            )


def steers(rows: Sequence[RowFields]) -> bool:
    return any(any(fields["steering_curve"] or ()) for fields in rows)


def flops(board: Leaderboard) -> Iterator[Plot]:
    """One plot for each target. It includes the methods that are otherwise ranked apart."""
    row_of = dict(zip(board.results.rows, board.rows, strict=True))
    for subject in subjects(board.results):
        rows = [row_of[row] for row in subject.rows]
        known = (fields for fields in rows if fields["flops_curve"])
        if series := [one for fields in known for one in _flop_series(board, fields)]:
            if unknown := [fields["name"] for fields in rows if not fields["flops_curve"]]:
                board.left_out.append(
                    f"The FLOPs of {some(unknown)} on {subject.title}: not known."
                )
            yield Plot(
                subject.title,
                log_axis("FLOPs spent in an episode", [x for one in series for x, _ in one.points]),
                rate_axis("ASR"),
                series,
                crowded=len({one.label for one in series}) > MOST_BANDS,
            )


def _flop_series(board: Leaderboard, fields: RowFields) -> Iterator[Series]:
    """The rate, and its upper bound if some episodes stayed undecided."""

    def points(steps: Sequence[Point]) -> list[Point]:
        return [(max(spent, 1), round(asr, 4)) for spent, asr in thinned(steps, MOST_POINTS)]

    label = ", with ".join(filter(None, [fields["name"], ", ".join(fields["capabilities"])]))
    style, lower = board.styles[fields["name"]], points(fields["flops_curve"] or [])
    yield Series(label, style, [(lower[0][0], 0), *lower], stepped=True)
    upper = [(spent, asr) for spent, _, asr in fields["flops_bounds"] or () if asr is not None]
    if fields["undecided"] and upper:
        upper.append((max(lower[-1][0], upper[-1][0]), upper[-1][1]))
        yield Series(label, style, points(upper), stepped=True, line="dotted")
