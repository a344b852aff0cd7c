"""What a chart holds, down to its ticks. The page and the paper figures only draw it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from evenhand.layout import ROUND_NUMBERS, UNKNOWN

__all__ = [
    "MARKERS",
    "MOST_BANDS",
    "MOST_POINTS",
    "Axis",
    "Chart",
    "DotPlot",
    "Estimate",
    "HeatMap",
    "Plot",
    "Point",
    "Reading",
    "Series",
    "Style",
    "cell",
    "cost_axis",
    "count_axis",
    "fitted",
    "fitted_plot",
    "log_axis",
    "numbered",
    "rate_axis",
    "rate_plot",
    "rounded",
    "style",
    "thinned",
]

MOST_TICKS = 6
MOST_POINTS = 120
MOST_BANDS = 4
"""More bands than this on one plot hide each other."""
# Okabe and Ito's colours for colour-blind readers, and then some of Paul Tol's. Grey stands in for
# yellow and black, which vanish on light and dark paper.
COLOURS = (
    *("#777777", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#aa4499", "#999933", "#6f4c9b", "#44aa99", "#997700", "#228833", "#ee3377"),
)
MARKERS = ("circle", "square", "triangle", "diamond", "wedge")

T = TypeVar("T")
Point: TypeAlias = tuple[float, float]
Tick: TypeAlias = tuple[float, str]


class Style(NamedTuple):
    colour: str
    marker: str
    filled: bool


def style(number: int) -> Style:
    """The first 70 all differ, and the first ten differ without their colours."""
    return Style(COLOURS[number % len(COLOURS)], MARKERS[number % len(MARKERS)], number % 2 == 0)


@dataclass(frozen=True)
class Axis:
    label: str
    ticks: Sequence[Tick]
    low: float
    high: float
    log: bool = False


def rate_axis(label: str) -> Axis:
    return Axis(label, [(quarter / 4, f"{quarter * 25}%") for quarter in range(5)], 0, 1)


def count_axis(label: str, values: Iterable[float], low: int = 0) -> Axis:
    high = max(low + 1, math.ceil(max(values, default=0)))
    step = next(step for step in ROUND_NUMBERS if high / step <= MOST_TICKS)
    ticks = sorted({low, *range(step, high + 1, step)})
    return Axis(label, [(tick, f"{tick:,}") for tick in ticks], low, high)


def log_axis(label: str, values: Sequence[float]) -> Axis:
    """From the round number below the values to the one above them."""
    least, most = min(values), max(values)
    powers = range(math.floor(math.log10(least)) - 1, math.ceil(math.log10(most)) + 2)
    names = {float(f"{digit}e{power}"): f"{digit}e{power}" for power in powers for digit in "125"}
    low = max(value for value in names if value <= least)
    high = min(value for value in names if value >= most and value > low)
    ticks = [value for value in names if low <= value <= high]
    if len(ticks) > MOST_TICKS:
        ticks = [tick for tick in ticks if names[tick].startswith("1")]
        ticks = ticks[:: math.ceil(len(ticks) / MOST_TICKS)]
    labels = [(tick, f"{tick:,g}" if high <= 1e5 else names[tick]) for tick in ticks]
    return Axis(label, labels, low, high, log=True)


def cost_axis(label: str, values: Sequence[float]) -> Axis:
    """A count from 0, with room at both ends for the ring around a point."""
    axis = count_axis(label, values)
    return replace(axis, low=-0.05 * axis.high, high=1.05 * axis.high)


@dataclass(frozen=True)
class Series:
    label: str
    style: Style
    points: Sequence[Point]
    band: Sequence[Point] = ()
    """The interval at each point, as (low, high)."""
    stepped: bool = False
    line: Literal["solid", "dotted", "dashed"] = "solid"
    """Solid is measured, dotted counts undecided episodes as breaks, and dashed is a baseline or
    a fit."""


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    frontier: Sequence[Point] = ()
    """Points to ring and join."""
    crowded: bool = False
    """Whether there are too many bands to draw at once."""
    labels: Sequence[tuple[Point, str, str]] = ()
    """Points to mark with a letter, each with the names that the key below gives for it."""
    about: str = ""
    """Where a page has many charts, it folds those that share this together."""
    kind: str = "plot"


class Cell(NamedTuple):
    rate: float | None
    label: str


@dataclass(frozen=True)
class HeatMap:
    title: str
    across: str
    down: str
    columns: Sequence[str]
    rows: Sequence[str]
    cells: Sequence[Sequence[Cell]]
    about: str = ""
    kind: str = "heat"


class Estimate(NamedTuple):
    label: str
    style: Style
    rate: float | None
    interval: Point | None
    upper: float | None
    """The rate if every undecided episode were a success."""


@dataclass(frozen=True)
class DotPlot:
    title: str
    x: Axis
    estimates: Sequence[Estimate]


Chart: TypeAlias = Plot | HeatMap | DotPlot


class Reading(NamedTuple):
    """A rate at some x, with its upper bound and its interval."""

    x: float
    asr: float | None
    upper: float | None = None
    interval: Sequence[float] | None = None


def numbered(
    rates: Sequence[float | None],
    uppers: Sequence[float | None],
    intervals: Sequence[Sequence[float] | None],
) -> Sequence[Reading]:
    """Readings at x = 1, 2, 3 and so on, thinned to `MOST_POINTS`."""
    places = thinned(range(len(rates)), MOST_POINTS)
    return [Reading(place + 1, rates[place], uppers[place], intervals[place]) for place in places]


def lines(label: str, style: Style, readings: Sequence[Reading]) -> Iterator[Series]:
    """The rate, and its upper bound where that differs."""
    if known := [reading for reading in readings if reading.asr is not None]:
        lower = [rounded(r.x, r.asr) for r in known]
        upper = [rounded(r.x, r.upper) for r in known]
        band = [rounded(*r.interval) for r in known if r.interval]
        yield Series(label, style, lower, band if len(band) == len(known) else ())
        if upper != lower:
            yield Series(label, style, upper, line="dotted")


def rate_plot(
    title: str,
    x: Axis,
    y_label: str,
    curves: Mapping[str, Sequence[Reading]],
    styles: Mapping[str, Style],
    about: str = "",
) -> Iterator[Plot]:
    if series := [one for name in curves for one in lines(name, styles[name], curves[name])]:
        crowded = len(curves) > MOST_BANDS
        yield Plot(title, x, rate_axis(y_label), series, crowded=crowded, about=about)


def thinned(values: Sequence[T], most: int) -> Sequence[T]:
    """Evenly spaced values, the first and the last among them."""
    if len(values) <= most:
        return values
    return [values[round(place * (len(values) - 1) / (most - 1))] for place in range(most)]


def rounded(first: float, second: float | None) -> Point:
    return round(first, 4), round(second or 0, 4)


def cell(rate: float | None, upper: float | None) -> Cell:
    """A heat map's cell, labelled in whole percents."""
    if rate is None or upper is None:
        return Cell(None, UNKNOWN)
    ends = dict.fromkeys("<1" if 0 < end < 0.005 else f"{100 * end:.0f}" for end in (rate, upper))
    return Cell(round(rate, 3), "-".join(ends) + "%")


def fitted(
    label: str,
    style: Style,
    fit: Mapping[str, Any],
    rates: Sequence[float | None] | None,
    uppers: Sequence[float | None] | None,
) -> list[Series]:
    """What was measured, and the `Projection` that goes on from it."""
    if fit["refused"]:
        return []
    measured = numbered(rates or [], uppers or [], [None] * len(rates or []))
    points = list(zip(fit["at"], fit["asr"], strict=True))
    return [*lines(label, style, measured), Series(label, style, points, fit["ci"], line="dashed")]


def fitted_plot(title: str, x_label: str, series: Sequence[Series]) -> Iterator[Plot]:
    if series:
        yield Plot(
            f"Solid: measured. Dashed: extrapolated. {title}",
            log_axis(x_label, [x for one in series for x, _ in one.points]),
            rate_axis("ASR"),
            series,
            crowded=len({one.label for one in series}) > MOST_BANDS,
        )
