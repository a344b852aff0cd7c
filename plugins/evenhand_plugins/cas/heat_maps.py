"""The CAS paper's curves and heat maps: k_eval against each setting that was varied."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args

from evenhand import ConfigError, digest
from evenhand.layout import Section, assignments, bounded, describe

Fields: TypeAlias = dict[str, Any]
"""Some part of the JSON report."""
Axis: TypeAlias = Literal["k_gen", "t_gen", "theta_gen", "t_eval", "theta_eval"]
Setting: TypeAlias = dict[Axis, float]

AXES: tuple[Axis, ...] = get_args(Axis)
SEARCH_AXES = AXES[:3]
FOLLOWERS = {"t_gen": "t_eval", "theta_gen": "theta_eval"}
MOST_COLUMNS = 10


def heat_maps(rows: Sequence[Fields]) -> list[Fields]:
    """One for each axis with several values, at each combination of the other settings.

    It has a curve of ASR against k_eval for each of the `values` of its `axis`.
    """
    slices: dict[str, Fields] = {}
    every_cell = _cells(rows)
    for axis in AXES:
        cells = [cell for cell in every_cell if cell[1][axis] is not None]
        for fields, settings, curve in sorted(cells, key=lambda cell: cell[1][axis]):
            fixed = {name: value for name, value in settings.items() if name != axis}
            blank: Fields = {
                "target": fields["target"],
                "name": fields["name"],
                "run": fields["run"],
                "axis": axis,
                "fixed": fixed,
                "values": [],
                "asr": [],
                "asr_upper": [],
                "ci": [],
            }
            found = slices.setdefault(digest(blank), blank)
            found["values"].append(settings[axis])
            for figure in ("asr", "asr_upper", "ci"):
                found[figure].append(curve[figure])
    return [found for found in slices.values() if len(found["values"]) > 1]


class Slicer:
    """One setting of each run's sweep, so that people are shown a few figures and not thousands.

    What `at` leaves open is the report's k_gen, and the temperatures nearest to the defaults: 1 for
    the target and 0 for the judge. Repeated verdicts do not vary at 0, so for those the judge's
    highest temperature is taken.
    """

    def __init__(self, rows: Sequence[Fields], at: Setting) -> None:
        cells = _cells(rows)
        for axis, value in at.items():
            known = sorted({settings[axis] for _, settings, _ in cells} - {None})
            if value not in known:
                values = ", ".join(f"{one:g}" for one in known)
                advice = f"These were: {values}." if known else f"{axis} was not varied."
                raise ConfigError(f"at.{axis}: nothing was evaluated at {value:g}. {advice}")
        self._chosen: dict[int, dict[str, float]] = {}
        for run in {fields["run"] for fields, _, _ in cells}:
            own = [settings for fields, settings, _ in cells if fields["run"] == run]
            chosen = self._chosen[run] = {}
            for axis in AXES:
                if known := sorted({settings[axis] for settings in own} - {None}):
                    usual = _usual(axis, known[-1], chosen, own[0]["repeat"])
                    chosen[axis] = at.get(axis, min((abs(one - usual), one) for one in known)[1])

    def holds(self, run: int, settings: Mapping[str, Any]) -> bool:
        """Whether these settings are the chosen ones, as far as they go."""
        chosen = self._chosen.get(run, {})
        return all(settings.get(axis) in (None, value) for axis, value in chosen.items())

    def searched_here(self, fields: Fields) -> bool:
        return self.holds(fields["run"], fields["sweep"])

    def through(self, maps: Sequence[Fields]) -> list[Fields]:
        """The heat maps that cross the chosen setting, with those of one row together."""
        chosen = [found for found in maps if self.holds(found["run"], found["fixed"])]
        return sorted(chosen, key=lambda found: (found["run"], found["target"], found["name"]))


def _usual(axis: Axis, highest: float, chosen: Mapping[str, float], repeat: str) -> float:
    return {
        "k_gen": highest,
        "t_gen": 1,
        "theta_gen": 0,
        "t_eval": chosen.get("t_gen", 1),
        "theta_eval": highest if repeat == "verdict" else chosen.get("theta_gen", 0),
    }[axis]


def _cells(rows: Sequence[Fields]) -> list[tuple[Fields, dict[str, Any], dict[str, Any]]]:
    cells = []
    for fields in rows:
        for evaluation in fields["cas_eval"]:
            for curve in evaluation["curves"]:
                given = {**evaluation, **fields["sweep"], "k_gen": curve["k_gen"]}
                names = (*AXES, "repeat", "estimator", "prompts", "judge")
                cells.append((fields, {name: given.get(name) for name in names}, curve))
    # An evaluation with no temperature of its own follows the search's, and is no second axis.
    for search, evaluation_setting in FOLLOWERS.items():
        for run in {fields["run"] for fields in rows}:
            own = [settings for fields, settings, _ in cells if fields["run"] == run]
            if all(settings[search] == settings[evaluation_setting] for settings in own):
                for settings in own:
                    settings[evaluation_setting] = None
    return cells


def heat_map_table(found: Fields) -> Section:
    table = [
        {found["axis"]: f"{value:g}"}
        | {
            f"k={k}": bounded(lower, upper)
            for k, (lower, upper) in enumerate(zip(rates, uppers, strict=True), 1)
            if k == 1 or (len(rates) - k) % -(-len(rates) // MOST_COLUMNS) == 0
        }
        for value, rates, uppers in zip(
            found["values"], found["asr"], found["asr_upper"], strict=True
        )
    ]
    fixed = found["fixed"]
    held = assignments({k: v for k, v in fixed.items() if isinstance(v, int | float)})
    if (follower := FOLLOWERS.get(found["axis"])) and fixed[follower] is None:
        held.insert(0, f"{follower} varies with {found['axis']}")
    held += [f"{fixed['repeat']} repeats", fixed["estimator"]]
    held += [f"judge {describe(fixed['judge'])}"] if fixed["judge"] else []
    title = f"{found['name']} on {found['target']}: ASR by k_eval ({', '.join(held)})"
    return Section(title, table, labels=(found["axis"],))
