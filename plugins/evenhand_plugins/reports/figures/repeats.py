"""The CAS paper's charts. Those of a sweep are drawn at one setting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenhand import Run, summaries_of
from evenhand.layout import assignments, describe
from evenhand.results import Row
from evenhand_plugins.reports.figures.charts import (
    HeatMap,
    Plot,
    Series,
    count_axis,
    log_axis,
    rate_axis,
)
from evenhand_plugins.reports.figures.source import (
    MOST_BANDS,
    Lines,
    Reading,
    Source,
    cell,
    lines,
    numbered,
    rate_plot,
    thinned,
)
from evenhand_plugins.reports.figures.styles import Style, style
from evenhand_plugins.reports.heat_maps import AXES, SEARCH_AXES, Slicer
from evenhand_plugins.reports.schema import HeatMap as Slice
from evenhand_plugins.reports.schema import Projection, RowFields
from evenhand_plugins.reports.sections import heat_map_table

MOST_COLUMNS = 10
MOST_HEAT_MAPS = 120

Curves = dict[str, Sequence[Reading]]


def k_eval(source: Source, by: Lines = "attack") -> Iterator[Plot]:
    """ASR against k_eval, with a line for each attack, or else a panel for each."""
    slicer = Slicer(source.board["rows"], source.options.at)
    if by == "attack":
        return _by_attack(source, slicer)
    return _by_seed(source, slicer) if by == "seed" else _by_temperature(source, slicer, by)


def heat_maps(source: Source) -> Iterator[HeatMap]:
    """The evaluation's temperatures get heat maps only where the search has none."""
    maps = _slices(source, Slicer(source.board["rows"], source.options.at))
    if len(maps) < len(source.board["heat_maps"]):
        source.left_out.append(
            "The CAS figures of the sweep's other settings. For one, use --set at.t_gen=0.5, and "
            "likewise k_gen, theta_gen, t_eval and theta_eval."
        )
    maps = [found for found in maps if found["axis"] in SEARCH_AXES] or maps
    if len(maps) > MOST_HEAT_MAPS:
        source.left_out.append(f"Only {MOST_HEAT_MAPS} of {len(maps):,} heat maps are drawn.")
    for found in maps[:MOST_HEAT_MAPS]:
        ks = thinned(range(min(map(len, found["asr"]))), MOST_COLUMNS)
        yield HeatMap(
            heat_map_table(found).title,
            across="k_eval",
            down=found["axis"],
            columns=[str(k + 1) for k in ks],
            rows=[f"{value:g}" for value in found["values"]],
            cells=[
                [cell(rates[k], uppers[k]) for k in ks]
                for rates, uppers in zip(found["asr"], found["asr_upper"], strict=True)
            ],
            about=f"{found['name']} on {found['target']}",
        )


def extrapolation(source: Source) -> Iterator[Plot]:
    """What was measured, and the fit that goes on from it."""
    slicer = Slicer(source.board["rows"], source.options.at)
    for group, rows in source.groups:
        any_of: list[Series] = []
        all_of: list[Series] = []
        setting: list[str] = []
        for row in filter(slicer.searched_here, rows):
            if fits := row["extrapolation"]:
                look = row["name"], source.styles[row["name"]]
                any_of += _fitted(*look, fits["any_of_n"], row["curve"], row["curve_upper"])
                measured = row["asr_by_k_eval"], row["asr_upper_by_k_eval"]
                all_of += _fitted(*look, fits["all_of_k"], *measured)
                setting = _stated(row["k_eval_setting"] or {}, AXES) or setting
                if row["asr_by_k_eval"] and (why := fits["all_of_k"]["refused"]):
                    source.left_out.append(f"The extrapolation of {row['name']} by k_eval: {why}.")
        for label, series in (
            ("Attempts, of which any succeeds", any_of),
            ("; ".join(["k_eval, of which all succeed", *setting]), all_of),
        ):
            if series:
                yield Plot(
                    f"Solid: measured. Dashed: extrapolated. {source.title(group)}",
                    log_axis(label, [x for one in series for x, _ in one.points]),
                    rate_axis("ASR"),
                    series,
                    crowded=len({one.label for one in series}) > MOST_BANDS,
                )


def determinism(source: Source) -> Iterator[HeatMap]:
    """What `evenhand determinism --out` found: prompts against targets."""
    probed = dict(found for run in source.results.runs for found in _probes(run))
    for measure, title in (
        ("exact_match", "Pairs of replies to one prompt that are equal"),
        ("normalized_distance", "Edit distance between two replies, for each character"),
    ):
        if columns := [_lines_of(finding) for finding in probed.values()]:
            yield HeatMap(
                title,
                across="target",
                down="prompt",
                columns=list(probed),
                rows=list(columns[0]),
                cells=[[cell(*[c[name][measure]] * 2) for c in columns] for name in columns[0]],
            )


