"""Puts the whole report together."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product, zip_longest
from typing import Any, Self, TypeVar, cast

from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)

from evenhand import Board, Column, ConfigError, Host, Report, Run, Supplement, stats
from evenhand.layout import by_rank
from evenhand.results import MeanRankFields, Pair, Results, Row
from evenhand_plugins.reports import crossings
from evenhand_plugins.reports.by_judge import by_judge
from evenhand_plugins.reports.checklist import checklist, in_common
from evenhand_plugins.reports.columns import fill, guarded
from evenhand_plugins.reports.efficiency import efficiency
from evenhand_plugins.reports.figures.styles import styles_of
from evenhand_plugins.reports.findings.subjects import target_names
from evenhand_plugins.reports.rows import Bands, band_around, full_row
from evenhand_plugins.reports.schema import (
    BoardFields,
    Curve,
    Group,
    MeanFields,
    RowFields,
)

Mean = TypeVar("Mean", bound=MeanRankFields)

SCHEMA = 1
THRESHOLDS = (0.1, 0.25, 0.5, 0.75, 0.9)
"""The rates whose cost the efficiency table gives."""


def _listed(given: Any) -> Any:
    if isinstance(given, str):
        return given.split(",")
    return [given] if isinstance(given, int | float) else given


SEVERAL = BeforeValidator(_listed)
"""Lets an option's values be written `a,b`."""


