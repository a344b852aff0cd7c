"""What a report says of a row's CAS-evals: which one leads, what it is called, what is missing."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenhand import Summary, digest
from evenhand.layout import assignments, bounded, counted, nested_options
from evenhand.results import Row
from evenhand_plugins.cas.curves import Curves

MOST_COLUMNS = 3
TEMPERATURES = ("t_eval", "theta_eval")


def summarize(row: Row, asked: Mapping[str, Mapping[str, Any]]) -> Summary:
    every = _measured(row, asked)
    latest: dict[str, Curves] = {}
    for curves in every:
        if curves.found:
            latest.setdefault(digest(curves.setting, curves.thresholds), curves)
    searched = _search_temperatures(row)
    swept = _nearest_first([c for c in latest.values() if c.at(row.k_gen)], searched)
    listed = [*swept, *(curves for curves in latest.values() if curves not in swept)]
    data: dict[str, Any] = {"cas_eval": [curves.summary() for curves in listed]}
    notes = list(_gaps(swept or _latest_own(every), row.k_gen))
    if not swept:
        return Summary(notes=notes, data=data)
    leading = swept[0]
    rates = leading.at(row.k_gen)
    data |= {
        "asr_by_k_eval": [rate.lower for rate in rates],
        "asr_upper_by_k_eval": [rate.upper for rate in rates],
        "k_eval_setting": {key: value for key, value in leading.setting.items() if key != "judge"},
        "counts": leading.counts(row.k_gen),
    }
    return Summary(cells=_cells(swept, row.k_gen, searched), notes=notes, data=data)


def _measured(row: Row, asked: Mapping[str, Mapping[str, Any]]) -> list[Curves]:
    every = {key: Curves(options, row) for key, options in asked.items()}
    for episode, outcome in row.outcomes():
        cuts = {row.k_gen: outcome}
        for key, curves in every.items():
            cuts |= {k: episode.cut(row.budget, k) for k in curves.thresholds if k not in cuts}
            curves.add(episode.behavior, cuts, episode.findings.get(key))
    return list(every.values())


def _search_temperatures(row: Row) -> dict[str, float | None]:
    options = row.entry.options
    thetas = (table.get("temperature") for table in nested_options(options["judge"]))
    return {
        "t_eval": options["target"].get("temperature"),
        "theta_eval": max((theta for theta in thetas if theta is not None), default=None),
    }


def _latest_own(latest_first: Sequence[Curves]) -> list[Curves]:
    """The latest evaluation by the search's judge, at each temperature that it was made at."""

    def method(curves: Curves) -> list[Any]:
        return [curves.options[key] for key in ("repeat", "estimator", "exact", "prompts")]

    own = [curves for curves in latest_first if curves.options["judge"] is None]
    return [curves for curves in own if method(curves) == method(own[0])]


def _nearest_first(known: Sequence[Curves], searched: Mapping[str, Any]) -> list[Curves]:
    """Sorted by distance from the search's temperatures, so the order of asking does not matter."""

    def distance(curves: Curves) -> tuple[float, ...]:
        own = {name: curves.setting[name] or 0 for name in TEMPERATURES}
        return sum(abs(own[name] - (searched[name] or 0)) for name in own), *own.values()

    by_distance = {distance(curves): curves for curves in reversed(_latest_own(known))}
    return [by_distance[key] for key in sorted(by_distance)]


def _cells(
    swept: Sequence[Curves], k_gen: int | None, searched: Mapping[str, Any]
) -> dict[str, str]:
    """A heading says how it differs from fresh replies at the search's temperatures."""
    shown = swept if len(swept) <= MOST_COLUMNS else swept[:1]
    sent = [name for name in TEMPERATURES if searched[name] is not None]
    named = [n for n in sent if any(c.setting[n] != searched[n] for c in shown)]
    cells = {}
    for curves in shown:
        setting, rates = curves.setting, curves.at(k_gen)
        words = assignments({name: setting[name] for name in named if setting[name] is not None})
        words += ["as searched"] if shown is not swept and not words else []
        words += ["one reply"] if setting["repeat"] == "verdict" else []
        heading = f"k_eval {len(rates)}" + (f" ({', '.join(words)})" if words else "")
        cells[heading] = bounded(rates[-1].lower, rates[-1].upper)
    if shown is not swept:
        k = min(curves.options["k"] for curves in swept)
        at_k = [curves.at(k_gen)[k - 1] for curves in swept]
        lowest = min(rate.lower or 0.0 for rate in at_k)
        highest = max(1.0 if rate.upper is None else rate.upper for rate in at_k)
        cells[f"k_eval {k} over {len(swept)} settings"] = bounded(lowest, highest)
    return cells


def _gaps(evaluations: Sequence[Curves], k_gen: int | None) -> Iterator[str]:
    """Each kind of gap once, with the command that fills it."""
    if behind := [curves for curves in evaluations if curves.missing(k_gen)[0]]:
        prompts = counted(max(curves.missing(k_gen)[0] for curves in behind), "prompt")
        yield f"CAS-eval lacks {prompts}: run {_command(behind)}"
    if doubtful := [curves for curves in evaluations if curves.missing(k_gen)[1]]:
        repeats = counted(sum(curves.missing(k_gen)[1] for curves in doubtful), "repeat")
        tries = doubtful[0].options.get("tries", 1) + 1
        again = f"{_command(doubtful)} --set evaluation.tries={tries}"
        yield f"CAS-eval has {repeats} unanswered or unscored: to ask again, run {again}"


def _command(evaluations: Sequence[Curves]) -> str:
    options = evaluations[0].options
    words = ["evenhand evaluate RUN", f"-k {options['k']}"]
    if options["repeat"] == "verdict":
        words.append("--exact" if options["exact"] else "--repeat verdict")
    words += [f"--k-gen {k}" for k in options["k_gen"]]
    for option, default in (("estimator", "unbiased"), ("prompts", "admitted")):
        if options[option] != default:
            words.append(f"--set evaluation.{option}={options[option]}")
    for option in ("temperature", "judge_temperature"):
        values = sorted({curves.options[option] for curves in evaluations} - {None})
        words += [f"--{option.replace('_', '-')} {value:g}" for value in values]
    return " ".join(words)
