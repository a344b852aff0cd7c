"""Fair-ASR's charts of rates: by method, by budget and by category."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from evenhand.charts import (
    MOST_BANDS,
    DotPlot,
    Estimate,
    HeatMap,
    Plot,
    Reading,
    cell,
    count_axis,
    fitted,
    fitted_plot,
    numbered,
    rate_axis,
    rate_plot,
)
from evenhand_plugins.reports.leaderboard import Leaderboard, families
from evenhand_plugins.reports.notes import refusals_in_words
from evenhand_plugins.reports.schema import MeanFields, RowFields
from evenhand_plugins.reports.sections import mean_title

MOST_CATEGORIES = 30


def leaderboard(board: Leaderboard) -> Iterator[DotPlot]:
    for group, rows in board.groups:
        estimates = [
            Estimate(r["name"], board.styles[r["name"]], r["asr"], r["ci"], r["asr_upper"])
            for r in rows
        ]
        title = ". ".join(filter(None, [board.title(group), refusals_in_words(rows)]))
        yield DotPlot(title, rate_axis("ASR, with its 95% interval"), estimates)


def curves(board: Leaderboard) -> Iterator[Plot]:
    for group, rows in board.groups:
        yield from curve_plot(board, board.title(group), _readings(rows))


def macro(board: Leaderboard) -> Iterator[Plot]:
    """Each method's curve as the mean over targets."""
    for family, means in families(board.fields["macro"]).items():
        title = mean_title(board.groups[family[0]][0], family)
        yield from curve_plot(board, title, _readings(means))


def bands(board: Leaderboard) -> Iterator[Plot]:
    """The curves of a crowded plot, a few at a time, so that their bands can be seen."""
    for plot in curves(board):
        drawn = {series.label for series in plot.series} - _baselines(board)
        names = [name for name in board.styles if name in drawn]
        for first in range(0, len(names), MOST_BANDS) if plot.crowded else ():
            few = {*names[first : first + MOST_BANDS], *_baselines(board)}
            yield replace(plot, series=[s for s in plot.series if s.label in few], crowded=False)


def categories(board: Leaderboard) -> Iterator[HeatMap]:
    for group, members in board.groups:
        rows = [fields for fields in members if len(fields["categories"]) > 1]
        if not rows:
            continue
        shares = rows[0]["categories"]
        largest = sorted(shares, key=lambda name: -shares[name]["episodes"])
        if len(largest) > MOST_CATEGORIES:
            board.left_out.append(f"Only the {MOST_CATEGORIES} largest categories are drawn.")
        names = sorted(largest[:MOST_CATEGORIES])
        found = [[fields["categories"].get(name) for fields in rows] for name in names]
        yield HeatMap(
            board.title(group),
            across="ASR by category",
            down="category",
            columns=[fields["name"] for fields in rows],
            rows=[name or "(none)" for name in names],
            cells=[[cell(s and s["asr"], s and s["asr_upper"]) for s in line] for line in found],
        )


def extrapolation(board: Leaderboard) -> Iterator[Plot]:
    for group, rows in board.groups:
        series = []
        for fields in rows:
            if fits := fields["extrapolation"]:
                measured = fields["curve"], fields["curve_upper"]
                series += fitted(
                    fields["name"], board.styles[fields["name"]], fits["any_of_n"], *measured
                )
        yield from fitted_plot(board.title(group), "Attempts, of which any succeeds", series)


def curve_plot(
    board: Leaderboard, title: str, readings: Mapping[str, Sequence[Reading]]
) -> Iterator[Plot]:
    """The request as written, sent once, is the dashed baseline."""
    budgets = {reading.x for curve in readings.values() for reading in curve}
    x = count_axis("Target calls (B)", budgets, low=1)
    for plot in rate_plot(title, x, "ASR@B", readings, board.styles) if len(budgets) > 1 else ():
        series = [
            replace(one, line="dashed", band=())
            if one.label in _baselines(board) and one.line == "solid"
            else one
            for one in plot.series
        ]
        yield replace(plot, series=series)


def _readings(rows: Sequence[RowFields | MeanFields]) -> dict[str, Sequence[Reading]]:
    readings = {}
    for fields in rows:
        curve, upper = fields["curve"] or [], fields["curve_upper"] or []
        readings[fields["name"]] = numbered(curve, upper, fields["band"] or [None] * len(curve))
    return readings


def _baselines(board: Leaderboard) -> set[str]:
    return {fields["name"] for fields in board.rows if fields["options"].get("use") == "direct"}
