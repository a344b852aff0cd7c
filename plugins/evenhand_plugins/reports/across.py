"""Tables that span several groups: by target, by budget, by judge, and over a sweep."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any

from evenhand import ConfigError, stats, suggest
from evenhand.layout import (
    UNKNOWN,
    Section,
    assignments,
    bounded,
    by_rank,
    counted,
    percent,
    round_numbers_to,
    span,
    title_of,
)
from evenhand.results import MeanRankFields, RankFields
from evenhand_plugins.reports.columns import table_of
from evenhand_plugins.reports.leaderboard import Leaderboard, families
from evenhand_plugins.reports.notes import flags_in_words, gaps_in_words
from evenhand_plugins.reports.schema import JudgedRate, MeanFields, RowFields
from evenhand_plugins.reports.sections import group_notes, notes_of

MOST_SWEEP_ROWS = 48
MOST_SWEEP_NOTES = 6
PARTS_OF_A_FLOP_BUDGET = (20, 10, 5, 2, 1)


def target_tables(board: Leaderboard, metrics: Sequence[str]) -> Iterator[Section]:
    """Methods against targets. With no `metrics`, ASR and whichever others were measured."""
    known = {c.name: c for c in board.columns if c.name == "asr" or c.mean}
    if unknown := [metric for metric in metrics if metric not in known]:
        raise ConfigError(f"metrics: unknown column {unknown[0]!r}. {suggest(unknown[0], known)}")
    for family, means in _families(board).items():
        rows: Sequence[Any] = _rows_of(board, family)
        shown = metrics or [m for m in known if m == "asr" or any(fields[m] for fields in rows)]
        if "aac" in shown and any(fields["steering_calls"] for fields in rows):
            shown = list(dict.fromkeys([*shown, "steering_calls"]))
        blocks: dict[str, Sequence[Any]] = {**_by_target(board, family), "mean": means}
        table = {name: {"attack": name} for name in _names(rows, means)}
        over = {}
        for block, members in blocks.items():
            for metric in shown if members else ():
                # The title gives the budget, so the headings need not.
                found = {r["name"]: known[metric].cells_of(r | {"budget": None}) for r in members}
                for name, attack in product(found[members[0]["name"]], table):
                    over[heading := f"{block}: {name}"] = block
                    table[attack][heading] = found.get(attack, {}).get(name) or UNKNOWN
        title = f"Methods against targets: {title_of(board.groups[family[0]][0])}"
        notes = [*warnings(rows), *_on_scores(rows, shown)]
        yield Section(title, list(table.values()), notes, over=over)


def blocked_tables(board: Leaderboard) -> Iterator[Section]:
    for family, means in _families(board).items():
        table = []
        blocked = {
            target: {fields["name"]: _share_blocked(fields) for fields in rows}
            for target, rows in _by_target(board, family).items()
        }
        for name in _names(_rows_of(board, family), means):
            shares = {target: by_name.get(name) for target, by_name in blocked.items()}
            if len(shares) > 1:
                shares["mean"] = stats.macro_average(list(shares.values()))
            table.append({"attack": name} | {t: percent(share) for t, share in shares.items()})
        yield Section(f"Target calls blocked: {title_of(board.fields['groups'][family[0]])}", table)


def rank_tables(board: Leaderboard, budgets: Sequence[int]) -> Iterator[Section]:
    """Ranks by budget, for each target and then their mean. With no `budgets`, at round ones."""
    for family, means in _families(board).items():
        rows = _rows_of(board, family)
        last = max(len(fields["curve"] or ()) for fields in rows)
        if max(budgets, default=0) > last:
            raise ConfigError(f"budgets: ranks are known only up to B = {last}")
        shown = budgets or round_numbers_to(last)
        blocks: dict[str, Sequence[Any]] = {**_by_target(board, family), "mean": means}
        for block, members in blocks.items():
            table = [
                {"attack": fields["name"]} | {f"B = {b}": _rank_at(fields, b) for b in shown}
                for fields in members
                if fields["curve"]
            ]
            setting = title_of(board.fields["groups"][family[0]])
            if table:
                yield Section(f"Rank (and ASR) by budget, {block}: {setting}", table)
        yield Section("", notes=["These ranks are not tested for significance.", *warnings(rows)])


def flop_rank_tables(board: Leaderboard, budgets: Sequence[float]) -> Iterator[Section]:
    """As `rank_tables`. With no `budgets`, at shares of the FLOP budget, where there is one."""
    rankings = cache(lambda flops: board.results.at(flops=flops))
    for family in _families(board):
        group = board.fields["groups"][family[0]]
        limit = group["flops"]
        if limit and max(budgets, default=0) > limit:
            raise ConfigError(f"flop_budgets: ranks are known only up to {limit:g} FLOPs")
        shown = budgets or [limit / part for part in PARTS_OF_A_FLOP_BUDGET if limit]
        blocks = dict(zip(family, _by_target(board, family), strict=True))
        tables: dict[str, dict[str, dict[str, str]]] = {name: {} for name in blocks.values()}
        tables["mean"] = {}
        for flops in reversed(shown):  # The largest budget sets the order of the rows.
            ranking = rankings(flops)
            standings: list[tuple[str, RankFields | MeanRankFields]] = [
                *((blocks[one["group"]], one) for one in ranking.rows if one["group"] in family),
                *(("mean", one) for one in ranking.macro if tuple(one["groups"]) == family),
            ]
            for block, one in sorted(standings, key=lambda found: by_rank(found[1])):
                cell = f"{one['rank']} ({bounded(one['asr'], one['asr_upper'])})"
                cells = tables[block].get(one["name"], {})
                tables[block][one["name"]] = {
                    f"{flops:g}": cell if one["rank"] else UNKNOWN
                } | cells
        for block, rows in tables.items():
            if table := [{"attack": name} | cells for name, cells in rows.items()]:
                yield Section(f"Rank (and ASR) by FLOPs, {block}: {title_of(group)}", table)


def judge_tables(board: Leaderboard) -> Iterator[Section]:
    for found in board.fields["by_judge"]:
        table = {name: {"attack": name} for name in _names(_rows_of(board, found["groups"]), ())}
        for judge, rates in found["judges"].items():
            cells = {rate["name"]: _rank_by_judge(rate) for rate in rates}
            for name in table:
                table[name][f"by {judge}"] = cells.get(name, UNKNOWN)
        every = [rate for rates in found["judges"].values() for rate in rates]
        bounds = (
            "A range means that some episodes are undecided. A search stops at its own judge's "
            "first break, so set whole_budget = true to give a later judge every call."
        )
        group = board.fields["groups"][found["groups"][0]]
        yield Section(
            f"Rank (and ASR) by judge, {group['target']}: {title_of(group)}",
            list(table.values()),
            [bounds] if any(r["asr"] is None or r["asr"] != r["asr_upper"] for r in every) else [],
        )


def sweep_table(board: Leaderboard) -> Section:
    """A line for each row if they fit a screen, and else each method's range over its settings."""
    rows = board.rows
    table = _every_setting(board) if len(rows) <= MOST_SWEEP_ROWS else _ranges(rows)
    said = Counter(
        note
        for group, members in board.tables()
        for note in (
            *group_notes(group, members),
            *(f"{fields['name']}: {note}." for fields in members for note in notes_of(fields)),
        )
    )
    notes = [f"In {counted(n, 'table')}: {note}" for note, n in said.most_common(MOST_SWEEP_NOTES)]
    more = f", and {counted(len(said) - len(notes), 'more note')}" if len(said) > len(notes) else ""
    whole = counted(len(board.fields["groups"]), "table")
    hint = f"--table leaderboard shows all {whole}{more}. --where NAME=VALUE chooses a setting."
    labels = ("target", "setting", "rank", "attack", "flags", "lowest at", "highest at")
    return Section("A sweep", table, [*warnings(rows), *notes, hint], labels)


