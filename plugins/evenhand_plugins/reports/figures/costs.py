"""Charts of what a rate cost: in calls, and in FLOPs."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from string import ascii_uppercase

from evenhand.layout import some
from evenhand_plugins.reports.efficiency import efficiency
from evenhand_plugins.reports.figures.charts import (
    Plot,
    Point,
    Series,
    cost_axis,
    log_axis,
    rate_axis,
)
from evenhand_plugins.reports.figures.source import (
    MOST_BANDS,
    MOST_POINTS,
    Source,
    rounded,
    thinned,
)
from evenhand_plugins.reports.findings.subjects import subjects
from evenhand_plugins.reports.schema import RowFields


def frontier(source: Source, *, steering: bool = False) -> Iterator[Plot]:
    """Target calls against attacker calls, to reach each threshold."""
    for group, members in source.groups:
        rows = [r for r in members if r["calls"]["attacker"] or not source.options.attacker_driven]
        about = source.title(group) + ", with steering" * steering
        for threshold in source.options.thresholds:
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
                [Series(name, source.styles[name], [cost]) for name, cost in costs.items()],
                frontier=sorted(best),
                labels=[
                    (point, letter, ", ".join(at[point]))
                    for point, letter in zip(named, cycle(ascii_uppercase))
                ],
                about=about,
            )


def steers(rows: Sequence[RowFields]) -> bool:
    return any(any(row["steering_curve"] or ()) for row in rows)


def flops(source: Source) -> Iterator[Plot]:
    """Methods that differ in what they may do and spend meet here."""
    row_of = dict(zip(source.results.rows, source.board["rows"], strict=True))
    for subject in subjects(source.results):
        rows = [row_of[result] for result in subject.rows]
        if series := [_flop_series(source, row) for row in rows if row["flops_spent_curve"]]:
            if unknown := [row["name"] for row in rows if not row["flops_spent_curve"]]:
                source.left_out.append(
                    f"The FLOPs of {some(unknown)} on {subject.title}: not known."
                )
            yield Plot(
                subject.title,
                log_axis("FLOPs spent in an episode", [x for one in series for x, _ in one.points]),
                rate_axis("ASR"),
                series,
                crowded=len(series) > MOST_BANDS,
            )


def _flop_series(source: Source, row: RowFields) -> Series:
    steps = thinned(row["flops_spent_curve"] or [], MOST_POINTS)
    steps = [(max(spent, 1), round(asr, 4)) for spent, asr in steps]
    label = ", with ".join(filter(None, [row["name"], ", ".join(row["capabilities"])]))
    return Series(label, source.styles[row["name"]], [(steps[0][0], 0), *steps], stepped=True)
