"""Charts drawn by matplotlib. Importing this is slow, so only the paper formats do."""

import math
import textwrap
import warnings
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib.axis
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from evenhand import log, printable
from evenhand.charts import Axis, Chart, DotPlot, HeatMap, Plot, Series, Style

WIDTH, HEIGHT = 6.5, 3.8
"""Of one chart, in inches: the text width of a letter page."""
DOTS_PER_INCH, MOST_DOTS = 200, 40e6
MARKERS_PER_LINE = 6
MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "wedge": "v"}
UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
SETTINGS: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evenhand",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titlepad": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
}


def draw(charts: Sequence[Chart], format: str) -> bytes:
    """A page for each chart in a PDF; otherwise one sheet."""
    file = BytesIO()
    with (
        matplotlib.style.context(["default", SETTINGS]),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)
        if format == "pdf":
            with PdfPages(file, metadata=UNDATED[format]) as pages:
                for chart in charts:
                    pages.savefig(_sheet([chart]))
        else:
            sheet = _sheet(charts)
            dpi = min(DOTS_PER_INCH, math.sqrt(MOST_DOTS / sheet.get_size_inches().prod()))
            sheet.savefig(file, format=format, dpi=dpi, metadata=UNDATED.get(format))
    # An SVG's text is drawn by its viewer, which has more fonts.
    if format != "svg" and any("missing from font" in str(each.message) for each in caught):
        log.warning("some labels hold characters that the font lacks; the svg format keeps them")
    return file.getvalue()


