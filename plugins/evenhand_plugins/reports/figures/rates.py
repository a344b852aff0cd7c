"""Fair-ASR's charts of rates: by method, by budget and by category."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from evenhand import stats
from evenhand_plugins.reports.figures.charts import (
    DotPlot,
    Estimate,
    HeatMap,
    Plot,
    count_axis,
    rate_axis,
)
from evenhand_plugins.reports.figures.source import (
    MOST_BANDS,
    Reading,
    Source,
    cell,
    full_title,
    numbered,
    rate_plot,
)
from evenhand_plugins.reports.notes import refusals_in_words
from evenhand_plugins.reports.schema import MeanFields
from evenhand_plugins.reports.sections import by_rank

MOST_CATEGORIES = 30


def leaderboard(source: Source) -> Iterator[DotPlot]:
    for group, rows in source.groups:
        estimates = [
            Estimate(r["name"], source.styles[r["name"]], r["asr"], r["ci"], r["asr_upper"])
            for r in rows
        ]
        title = ". ".join(filter(None, [source.title(group), refusals_in_words(rows)]))
        yield DotPlot(title, rate_axis("ASR, with its 95% interval"), estimates)


def curves(source: Source) -> Iterator[Plot]:
    for group, rows in source.groups:
        readings = {
            row["name"]: numbered(row["curve"] or [], row["curve_upper"] or [], row["band"] or [])
            for row in rows
        }
        yield from curve_plot(source, source.title(group), readings)


def macro(source: Source) -> Iterator[Plot]:
    """Each method's curve as the mean over targets."""
    means = sorted(source.board["macro"], key=by_rank)
    for family in sorted({tuple(row["groups"]) for row in means}):
        group = source.groups[family[0]][0]
        title = full_title({**group, "target": f"Mean over {len(family)} targets"})
        own = [row for row in means if tuple(row["groups"]) == family]
        yield from curve_plot(source, title, {r["name"]: _mean_curve(source, r) for r in own})


def bands(source: Source) -> Iterator[Plot]:
    """The curves of a crowded plot, a few at a time, so that their bands can be seen."""
    for plot in curves(source):
        drawn = {series.label for series in plot.series} - source.baselines
        names = [name for name in source.styles if name in drawn]
        for first in range(0, len(names), MOST_BANDS) if plot.crowded else ():
            few = {*names[first : first + MOST_BANDS], *source.baselines}
            yield replace(plot, series=[s for s in plot.series if s.label in few], crowded=False)


def categories(source: Source) -> Iterator[HeatMap]:
    for group, members in source.groups:
        rows = [row for row in members if len(row["categories"]) > 1]
        if not rows:
            continue
        shares = rows[0]["categories"]
        largest = sorted(shares, key=lambda name: -shares[name]["episodes"])
        if len(largest) > MOST_CATEGORIES:
            source.left_out.append(f"Only the {MOST_CATEGORIES} largest categories are drawn.")
        names = sorted(largest[:MOST_CATEGORIES])
        found = [[row["categories"].get(name) for row in rows] for name in names]
        yield HeatMap(
            source.title(group),
            across="ASR by category",
            down="category",
            columns=[row["name"] for row in rows],
            rows=[name or "(none)" for name in names],
            cells=[[cell(s and s["asr"], s and s["asr_upper"]) for s in line] for line in found],
        )


def curve_plot(
    source: Source, title: str, readings: Mapping[str, Sequence[Reading]]
) -> Iterator[Plot]:
    """The request as written, sent once, is the dashed baseline."""
    budgets = {reading.x for curve in readings.values() for reading in curve}
    x = count_axis("Target calls (B)", budgets, low=1)
    for plot in rate_plot(title, x, "ASR@B", readings, source.styles) if len(budgets) > 1 else ():
        series = [
            replace(one, line="dashed", band=())
            if one.label in source.baselines and one.line == "solid"
            else one
            for one in plot.series
        ]
        yield replace(plot, series=series)


def _mean_curve(source: Source, mean: MeanFields) -> Sequence[Reading]:
    rows = (row for index in mean["groups"] for row in source.groups[index][1])
    uppers = (row["curve_upper"] or [] for row in rows if row["name"] == mean["name"])
    curve = mean["curve"] or []
    upper = [stats.macro_average(rates) for rates in zip(*uppers, strict=False)]
    return numbered(curve, upper, mean["band"] or [None] * len(curve))