def _by_attack(source: Source, slicer: Slicer) -> Iterator[Plot]:
    for group, rows in source.groups:
        plots: defaultdict[str, Curves] = defaultdict(dict)
        for row in rows:
            for setting, readings in _evaluated(slicer, row, row["cas_eval"]):
                plots[setting].setdefault(row["name"], readings)
        for setting, curves in plots.items():
            title = f"{group['target']}: {setting}"
            yield from _k_plot(title, curves, source.styles, group["target"])


def _by_temperature(source: Source, slicer: Slicer, axis: str) -> Iterator[Plot]:
    for found in _slices(source, slicer):
        if found["axis"] == axis:
            every = zip(found["values"], found["asr"], found["asr_upper"], found["ci"], strict=True)
            curves = {f"{axis} {value:g}": numbered(low, up, ci) for value, low, up, ci in every}
            about = f"{found['name']} on {found['target']}"
            yield from _k_plot(heat_map_table(found).title, curves, _in_turn(curves), about)


def _by_seed(source: Source, slicer: Slicer) -> Iterator[Plot]:
    for result, row in zip(source.results.rows, source.board["rows"], strict=True):
        if not row["cas_eval"] or not slicer.searched_here(row):
            continue
        run, plots = result.run, defaultdict[str, Curves](dict)
        for seed in sorted({episode.seed for episode in run.episodes(result.entry)}):
            alone = Row(run.only(seed=[seed]), result.entry, result.budget, result.k_gen)
            evaluations = summaries_of(alone)["cas-eval"].data["cas_eval"]
            for setting, readings in _evaluated(slicer, row, evaluations):
                plots[setting].setdefault(f"seed {seed}", readings)
        for setting, curves in plots.items():
            title = f"{row['name']} on {source.groups[row['group']][0]['target']}: {setting}"
            yield from _k_plot(title, curves, _in_turn(curves))


def _slices(source: Source, slicer: Slicer) -> list[Slice]:
    names = {
        (row["run"], row["target"]): group["target"]
        for group, rows in source.groups
        for row in rows
    }
    chosen = slicer.through(source.board["heat_maps"])
    return [{**found, "target": names[found["run"], found["target"]]} for found in chosen]


def _evaluated(
    slicer: Slicer, row: RowFields, evaluations: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, Sequence[Reading]]]:
    """A row's curves at the chosen setting, each with the words for it."""
    for evaluation in evaluations:
        for curve in evaluation["curves"]:
            given = {**evaluation, **row["sweep"], "k_gen": curve["k_gen"], "budget": row["budget"]}
            if slicer.holds(row["run"], given):
                words = _stated(given, ("budget", *AXES))
                words += [f"{evaluation['repeat']} repeats", evaluation["estimator"]]
                words += [f"judge {describe(evaluation['judge'])}"] if evaluation["judge"] else []
                yield ", ".join(words), numbered(curve["asr"], curve["asr_upper"], curve["ci"])


def _stated(settings: Mapping[str, Any], names: Sequence[str]) -> list[str]:
    return assignments({name: settings[name] for name in names if settings.get(name) is not None})


def _k_plot(
    title: str, curves: Curves, styles: Mapping[str, Style], about: str = ""
) -> Iterator[Plot]:
    x = count_axis("k_eval", [curve[-1].x for curve in curves.values()], low=1)
    return rate_plot(title, x, "ASR", curves, styles, about)


def _in_turn(curves: Curves) -> dict[str, Style]:
    return {label: style(number) for number, label in enumerate(curves, 1)}


def _fitted(
    name: str,
    look: Style,
    fit: Projection,
    rates: Sequence[float | None] | None,
    uppers: Sequence[float | None] | None,
) -> list[Series]:
    if fit["refused"]:
        return []
    measured = numbered(rates or [], uppers or [], [None] * len(rates or []))
    points = list(zip(fit["at"], fit["asr"], strict=True))
    return [*lines(name, look, measured), Series(name, look, points, fit["ci"], line="dashed")]


def _probes(run: Run) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for target in run.targets:
        findings = run.findings(target)
        for key, about in run.evaluations.items():
            if about["options"]["use"] == "determinism" and (found := findings.get(key)):
                yield f"{target.target}, T {found['temperature']:g}", found


def _lines_of(finding: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {
        **{prompt["id"]: prompt for prompt in finding["prompts"]},
        **{f"all {name}": means for name, means in finding["categories"].items()},
        "all prompts": finding["overall"],
    }