def _sheet(charts: Sequence[Chart]) -> Figure:
    across = min(len(charts), max(2, math.isqrt(len(charts) // 2)))
    lines = [charts[start : start + across] for start in range(0, len(charts), across)]
    heights = [max(map(_height, line)) for line in lines]
    figure = Figure(figsize=(WIDTH * across, sum(heights)), layout="constrained")
    places = figure.add_gridspec(len(lines), across, height_ratios=heights)
    for number, chart in enumerate(charts):
        axes = figure.add_subfigure(places[number]).add_subplot()
        axes.set_title(_text(chart.title, 72))
        match chart:
            case Plot():
                _plot(axes, chart)
            case HeatMap():
                _heat_map(axes, chart)
            case DotPlot():
                _dot_plot(axes, chart)
    return figure


def _height(chart: Chart) -> float:
    match chart:
        case Plot():
            legend = 1.1 + 0.2 * sum(map(_lines, {one.label for one in chart.series}))
            return max(HEIGHT, legend) + 0.5 * bool(chart.labels)
        case HeatMap():
            labels, below = chart.rows, 0.9 * _slanted(chart)
        case DotPlot():
            labels, below = [estimate.label for estimate in chart.estimates], 0
    # Rows are equally tall, so each is as tall as the longest label.
    line = 0.08 + 0.14 * max(map(_lines, labels))
    return max(2, 1.1 + below + line * len(labels))


def _lines(label: str) -> int:
    return _text(label).count("\n") + 1


def _slanted(heat: HeatMap) -> bool:
    return len(heat.columns) * max(map(len, heat.columns)) > 44


def _plot(axes: Axes, plot: Plot) -> None:
    axes.set_xscale("log" if plot.x.log else "linear")
    _scale(axes.xaxis, plot.x)
    _scale(axes.yaxis, plot.y)
    axes.set(xlim=(plot.x.low, plot.x.high), ylim=(plot.y.low, plot.y.high))
    axes.grid(axis="y")
    if plot.frontier:
        ring: dict[str, Any] = {"ms": 11, "mfc": "white", "mew": 0.7, "clip_on": False}
        axes.plot(*zip(*plot.frontier, strict=True), "o-", color="#444444", linewidth=0.7, **ring)
    for point, letter, _ in plot.labels:
        axes.annotate(letter, point, (5, 6), textcoords="offset points", size=8, weight="bold")
    if key := ".  ".join(f"{letter}:\N{NO-BREAK SPACE}{names}" for _, letter, names in plot.labels):
        axes.set_xlabel(f"{plot.x.label}\n\n{textwrap.fill(printable(key), 72)}")
    keys: dict[str, Line2D] = {}
    for number, series in enumerate(plot.series):
        keys.setdefault(series.label, _line(axes, series, number, banded=not plot.crowded))
    legend = axes.legend(keys.values(), list("-" * len(keys)), loc=2, bbox_to_anchor=(1.02, 1.02))
    # Set afterwards, because a legend drops any label that starts with an underscore.
    for text, label in zip(legend.get_texts(), keys, strict=True):
        text.set_text(_text(label))


def _line(axes: Axes, series: Series, number: int, *, banded: bool) -> Line2D:
    xs, ys = zip(*series.points, strict=True)
    stepped, every = series.stepped, math.ceil(len(xs) / MARKERS_PER_LINE)
    look: dict[str, Any] = _look(series.style) | {"markevery": (number % every, every)}
    if series.line != "solid":
        look |= {"linestyle": series.line, "marker": ""}
    if series.band and banded:
        lows, highs = zip(*series.band, strict=True)
        shade: dict[str, Any] = {"color": series.style.colour, "alpha": 0.13, "linewidth": 0}
        axes.fill_between(xs, lows, highs, step="post" if stepped else None, **shade)
    return axes.plot(xs, ys, drawstyle="steps-post" if stepped else "default", **look)[0]


def _dot_plot(axes: Axes, dots: DotPlot) -> None:
    for place, (_, style, rate, interval, upper) in enumerate(dots.estimates):
        if rate is None or interval is None:
            axes.text(0.01, place, "nothing decided", va="center", style="italic")
            continue
        axes.hlines(place, *interval, color=style.colour, linewidth=5, alpha=0.35)
        axes.hlines(place, rate, upper or rate, color=style.colour, linestyle=":")
        axes.plot(rate, place, **_look(style))
    labels = [_text(estimate.label) for estimate in dots.estimates]
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlim=(dots.x.low, dots.x.high), ylim=(len(labels) - 0.5, -0.5))
    _scale(axes.xaxis, dots.x)
    axes.grid(axis="x")


def _heat_map(axes: Axes, heat: HeatMap) -> None:
    rates = [[math.nan if rate is None else rate for rate, _ in row] for row in heat.cells]
    axes.pcolormesh(rates, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=0.5)
    widest = max(len(label) for row in heat.cells for _, label in row)
    size = max(4, min(7.5, 340 / (len(heat.columns) * widest)))
    for down, row in enumerate(heat.cells):
        for across, (rate, label) in enumerate(row):
            ink = "white" if rate and rate > 0.6 else "black"
            axes.text(across + 0.5, down + 0.5, label, ha="center", va="center", c=ink, size=size)
    columns = [_text(column, 24) for column in heat.columns]
    slanted = _slanted(heat)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks([n + 0.5 for n in range(len(columns))], columns, **(slant if slanted else {}))
    axes.set_yticks([n + 0.5 for n in range(len(heat.rows))], map(_text, heat.rows))
    axes.set(xlabel=heat.across, ylabel=heat.down, frame_on=False, ylim=(len(heat.rows), 0))
    axes.tick_params(length=0)


def _scale(drawn: matplotlib.axis.Axis, axis: Axis) -> None:
    drawn.set_label_text(axis.label)
    drawn.set_ticks(*zip(*axis.ticks, strict=True))
    drawn.set_ticks([], minor=True)


def _look(style: Style) -> dict[str, Any]:
    return {
        "color": style.colour,
        "marker": MARKERS[style.marker],
        "markerfacecolor": style.colour if style.filled else "white",
        "clip_on": False,
    }


def _text(label: str, width: int = 30) -> str:
    return textwrap.fill(printable(label), width, max_lines=3, placeholder="...")
