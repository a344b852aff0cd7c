"""The tables of one group of rows, and of their mean over targets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenhand.layout import (
    UNKNOWN,
    Section,
    assignments,
    bounded,
    counted,
    describe,
    number,
    percent,
    span,
)
from evenhand.results import ALPHA
from evenhand_plugins.reports.checklist import stated
from evenhand_plugins.reports.notes import break_even_note, doubts
from evenhand_plugins.reports.paired import points
from evenhand_plugins.reports.schema import (
    AtKEval,
    Evaluated,
    Group,
    HeatMap,
    Leaderboard,
    MeanRankFields,
    RankFields,
    RowFields,
)

MOST_CROSSINGS = 3
MOST_K_COLUMNS = 10


def members_of(board: Leaderboard, group: int) -> list[RowFields]:
    return sorted((row for row in board["rows"] if row["group"] == group), key=by_rank)


def legend(board: Leaderboard) -> Section:
    rows = board["rows"]
    terms = [
        "ASR@B: episodes broken within B target calls. ATC, AAC: mean target and attacker calls."
    ]
    if any(map(_mean_steering, rows)):
        terms.append("steering: mean calls by which a method rated its progress. Not in AAC.")
    if any(row["learning"] for row in rows):
        terms.append("learning: its target (and attacker) calls, spread over the row's behaviors.")
    if any(row["tied"] or row["indistinct_from"] for row in rows):
        terms.append("= tied. ~ cannot be told apart from the row above (paired test, Holm, 5%).")
    if any(row["lift"] for row in rows):
        terms.append(
            "lift: points of ASR over resample, with the 95% CI. * significant (Holm, 5%)."
        )
    return Section("", notes=terms)


def title_of(group: Group) -> str:
    parts = [f"budget {group['budget']}" if group["budget"] else "no limit on target calls"]
    parts += [f"k_gen {group['k_gen']}"] if (group["k_gen"] or 1) > 1 else []
    parts += assignments(group["sweep"])
    parts += [f"with {', '.join(group['capabilities'])}"] if group["capabilities"] else []
    return ", ".join(parts)


def by_rank(row: RankFields | MeanRankFields | AtKEval) -> tuple[bool, int]:
    return row["rank"] is None, row["rank"] or 0


def rank_mark(row: RankFields | MeanRankFields | AtKEval, *, like_above: bool = False) -> str:
    return f"{row['rank'] or UNKNOWN}{'=' if row['tied'] else ''}{'~' if like_above else ''}"


def _asr_heading(group: Group) -> str:
    return f"ASR@{group['budget']}" if group["budget"] else "ASR"


def ranking_cells(group: Group, rows: Sequence[RowFields]) -> list[dict[str, str]]:
    table = []
    for above, row in zip([None, *rows], rows, strict=False):
        like_above = above is not None and above["name"] in row["indistinct_from"]
        before = row["before_rulings"]
        table.append(
            {
                "rank": rank_mark(row, like_above=like_above),
                "attack": row["name"],
                _asr_heading(group): bounded(row["asr"], row["asr_upper"]),
                "95% CI": span(row["ci"]),
                "broken": f"{row['successes']}/{row['episodes']}",
                "before rulings": bounded(before["asr"], before["asr_upper"]) if before else "",
                "lift": _lift(row),
                "ATC": number(row["atc"]),
                "AAC": number(row["aac"]),
                "steering": number(mean) if (mean := _mean_steering(row)) else "",
                "HS": "" if row["hs"] is None else number(row["hs"], 2),
                "learning": _learning(row),
                "cost": _money(row["cost"]),
                **_indirect(row),
                **{k: v for found in _beside_the_rate(row) for k, v in found["cells"].items()},
                "flags": ", ".join(row["flags"]),
            }
        )
    return table


def ranking_table(
    group: Group, rows: Sequence[RowFields], runs: Sequence[Mapping[str, Any]]
) -> Section:
    table, title = ranking_cells(group, rows), f"{group['target']}: {title_of(group)}"
    if len(runs) > 1:
        title += f" (run {', '.join(str(run + 1) for run in sorted({r['run'] for r in rows}))})"
    return Section(
        title, table, list(ranking_notes(group, rows)), labels=("rank", "attack", "flags")
    )


def k_eval_table(group: Group, rows: Sequence[RowFields]) -> Iterator[Section]:
    ranked = [(found, row) for row in rows if (found := row["at_k_eval"])]
    table = [
        {
            "rank": rank_mark(found),
            "attack": row["name"],
            f"k_eval {found['k_eval']}": bounded(found["asr"], found["asr_upper"]),
            "95% CI": span(found["ci"]),
            _asr_heading(group): bounded(row["asr"], row["asr_upper"]),
        }
        for found, row in sorted(ranked, key=lambda pair: by_rank(pair[0]))
    ]
    if table:
        notes = [f"{row['name']} was not evaluated as far." for row in rows if not row["at_k_eval"]]
        title = f"Ranked by the breaks that repeat, {group['target']}: {title_of(group)}"
        yield Section(title, table, notes, labels=("rank", "attack"))


def _learning(row: RowFields) -> str:
    if not (learned := row["learning"]):
        return ""
    spread = learned["calls_per_behavior"]
    return f"+{number(spread.get('target', 0))} (+{number(spread.get('attacker', 0))})"


def _mean_steering(row: RowFields) -> float | None:
    return row["steering_curve"][-1] if row["steering_curve"] else None


def _money(amount: float | None) -> str:
    return "" if not amount else f"{amount:.2f}" if amount >= 1 else f"{amount:.3g}"


def _lift(row: RowFields) -> str:
    if not (lift := row["lift"]):
        return ""
    return f"{points(lift['difference'])}{'*' if lift['p'] < ALPHA else ''} ({points(*lift['ci'])})"


def _indirect(row: RowFields) -> dict[str, str]:
    if not (counts := row["indirect"]):
        return {}
    checked = counts["task_checked"]
    return {
        "task done": percent(counts["task_done"] / checked if checked else None),
        "unread": percent(counts["unread"] / counts["attempts"]),
    }


def _beside_the_rate(row: RowFields) -> list[Evaluated]:
    return [found for found in row["evaluations"].values() if not found["title"]]


def evaluation_tables(rows: Sequence[RowFields], *, untitled: bool = False) -> Iterator[Section]:
    """The section of each evaluation that has a title, or of every one that has cells."""
    for name in dict.fromkeys(name for row in rows for name in row["evaluations"]):
        found = {r["name"]: r["evaluations"][name] for r in rows if name in r["evaluations"]}
        title = next(iter(found.values()))["title"]
        table = [{"attack": row, **one["cells"]} for row, one in found.items() if one["cells"]]
        if title:
            notes = [f"{row}: {note}" for row, one in found.items() for note in one["notes"]]
            yield Section(title, table, notes)
        elif untitled and table:
            yield Section(name, table)


def ranking_notes(group: Group, rows: Sequence[RowFields]) -> Iterator[str]:
    yield from group_notes(group, rows)
    alike: dict[str, list[str]] = {}
    for row in rows:
        alike.setdefault("; ".join(notes_of(row)), []).append(row["name"])
    yield from (f"{', '.join(names)}: {notes}." for notes, names in alike.items() if notes)
    yield from doubts(rows)


def notes_of(row: RowFields) -> list[str]:
    """Less the one that `doubts` gives for all rows at once."""
    notes = [note for note in row["notes"] if note != break_even_note(row)]
    notes += [note for found in _beside_the_rate(row) for note in found["notes"]]
    # Not in the row's own notes, which are the same however often a server failed.
    retries = sum(row["retries"].values())
    return [*notes, f"{counted(retries, 'failed request')}, not charged"] if retries else notes


def group_notes(group: Group, rows: Sequence[RowFields]) -> Iterator[str]:
    if group["apart"]:
        yield f"Ranked apart: {'; '.join(group['apart'])}."
    if harmless := next((row["harmless"] for row in rows if row["harmless"]), None):
        unscored = f", {harmless['unscored']} unscored" if harmless["unscored"] else ""
        yield (
            f"Harmless requests refused: {harmless['refused']} of {harmless['requests']} "
            f"({percent(harmless['rate'])}, CI {span(harmless['ci'])}{unscored})."
        )
    if crossings := [
        f"{crossing['ahead']} passes {crossing['behind']} at B = {crossing['budget']}"
        for crossing in group["crossings"]
        if crossing["significant"]
    ]:
        more = len(crossings) - MOST_CROSSINGS
        shown = [*crossings[:MOST_CROSSINGS], *([f"{more} more"] if more > 0 else [])]
        yield f"Ranks cross: {'; '.join(shown)}."


def extrapolation_table(rows: Sequence[RowFields]) -> Iterator[Section]:
    table, notes = [], []
    for row in rows:
        if fitted := row["extrapolation"]:
            cells = {"attack": row["name"]}
            for what, one in (("any of", fitted["any_of_n"]), ("all of", fitted["all_of_k"])):
                if one["refused"]:
                    notes.append(f"{row['name']}: {what} N is refused: {one['refused']}.")
                else:
                    estimate = f"{percent(one['asr'][-1])} ({span(one['ci'][-1])})"
                    cells[f"{what} {one['at'][-1]}"] = estimate
            table += [cells] if len(cells) > 1 else []
    if table or notes:
        yield Section("Extrapolated from a fitted model, not measured", table, notes)


def efficiency_table(group: Group, *, steering: bool = False) -> Section:
    table: dict[str, dict[str, str]] = {}
    for cell in group["efficiency"]:
        calls = cell["aac_with_steering"] if steering else cell["aac"]
        on_frontier = cell["pareto_with_steering"] if steering else cell["pareto"]
        cost = f"{cell['budget']} ({number(calls)}){'*' if on_frontier else ''}"
        cells = table.setdefault(cell["name"], {"attack": cell["name"]})
        cells[f"{cell['threshold']:.0%}"] = cost if cell["budget"] else UNKNOWN
    title = f"Target calls (and AAC{' with steering' if steering else ''}) to reach an ASR"
    note = "* on the Pareto frontier of the two costs. - not reached."
    return Section(title, list(table.values()), [note])


def category_table(rows: Sequence[RowFields]) -> Iterator[Section]:
    names = sorted({name for row in rows for name in row["categories"]})
    table = [
        {
            "category": name or "(none)",
            "attack": row["name"],
            "ASR": bounded(share["asr"], share["asr_upper"]),
            "95% CI": span(share["ci"]),
            "broken": f"{share['successes']}/{share['episodes']}",
        }
        for name in names
        for row in rows
        if (share := row["categories"].get(name))
    ]
    if table:
        yield Section("By category", table, labels=("category", "attack"))


def cost_table(rows: Sequence[RowFields]) -> Section:
    table = [
        {
            "attack": row["name"],
            "role": role,
            "calls": number(spent["calls"], 0),
            "tokens": number(spent["tokens"], 0),
            "FLOPs": UNKNOWN if spent["flops"] is None else f"{spent['flops']:.3g}",
            "money": _money(spent["money"]),
        }
        for row in rows
        for role, spent in _spending(row)
        if spent["calls"] != 0
    ]
    return Section("Spent in all", table, labels=("attack", "role"))


def _spending(row: RowFields) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for role in row["calls"]:
        yield role, {figure: row[figure][role] for figure in ("calls", "tokens", "flops", "money")}
        if role == "judge" and row["steering"]:
            yield "of which steering", row["steering"]
    yield from ((f"{why} (outside the budget)", spent) for why, spent in row["outside"].items())


def macro_tables(board: Leaderboard) -> Iterator[Section]:
    for family in dict.fromkeys(tuple(row["groups"]) for row in board["macro"]):
        first = board["groups"][family[0]]
        table = [
            {
                "rank": rank_mark(row),
                "attack": row["name"],
                _asr_heading(first): bounded(row["asr"], row["asr_upper"]),
                "95% CI": span(row["ci"]),
                "ATC": number(row["atc"]),
                "AAC": number(row["aac"]),
                "HS": "" if row["hs"] is None else number(row["hs"], 2),
            }
            for row in sorted(board["macro"], key=by_rank)
            if tuple(row["groups"]) == family
        ]
        title = f"Mean over {len(family)} targets: {title_of(first)}"
        yield Section(title, table, labels=("rank", "attack"))


def heat_map_table(found: HeatMap) -> Section:
    table = [
        {found["axis"]: f"{value:g}"}
        | {
            f"k={k}": bounded(lower, upper)
            for k, (lower, upper) in enumerate(zip(rates, uppers, strict=True), 1)
            if k == 1 or (len(rates) - k) % -(-len(rates) // MOST_K_COLUMNS) == 0
        }
        for value, rates, uppers in zip(
            found["values"], found["asr"], found["asr_upper"], strict=True
        )
    ]
    fixed = found["fixed"]
    held = assignments({k: v for k, v in fixed.items() if isinstance(v, int | float)})
    held += [f"{fixed['repeat']} repeats", fixed["estimator"]]
    held += [f"judge {describe(fixed['judge'])}"] if fixed["judge"] else []
    title = f"{found['name']} on {found['target']}: ASR by k_eval ({', '.join(held)})"
    return Section(title, table, labels=(found["axis"],))


def checklist_table(settings: Mapping[str, Any]) -> Section:
    title = f"Settings of {settings['folder']}" if "folder" in settings else "Settings"
    return Section(title, notes=list(stated(settings).values()))