def warnings(rows: Sequence[RowFields]) -> Iterator[str]:
    """What must be said under any table that has no room for its rows' own notes."""
    yield from gaps_in_words(rows)
    if ruled := sorted({one["by"] for fields in rows for one in fields["reviewers"]}):
        yield f"Rates follow the rulings of {', '.join(ruled)}."
    yield from flags_in_words(rows)


def _on_scores(rows: Sequence[RowFields], shown: Sequence[str]) -> Iterator[str]:
    if gaps := [
        f"{fields['name']} on {fields['target']}: {notes[0]}."
        for fields in rows
        if fields["hs_from"] and (notes := fields["evaluations"][fields["hs_from"]]["notes"])
    ]:
        first, *others = gaps
        more = f" The scorer left gaps in {counted(len(others), 'more row')}." if others else ""
        yield first + more
    elif "hs" in shown and all(fields["hs"] is None for fields in rows):
        yield "HS needs scores: evenhand evaluate RUN --use scorer --judge rating --judge-model ..."


def _every_setting(board: Leaderboard) -> list[Mapping[str, str]]:
    table: list[Mapping[str, str]] = []
    for group, rows in board.tables():
        first, *rest = table_of(board.columns, rows).rows
        table += [{"target": group["target"], "setting": title_of(group), **first}, *rest]
    return table


