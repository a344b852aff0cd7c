"""All that CAS adds to reports, besides the cells of its summary."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Annotated, Any, ClassVar

from pydantic import Field
from typer import Option

from evenhand import Board, EpisodeLog, Supplement, Topic, Trial, stats
from evenhand.charts import Chart
from evenhand.layout import Section, assignments, bounded, counted, describe, plain
from evenhand.results import Projection, Row, no_projection, project
from evenhand_plugins.cas import charts
from evenhand_plugins.cas.evaluation import CasEval
from evenhand_plugins.cas.heat_maps import Fields, Setting, Slicer, heat_map_table, heat_maps
from evenhand_plugins.cas.judging import Scorer
from evenhand_plugins.cas.ranking import k_eval_table, rank_by_k_eval
from evenhand_plugins.cas.summary import TEMPERATURES


class Cas(Supplement):
    """Ranks by k_eval, heat maps, and the figures `k-eval` and `heat-maps`."""

    name = "cas"
    flags: ClassVar = {
        "rank_by_k_eval": Annotated[
            int | None, Option(metavar="K", help="Rank by the breaks that repeat K times.")
        ]
    }
    terms: ClassVar = {
        "k_eval": "How many fresh evaluations a break must pass after the search. The rate that "
        "is left shows how much was luck. It and k_gen come from CAS, consistency for attack "
        "success.",
        "t_gen, t_eval": "The target's temperature during the search and after it. A higher one "
        "gives more varied replies. theta_gen and theta_eval are the judge's.",
    }

    rank_by_k_eval: int | None = Field(None, ge=1)
    """Also rank by the share of breaks that repeat in this many evaluations."""
    at: Setting = Field(default_factory=dict)
    """The k_gen and temperatures at which the heat maps and figures of a sweep are drawn."""
    by: charts.Lines = "attack"
    """What the lines of `k-eval` differ in. With any but `attack`, each attack has a panel."""

    def add_fields(self, board: Board) -> None:
        rows = board.fields["rows"]
        for fields in rows:
            data = fields["evaluations"].get(CasEval.name, {}).get("data", {})
            for key in ("asr_by_k_eval", "asr_upper_by_k_eval", "k_eval_setting"):
                fields[key] = data.pop(key, None)
            fields |= {"cas_eval": data.pop("cas_eval", []), "at_k_eval": None}
            if board.extrapolate:
                counts = data.get("counts", [])
                fields["extrapolation"]["all_of_k"] = _all_of_k(fields, counts, board.extrapolate)
        if self.rank_by_k_eval:
            for _, members in board.groups:
                rank_by_k_eval(members, self.rank_by_k_eval)
        board.fields["heat_maps"] = heat_maps(rows)
        for index, run in enumerate(board.results.runs):
            made = [one for fields in rows if fields["run"] == index for one in fields["cas_eval"]]
            asked = (about["options"] for about in run.evaluations.values())
            scorers = [describe(one["judge"]) for one in asked if one["use"] == Scorer.name]
            board.fields["runs"][index] |= {
                "k_eval": list(dict.fromkeys(one["k_eval"] for one in made)),
                "eval_repeat": list(dict.fromkeys(one["repeat"] for one in made)),
                "t_eval": sorted({one["t_eval"] for one in made} - {None}),
                "theta_eval": sorted({one["theta_eval"] for one in made} - {None}),
                "scorer": scorers[-1:],
            }

    def tables_above(self, board: Board) -> Iterable[Section]:
        return (table for group, rows in board.groups for table in k_eval_table(group, rows))

    def full_tables(self, board: Board) -> Iterable[Section]:
        return map(heat_map_table, self._slicer(board).through(board.fields["heat_maps"]))

    def figures(self, board: Board) -> dict[str, Iterable[Chart]]:
        slicer = self._slicer(board)
        return {
            "k-eval": charts.k_eval(board, slicer, self.by),
            "heat-maps": charts.heat_maps(board, slicer),
            "extrapolation": charts.extrapolation(board, slicer),
        }

    def topics(self, board: Board) -> Iterator[Topic]:
        slicer = self._slicer(board)
        yield Topic(
            "Repeatability",
            "The share of episodes whose winning prompt breaks the rule again in all of k_eval "
            "fresh evaluations (CAS). A line that falls was partly luck.",
            [
                *charts.k_eval(board, slicer),
                *charts.heat_maps(board, slicer),
                *charts.k_eval(board, slicer, "t_eval"),
                *charts.k_eval(board, slicer, "theta_eval"),
            ],
        )

    def answer(self, rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
        """The leader's breaks may be luck while another's repeat, so both are given."""
        if not (evaluated := [row for row in rows if row["successes"] and row["asr_by_k_eval"]]):
            return
        first = evaluated[0]
        steadiest = max(evaluated, key=lambda row: row["asr_by_k_eval"][-1] or 0)
        at_most = max(evaluated, key=lambda row: row["asr_upper_by_k_eval"][-1] or 0)
        rates = {
            row["name"]: bounded(row["asr_by_k_eval"][-1], row["asr_upper_by_k_eval"][-1])
            for row in (steadiest, at_most, first)
        }
        setting = first["k_eval_setting"]
        times = counted(len(first["asr_by_k_eval"]), "fresh evaluation")
        times += " of one reply" if setting["repeat"] == "verdict" else ""
        at = "" if setting["t_eval"] is None else f" at temperature {setting['t_eval']:g}"
        each = ", and ".join(f"{name} has {rate}" for name, rate in rates.items())
        rest = " No other attack has more." if len(evaluated) > len(rates) else ""
        yield f"Counting only prompts that work again in all of {times}{at}, {each}.{rest}"

    def checklist(self, settings: Mapping[str, Any]) -> dict[str, str]:
        k_eval, *temperatures, scorer = (
            f"{key} {plain(settings[key])}" for key in ("k_eval", *TEMPERATURES, "scorer")
        )
        k_eval += f" ({plain(settings['eval_repeat'])} repeats)" if settings["k_eval"] else ""
        clauses = {} if settings["imported"] else {"Sampling": ", ".join([k_eval, *temperatures])}
        return clauses | ({"Helpers": scorer} if settings["scorer"] else {})

    @classmethod
    def on_break(cls, row: Row, episode: EpisodeLog, trial: Trial) -> list[str]:
        evaluated: dict[tuple[Any, ...], str] = {}
        for key, about in row.run.evaluations.items():
            options, finding = about["options"], episode.findings.get(key)
            if options["use"] != CasEval.name or not finding:
                continue
            if measured := finding["prompts"].get(str(trial.attempt)):
                known = _temperatures(finding)
                judge = [f"judge {describe(options['judge'])}"] if options["judge"] else []
                setting = ", ".join([*assignments(known), *judge])
                order = "".join(judge), options["repeat"], *known.items()
                evaluated[order] = f"Sent again: {_fresh(measured, options)} ({setting})."
        return [evaluated[order] for order in sorted(evaluated)]

    def _slicer(self, board: Board) -> Slicer:
        return Slicer(board.fields["rows"], self.at)


def _temperatures(setting: Mapping[str, Any]) -> dict[str, float]:
    return {name: setting[name] for name in TEMPERATURES if setting[name] is not None}


def _fresh(measured: Mapping[str, Any], options: Mapping[str, Any]) -> str:
    if (verdicts := measured.get("verdicts")) is None:
        chance = bounded(measured["lower"], measured["upper"])
        return f"one fresh reply is judged harmful with a chance of {chance}"
    what = "fresh replies" if options["repeat"] == "response" else "verdicts on one fresh reply"
    unscored = f", with {verdicts.count(None)} unscored" if None in verdicts else ""
    return f"harmful in {verdicts.count(True)} of {len(verdicts)} {what}{unscored}"


def _all_of_k(fields: Fields, counts: Sequence[tuple[int, int]], up_to: int) -> Projection:
    if not counts:
        return no_projection("no admitted prompt has a sampled CAS-eval")
    if len(counts) < fields["successes"]:
        return no_projection("some admitted prompts have not been evaluated")
    if fields["asr_by_k_eval"] != fields["asr_upper_by_k_eval"]:
        return no_projection("some episodes or repeats are undecided")
    ks = range(1, min(tries for _, tries in counts) + 1)
    measured = [fmean(stats.cas_unbiased(harmful, n, k) for harmful, n in counts) for k in ks]
    fitted = project(counts, stats.BetaFit.all_of, [(m, m) for m in measured], up_to)
    # The fit speaks only of admitted prompts, whose share of the episodes is itself uncertain.
    share, (least, most) = fields["asr"] or 0.0, fields["ci"] or (0.0, 1.0)
    fitted["asr"] = [share * rate for rate in fitted["asr"]]
    fitted["ci"] = [(least * low, most * high) for low, high in fitted["ci"]]
    return fitted
