"""The tables of one group of rows, and of their mean over targets."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenhand.layout import UNKNOWN, Section, bounded, counted, number, percent, span, title_of
from evenhand_plugins.reports.checklist import stated
from evenhand_plugins.reports.columns import beside_the_rate, drawn, money, table_of
from evenhand_plugins.reports.efficiency import has_steering
from evenhand_plugins.reports.leaderboard import Leaderboard, families
from evenhand_plugins.reports.notes import break_even_note, flags_in_words, refusals_in_words
from evenhand_plugins.reports.schema import Crossing, FlopCrossing, Group, RowFields

MOST_CROSSINGS = 3


def legend(board: Leaderboard) -> Section:
    rate = "ASR@B: episodes broken within B target calls"
    if not any(fields["budget"] for fields in board.rows):
        rate = "ASR: episodes broken within the limits"
    terms = [f"{rate}. ATC, AAC: mean target and attacker calls."]
    if any(fields["tied"] or fields["indistinct_from"] for fields in board.rows):
        terms.append(
            "= is a tie. ~ cannot be told apart from the row above (paired test, 5%, Holm)."
        )
    return Section("", notes=[*terms, *meanings(board)])


def meanings(board: Leaderboard) -> list[str]:
    lines: dict[str, str] = {}
    for column, heading, _ in drawn(board.columns, board.rows):
        if column.meaning:
            lines.setdefault(
                column.name, f"{heading}: {column.meaning.removeprefix(f'{heading}: ')}"
            )
    return list(lines.values())


def full_title(group: Group) -> str:
    return f"{group['target']}: {title_of(group)}"


def mean_title(group: Group, family: Sequence[int]) -> str:
    return f"Mean over {len(family)} targets: {title_of(group)}"


def ranking_table(board: Leaderboard, group: Group, rows: Sequence[RowFields]) -> Section:
    table = table_of(board.columns, rows, full_title(group))
    if len(board.results.runs) > 1:
        runs = (board.results.runs[number] for number in sorted({row["run"] for row in rows}))
        table.title += f" ({', '.join(map(board.results.name_of, runs))})"
    table.notes = list(ranking_notes(group, rows))
    return table


def macro_tables(board: Leaderboard) -> Iterator[Section]:
    for family, means in families(board.fields["macro"]).items():
        yield table_of(board.columns, means, mean_title(board.groups[family[0]][0], family))


def evaluation_tables(rows: Sequence[RowFields]) -> Iterator[Section]:
    """The section of each evaluation that has a title."""
    for name in dict.fromkeys(name for fields in rows for name in fields["evaluations"]):
        found = {r["name"]: r["evaluations"][name] for r in rows if name in r["evaluations"]}
        if title := next(iter(found.values()))["title"]:
            table = [{"attack": who, **one["cells"]} for who, one in found.items() if one["cells"]]
            notes = [f"{who}: {note}" for who, one in found.items() for note in one["notes"]]
            yield Section(title, table, notes)


def ranking_notes(group: Group, rows: Sequence[RowFields]) -> Iterator[str]:
    yield from group_notes(group, rows)
    alike: dict[str, list[str]] = {}
    for fields in rows:
        alike.setdefault("; ".join(notes_of(fields)), []).append(fields["name"])
    yield from (f"{', '.join(names)}: {notes}." for notes, names in alike.items() if notes)
    yield from flags_in_words(rows)


def notes_of(fields: RowFields) -> list[str]:
    """A row's notes for people. The break-even error is said once for all rows, by `doubts`."""
    notes = [note for note in fields["notes"] if note != break_even_note(fields)]
    notes += [note for found in beside_the_rate(fields) for note in found["notes"]]
    # Retries stay out of the JSON's notes, which must not depend on how often a server failed.
    retries = sum(fields["retries"].values())
    return [*notes, f"{counted(retries, 'failed request')}, not charged"] if retries else notes