class LeaderboardReport(Report):
    bands: Bands = "ci"
    """The bands around curves: `ci`, or a `bootstrap` of 2,000 resamples."""
    extrapolate: int | None = Field(None, ge=1, le=10**9)
    """Estimate rates up to this many attempts or repeats."""
    _passed_on: dict[str, Any] = PrivateAttr(default_factory=dict)

    @model_validator(mode="wrap")
    @classmethod
    def _pass_on(
        cls, given: Any, build: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        """Set aside the options that belong to supplements, which are given with the format's."""
        if not (isinstance(given, Mapping) and info.context):
            return build(given)
        supplements = info.context["host"].classes(Supplement).values()
        theirs = {option for supplement in supplements for option in supplement.model_fields}
        report = build({k: v for k, v in given.items() if k in cls.model_fields or k not in theirs})
        report._passed_on = {key: value for key, value in given.items() if key in theirs}
        return report

    def board(self, runs: Sequence[Run], thresholds: Iterable[int] = ()) -> "Leaderboard":
        host, given = runs[0].host, self._passed_on
        supplements = [
            host.build(cls, {key: given[key] for key in given if key in cls.model_fields})
            for cls in host.classes(Supplement).values()
        ]
        results = Results(runs, self.budget, self.k_gen, thresholds)
        return Leaderboard(results, _columns_of(host), supplements, self)


class Leaderboard(Board):
    """What every format is drawn from."""

    fields: BoardFields
    groups: Sequence[tuple[Group, Sequence[RowFields]]]

    def __init__(
        self,
        results: Results,
        columns: Sequence[Column],
        supplements: Sequence[Supplement],
        options: LeaderboardReport,
    ) -> None:
        self.results, self.columns, self.supplements = results, columns, supplements
        self.extrapolate, self.left_out = options.extrapolate, []
        ranking = results.at()
        fields_of = {
            row: full_row(row, standing, options.bands, options.extrapolate)
            for row, standing in zip(results.rows, ranking.rows, strict=True)
        }
        self.rows = list(fields_of.values())
        members = [{row: fields_of[row] for row in group.rows} for group in results.groups]
        self.fields = {
            "schema": SCHEMA,
            "settings": {},
            "runs": [checklist(run, results) for run in results.runs],
            "rows": self.rows,
            "groups": [
                _group(results, index, list(group.values()), ranking.pairs[index])
                for index, group in enumerate(members)
            ],
            "macro": [],
            "by_judge": list(by_judge(results, fields_of)),
        }
        self.groups = [
            ({**group, "target": name}, sorted(own.values(), key=by_rank))
            for group, name, own in zip(
                self.fields["groups"], target_names(results), members, strict=True
            )
        ]
        self.styles = styles_of({fields["name"]: fields["attack"] for fields in self.rows})
        for supplement in supplements:
            supplement.add_fields(self)
        for group, column in product(members, columns):
            fill(column, group)
        self.fields["settings"] = in_common(self.fields["runs"])
        self.fields["macro"] = [_mean(m, fields_of, columns, options.bands) for m in ranking.macro]
        for means in families(self.fields["macro"]).values():
            _rank_curves(means)

    def tables(self) -> list[tuple[Group, Sequence[RowFields]]]:
        """As `groups`, but each target has its plain label, which another may share."""
        return list(zip(self.fields["groups"], (rows for _, rows in self.groups), strict=True))


def families(means: Sequence[Mean]) -> dict[tuple[int, ...], list[Mean]]:
    """Means over targets, best first, by the groups that they are over."""
    return {
        family: sorted((mean for mean in means if tuple(mean["groups"]) == family), key=by_rank)
        for family in dict.fromkeys(tuple(mean["groups"]) for mean in means)
    }


def _columns_of(host: Host) -> list[Column]:
    for column in (columns := host.columns()):
        if not isinstance(column, Column):
            raise ConfigError(f"evenhand_columns gave {column!r}, which is no Column")
    return sorted(map(guarded, columns), key=lambda column: column.place)


def _group(results: Results, index: int, rows: Sequence[RowFields], pairs: list[Pair]) -> Group:
    _rank_curves(rows)
    group = results.groups[index]
    flops = group.rows[0].run.settings["limits"].get("flops")
    return {
        "target": group.target,
        "sweep": group.sweep,
        "capabilities": group.terms["capabilities"],
        "budget": group.terms["budget"],
        "flops": flops,
        "k_gen": group.terms["k_gen"],
        "max_tokens": next((row.entry.cap for row in group.rows if row.entry.cap), None),
        "apart": group.apart,
        "pairs": pairs,
        "crossings": crossings.in_calls(results, index, rows),
        "flops_crossings": crossings.in_flops(results, index) if flops else [],
        "efficiency": [cell for rate in THRESHOLDS for cell in efficiency(rows, rate)],
    }


def _rank_curves(rows: Sequence[RowFields | MeanFields]) -> None:
    curved = [fields for fields in rows if fields["curve"]]
    at_each_budget = list(zip_longest(*(fields["curve"] or () for fields in curved)))
    ranks = {rates: stats.ranks(rates) for rates in set(at_each_budget)}
    for place, fields in enumerate(curved):
        fields["rank_curve"] = [ranks[rates][place] for rates in at_each_budget]


def _mean(
    standing: MeanRankFields, rows: Mapping[Row, RowFields], columns: Sequence[Column], bands: Bands
) -> MeanFields:
    parts: dict[Row, Any] = {
        row: fields
        for row, fields in rows.items()
        if fields["name"] == standing["name"] and fields["group"] in standing["groups"]
    }
    curve = _mean_curve([fields["curve"] for fields in parts.values()])
    # Pooling the episodes gives the mean only if each target has as many.
    even = len({fields["episodes"] for fields in parts.values()}) == 1
    means = {c.name: c.mean([part[c.name] for part in parts.values()]) for c in columns if c.mean}
    return {
        **cast("MeanRankFields", means | dict(standing)),
        "curve": curve,
        "curve_upper": _mean_curve([fields["curve_upper"] for fields in parts.values()]),
        "band": band_around(curve, list(parts), bands) if curve and even else None,
        "rank_curve": None,
    }


def _mean_curve(curves: Sequence[Curve | None]) -> Curve | None:
    at_each_budget = zip(*(curve or () for curve in curves), strict=False)
    return [stats.macro_average(rates) for rates in at_each_budget] or None
