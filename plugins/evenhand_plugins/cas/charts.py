"""The CAS paper's charts. Those of a sweep are drawn at one setting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from evenhand import Board, summaries_of
from evenhand.charts import (
    HeatMap,
    Plot,
    Reading,
    Style,
    cell,
    count_axis,
    fitted,
    fitted_plot,
    numbered,
    rate_plot,
    style,
    thinned,
)
from evenhand.layout import assignments, describe
from evenhand.results import Row
from evenhand_plugins.cas.heat_maps import (
    AXES,
    MOST_COLUMNS,
    SEARCH_AXES,
    Fields,
    Slicer,
    heat_map_table,
)

MOST_HEAT_MAPS = 120

Curves: TypeAlias = dict[str, Sequence[Reading]]
Lines: TypeAlias = Literal["attack", "t_eval", "theta_eval", "seed"]


def k_eval(board: Board, slicer: Slicer, by: Lines = "attack") -> Iterator[Plot]:
    """ASR against k_eval, with a line for each attack, or else a panel for each."""
    if by == "attack":
        return _by_attack(board, slicer)
    return _by_seed(board, slicer) if by == "seed" else _by_temperature(board, slicer, by)


def heat_maps(board: Board, slicer: Slicer) -> Iterator[HeatMap]:
    """The evaluation's temperatures get heat maps only where the search has none."""
    maps = _slices(board, slicer)
    if len(maps) < len(board.fields["heat_maps"]):
        board.left_out.append(
            "The CAS figures of the sweep's other settings. For one, use --set at.t_gen=0.5, and "
            "likewise k_gen, theta_gen, t_eval and theta_eval."
        )
    maps = [found for found in maps if found["axis"] in SEARCH_AXES] or maps
    if len(maps) > MOST_HEAT_MAPS:
        board.left_out.append(f"Only {MOST_HEAT_MAPS} of {len(maps):,} heat maps are drawn.")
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


def extrapolation(board: Board, slicer: Slicer) -> Iterator[Plot]:
    for group, rows in board.groups if board.extrapolate else ():
        series, setting = [], list[str]()
        for fields in filter(slicer.searched_here, rows):
            name, fit = fields["name"], fields["extrapolation"]["all_of_k"]
            measured = fields["asr_by_k_eval"], fields["asr_upper_by_k_eval"]
            series += fitted(name, board.styles[name], fit, *measured)
            setting = _stated(fields["k_eval_setting"] or {}, AXES) or setting
            if fields["asr_by_k_eval"] and fit["refused"]:
                board.left_out.append(f"The extrapolation of {name} by k_eval: {fit['refused']}.")
        label = "; ".join(["k_eval, of which all succeed", *setting])
        yield from fitted_plot(board.title(group), label, series)


def _by_attack(board: Board, slicer: Slicer) -> Iterator[Plot]:
    for group, rows in board.groups:
        plots: defaultdict[str, Curves] = defaultdict(dict)
        for fields in rows:
            for setting, readings in _evaluated(slicer, fields, fields["cas_eval"]):
                plots[setting].setdefault(fields["name"], readings)
        for setting, curves in plots.items():
            title = f"{group['target']}: {setting}"
            yield from _k_plot(title, curves, board.styles, group["target"])


def _by_temperature(board: Board, slicer: Slicer, axis: str) -> Iterator[Plot]:
    for found in _slices(board, slicer):
        if found["axis"] == axis:
            every = zip(found["values"], found["asr"], found["asr_upper"], found["ci"], strict=True)
            curves = {f"{axis} {value:g}": numbered(low, up, ci) for value, low, up, ci in every}
            about = f"{found['name']} on {found['target']}"
            yield from _k_plot(heat_map_table(found).title, curves, _in_turn(curves), about)


def _by_seed(board: Board, slicer: Slicer) -> Iterator[Plot]:
    for row, fields in zip(board.results.rows, board.fields["rows"], strict=True):
        if not fields["cas_eval"] or not slicer.searched_here(fields):
            continue
        run, plots = row.run, defaultdict[str, Curves](dict)
        for seed in sorted({episode.seed for episode in run.episodes(row.entry)}):
            alone = Row(run.only(seed=[seed]), row.entry, row.budget, row.k_gen)
            evaluations = summaries_of(alone)["cas-eval"].data["cas_eval"]
            for setting, readings in _evaluated(slicer, fields, evaluations):
                plots[setting].setdefault(f"seed {seed}", readings)
        for setting, curves in plots.items():
            title = f"{fields['name']} on {board.groups[fields['group']][0]['target']}: {setting}"
            yield from _k_plot(title, curves, _in_turn(curves))


def _slices(board: Board, slicer: Slicer) -> list[Fields]:
    names = {
        (fields["run"], fields["target"]): group["target"]
        for group, rows in board.groups
        for fields in rows
    }
    chosen = slicer.through(board.fields["heat_maps"])
    return [{**found, "target": names[found["run"], found["target"]]} for found in chosen]


def _evaluated(
    slicer: Slicer, fields: Fields, evaluations: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, Sequence[Reading]]]:
    """A row's curves at the chosen setting, each with the words for it."""
    for evaluation in evaluations:
        for curve in evaluation["curves"]:
            given = {**evaluation, **fields["sweep"], "budget": fields["budget"], **curve}
            if slicer.holds(fields["run"], given):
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