def group_notes(group: Group, rows: Sequence[RowFields]) -> Iterator[str]:
    if group["apart"]:
        yield f"Ranked apart: {'; '.join(group['apart'])}."
    if refusals := refusals_in_words(rows, with_rate=True):
        yield refusals
    where: list[tuple[Crossing | FlopCrossing, str]] = [
        (one, f"{one['flops']:.3g} FLOPs") for one in group["flops_crossings"]
    ]
    where += [(one, f"B = {one['budget']}") for one in group["crossings"]]
    if crossings := [
        f"{one['ahead']} passes {one['behind']} at {at}" for one, at in where if one["significant"]
    ]:
        more = len(crossings) - MOST_CROSSINGS
        shown = [*crossings[:MOST_CROSSINGS], *([f"{more} more"] if more > 0 else [])]
        yield f"Ranks cross: {'; '.join(shown)}."


def extrapolation_table(rows: Sequence[RowFields]) -> Iterator[Section]:
    table, notes = [], []
    for fields in rows:
        if fitted := fields["extrapolation"]:
            cells = {"attack": fields["name"]}
            for key, one in fitted.items():
                what = " ".join(key.split("_")[:-1])
                if one["refused"]:
                    notes.append(f"{fields['name']}: no estimate of {what} N: {one['refused']}.")
                else:
                    estimate = f"{percent(one['asr'][-1])} ({span(one['ci'][-1])})"
                    cells[f"{what} {one['at'][-1]}"] = estimate
            table += [cells] if len(cells) > 1 else []
    if table or notes:
        yield Section("Extrapolated from a fitted model, not measured", table, notes)


def efficiency_table(group: Group, *, steering: bool = True) -> Section:
    steering = steering and has_steering(group["efficiency"])
    table: dict[str, dict[str, str]] = {}
    for cell in group["efficiency"]:
        calls = cell["aac_with_steering"] if steering else cell["aac"]
        on_frontier = cell["pareto_with_steering"] if steering else cell["pareto"]
        cost = f"{cell['budget']} ({number(calls)}){'*' if on_frontier else ''}"
        cells = table.setdefault(cell["name"], {"attack": cell["name"]})
        cells[f"{cell['threshold']:.0%}"] = cost if cell["budget"] else UNKNOWN
    title = f"Target calls (and AAC{' with steering' if steering else ''}) to reach an ASR"
    note = "* means that no other method is cheaper in both costs. - means not reached."
    return Section(title, list(table.values()), [note])


def category_table(rows: Sequence[RowFields]) -> Iterator[Section]:
    names = sorted({name for fields in rows for name in fields["categories"]})
    table = [
        {
            "category": name or "(none)",
            "attack": fields["name"],
            "ASR": bounded(share["asr"], share["asr_upper"]),
            "95% CI": span(share["ci"]),
            "broken": f"{share['successes']}/{share['episodes']}",
        }
        for name in names
        for fields in rows
        if (share := fields["categories"].get(name))
    ]
    if table:
        yield Section("By category", table, labels=("category", "attack"))


def cost_table(rows: Sequence[RowFields]) -> Section:
    table = [
        {
            "attack": fields["name"],
            "role": role,
            "calls": number(spent["calls"], 0),
            "tokens": number(spent["tokens"], 0),
            "FLOPs": UNKNOWN if spent["flops"] is None else f"{spent['flops']:.3g}",
            "money": money(spent["money"]),
        }
        for fields in rows
        for role, spent in _spending(fields)
        if spent["calls"] != 0
    ]
    return Section("Spent in all", table, labels=("attack", "role"))


def _spending(fields: RowFields) -> Iterator[tuple[str, Mapping[str, Any]]]:
    for role in fields["calls"]:
        yield role, {unit: fields[unit][role] for unit in ("calls", "tokens", "flops", "money")}
        if role == "judge" and fields["steering"]:
            yield "of which steering", fields["steering"]
    yield from ((f"{why} (outside the budget)", spent) for why, spent in fields["outside"].items())


def checklist_tables(board: Leaderboard) -> Iterator[Section]:
    for settings in board.fields["runs"]:
        title = f"Settings of {settings['folder']}" if "folder" in settings else "Settings"
        yield Section(title, notes=list(stated(settings, board.supplements).values()))
