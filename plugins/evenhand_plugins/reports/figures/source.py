"""What every chart is drawn from, and the plot that most of them are."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import Field

from evenhand.layout import UNKNOWN
from evenhand.results import Results
from evenhand_plugins.reports.figures.charts import Axis, Cell, Plot, Point, Series, rate_axis
from evenhand_plugins.reports.figures.styles import Style, styles_of
from evenhand_plugins.reports.findings.subjects import target_names
from evenhand_plugins.reports.heat_maps import Setting
from evenhand_plugins.reports.leaderboard import SEVERAL, THRESHOLDS, LeaderboardReport, leaderboard
from evenhand_plugins.reports.schema import Group, RowFields
from evenhand_plugins.reports.sections import members_of, title_of

T = TypeVar("T")
Lines = Literal["attack", "t_eval", "theta_eval", "seed"]

MOST_BANDS = 4
"""More bands than this on one plot hide each other."""
MOST_POINTS = 120


class Charted(LeaderboardReport):
    at: Setting = Field(default_factory=dict)
    """The k_gen and temperatures at which the CAS figures of a sweep are drawn."""
    thresholds: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], SEVERAL] = THRESHOLDS
    """The rates at which to draw the frontier."""
    attacker_driven: bool = False
    """Draw the frontier of only those methods that call an attacker."""


class Source:
    def __init__(self, results: Results, options: Charted) -> None:
        self.results, self.options = results, options
        self.board = leaderboard(results, options.bands, options.extrapolate)
        rows, names = self.board["rows"], target_names(results)
        self.groups: list[tuple[Group, Sequence[RowFields]]] = [
            ({**group, "target": names[index]}, members_of(self.board, index))
            for index, group in enumerate(self.board["groups"])
        ]
        """Each with a name of its own, and its rows by rank."""
        self.styles = styles_of({row["name"]: row["attack"] for row in rows})
        self.baselines = {row["name"] for row in rows if row["options"].get("use") == "direct"}
        self.left_out: list[str] = []

    def title(self, group: Group) -> str:
        """That of one of `groups`, with its run if another has the same."""
        titles = Counter(full_title(other) for other, _ in self.groups)
        runs = {row["run"] + 1 for other, rows in self.groups if other is group for row in rows}
        twice = titles[full_title(group)] > 1 and len(self.results.runs) > 1
        return full_title(group) + f" [run {min(runs)}]" * twice


class Reading(NamedTuple):
    """A rate at some x, with its upper bound and its interval."""

    x: float
    asr: float | None
    upper: float | None = None
    interval: Sequence[float] | None = None


def full_title(group: Group) -> str:
    return f"{group['target']}: {title_of(group)}"


def numbered(
    rates: Sequence[float | None],
    uppers: Sequence[float | None],
    intervals: Sequence[Sequence[float] | None],
) -> Sequence[Reading]:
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
    if rate is None or upper is None:
        return Cell(None, UNKNOWN)
    ends = dict.fromkeys("<1" if 0 < end < 0.005 else f"{100 * end:.0f}" for end in (rate, upper))
    return Cell(round(rate, 3), "-".join(ends) + "%")