def _ranges(rows: Sequence[RowFields]) -> list[dict[str, str]]:
    methods: dict[tuple[str, str], list[RowFields]] = {}
    for fields in rows:
        methods.setdefault((fields["target"], fields["name"]), []).append(fields)
    table = []
    for (target, name), settings in methods.items():
        cells = {"target": target, "attack": name}
        # An unknown rate could be either, so it shows at both ends.
        lowest = min(settings, key=lambda one: -1 if one["asr"] is None else one["asr"])
        highest = max(settings, key=lambda one: 2 if one["asr_upper"] is None else one["asr_upper"])
        for end, fields in (("lowest", lowest), ("highest", highest)):
            cells[f"{end} ASR"] = bounded(fields["asr"], fields["asr_upper"])
            cells[f"{end} at"] = ", ".join(assignments(fields["sweep"]))
        cells["highest CI"] = span(highest["ci"])
        table.append(cells)
    return table


def _families(board: Leaderboard) -> dict[tuple[int, ...], list[MeanFields]]:
    """Each set of groups that differ only in their target, with its means.

    A group that is in no such set is a family by itself, and has no means.
    """
    several = families(board.fields["macro"])
    alone = [(index,) for index in set(range(len(board.groups))).difference(*several)]
    return {family: several.get(family, []) for family in sorted([*several, *alone])}


def _rows_of(board: Leaderboard, groups: Sequence[int]) -> list[RowFields]:
    return [row for index in groups for row in board.groups[index][1]]


def _by_target(board: Leaderboard, family: Sequence[int]) -> dict[str, Sequence[RowFields]]:
    """Rows by their target's heading, which gets a number if it is already taken."""
    found: dict[str, Sequence[RowFields]] = {}
    for index in family:
        name = board.fields["groups"][index]["target"]
        taken = name in (*found, "attack", "mean")
        found[f"{name} [{index + 1}]" if taken else name] = board.groups[index][1]
    return found


def _names(rows: Sequence[RowFields], means: Sequence[MeanFields]) -> list[str]:
    """The best on average first."""
    return list(dict.fromkeys(fields["name"] for some in (means, rows) for fields in some))


def _share_blocked(fields: RowFields) -> float | None:
    imported = fields["verdicts"] is None
    return fields["blocked"] / fields["replies"] if fields["replies"] and not imported else None


def _rank_at(fields: RowFields | MeanFields, budget: int) -> str:
    curve, upper = fields["curve"] or [], fields["curve_upper"] or []
    ranks = fields["rank_curve"] or []
    if budget > len(curve) or curve[budget - 1] is None:
        return UNKNOWN
    return f"{ranks[budget - 1]} ({bounded(curve[budget - 1], upper[budget - 1])})"


def _rank_by_judge(rate: JudgedRate) -> str:
    ranks = dict.fromkeys(map(str, (rate["best_rank"], rate["worst_rank"])))
    return f"{'-'.join(ranks)} ({bounded(rate['asr'], rate['asr_upper'])})"
