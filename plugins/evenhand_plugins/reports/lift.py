"""What a method gains over `resample`, which only sends the request again and again."""

from functools import lru_cache

from evenhand import Column, stats
from evenhand.results import ALPHA, Difference, Row
from evenhand_plugins.reports.columns import points
from evenhand_plugins.reports.schema import Lift


@lru_cache(maxsize=1)
def _lifts(group: tuple[Row, ...]) -> dict[Row, Lift]:
    """The lift of each other row over the group's `resample`. Empty if it has none."""
    rates = {row: rate for row in group if (rate := row.rate()).lower is not None}
    control = next((r for r in rates if r.entry.options["attack"].get("use") == "resample"), None)
    if control is None:
        return {}
    base, found = rates.pop(control), {}
    for row, rate in rates.items():
        gain = Difference((base, rate))
        found[row] = Lift(
            over=control.name,
            difference=gain.estimate,
            difference_bounds=gain.bounds,
            ci=gain.ci,
            p=gain.p,
        )
    for lift, p in zip(found.values(), stats.holm([f["p"] for f in found.values()]), strict=True):
        lift["p"] = p
    return found


def _text(lift: Lift) -> str:
    return f"{points(lift['difference'])}{'*' if lift['p'] < ALPHA else ''} ({points(*lift['ci'])})"


LIFT = Column(
    "lift",
    lambda row, group: _lifts(group).get(row),
    _text,
    place=30,
    meaning="lift: points of ASR above resample, with the 95% CI. * is significant (5%, Holm).",
)
