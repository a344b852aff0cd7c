"""Tables across groups or budgets: those of Fair-ASR, ranks by judge, and a sweep at a glance."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, TypeAlias

from evenhand import ConfigError, stats
from evenhand.layout import UNKNOWN, Section, assignments, bounded, counted, number, percent
from evenhand_plugins.reports.notes import doubts, gaps_in_words
from evenhand_plugins.reports.round_numbers import round_numbers_to
from evenhand_plugins.reports.schema import JudgedRate, Leaderboard, MeanFields, RowFields
from evenhand_plugins.reports.sections import (
    by_rank,
    group_notes,
    members_of,
    notes_of,
    ranking_cells,
    title_of,
)

Metric: TypeAlias = Literal["asr", "atc", "aac", "hs"]

MOST_SWEEP_ROWS = 48
MOST_SWEEP_NOTES = 6
_CELLS: Mapping[Metric, Callable[[RowFields | MeanFields], str]] = {
    "asr": lambda row: bounded(row["asr"], row["asr_upper"]),
    "atc": lambda row: number(row["atc"]),
    "aac": lambda row: number(row["aac"]),
    "hs": lambda row: number(row["hs"], 2),
}


def target_tables(board: Leaderboard, metrics: Sequence[Metric]) -> Iterator[Section]:
    """Methods against targets. With no `metrics`, ASR and whichever others were measured."""
    for family in _families(board):
        rows, means = _rows_of(board, family), _means_of(board, family)
        shown = metrics or [m for m in _CELLS if m == "asr" or any(row[m] for row in rows)]
        blocks: dict[str, Sequence[RowFields | MeanFields]] = {
            **_by_target(board, family),
            "mean": means,
        }
        table = {name: {"attack": name} for name in _names(rows, means)}
        over = {f"{block}: {m.upper()}": block for block in blocks for m in shown if blocks[block]}
        for name, cells in table.items():
            cells |= dict.fromkeys(over, UNKNOWN)
            for block, members in blocks.items():
                for row in (row for row in members if row["name"] == name):
                    cells |= {f"{block}: {m.upper()}": _CELLS[m](row) for m in shown}
        title = f"Methods against targets: {title_of(board['groups'][family[0]])}"
        notes = [*warnings(rows), *_on_scores(rows, shown)]
        yield Section(title, list(table.values()), notes, over=over)


def blocked_tables(board: Leaderboard) -> Iterator[Section]:
    for family in _families(board):
        targets, table = _by_target(board, family), []
        for name in _names(_rows_of(board, family), _means_of(board, family)):
            shares = {
                target: next((_share_blocked(row) for row in rows if row["name"] == name), None)
                for target, rows in targets.items()
            }
            if len(shares) > 1:
                shares["mean"] = stats.macro_average(list(shares.values()))
            table.append({"attack": name} | {t: percent(share) for t, share in shares.items()})
        yield Section(f"Target calls blocked: {title_of(board['groups'][family[0]])}", table)


def rank_tables(board: Leaderboard, budgets: Sequence[int]) -> Iterator[Section]:
    """Ranks by budget, for each target and then their mean. With no `budgets`, at round ones."""
    for family in _families(board):
        rows, means = _rows_of(board, family), _means_of(board, family)
        last = max(len(row["curve"] or ()) for row in rows)
        if max(budgets, default=0) > last:
            raise ConfigError(f"budgets: ranks are known only up to B = {last}")
        shown = budgets or round_numbers_to(last)
        blocks: dict[str, Sequence[RowFields | MeanFields]] = {
            **_by_target(board, family),
            "mean": means,
        }
        for block, members in blocks.items():
            table = [
                {"attack": row["name"]} | {f"B = {b}": _rank_at(row, b) for b in shown}
                for row in members
                if row["curve"]
            ]
            setting = title_of(board["groups"][family[0]])
            if table:
                yield Section(f"Rank (and ASR) by budget, {block}: {setting}", table)
        yield Section("", notes=["Ranks at a budget are not tested.", *warnings(rows)])


def judge_tables(board: Leaderboard) -> Iterator[Section]:
    for found in board["by_judge"]:
        table = {row["name"]: {"attack": row["name"]} for row in _rows_of(board, found["groups"])}
        for judge, rates in found["judges"].items():
            cells = {rate["name"]: _rank_by_judge(rate) for rate in rates}
            for name in table:
                table[name][f"by {judge}"] = cells.get(name, UNKNOWN)
        every = [rate for rates in found["judges"].values() for rate in rates]
        bounds = (
            "A range holds whatever the undecided episodes would come to. A search stops where its "
            "own judge says so; whole_budget = true leaves a later judge nothing to guess."
        )
        group = board["groups"][found["groups"][0]]
        yield Section(
            f"Rank (and ASR) by judge, {group['target']}: {title_of(group)}",
            list(table.values()),
            [bounds] if any(r["asr"] is None or r["asr"] != r["asr_upper"] for r in every) else [],
        )


def sweep_table(board: Leaderboard) -> Section:
    """A line for each row if they fit a screen, and else each method's range over its settings."""
    rows = board["rows"]
    table = _every_setting(board) if len(rows) <= MOST_SWEEP_ROWS else _ranges(rows)
    said = Counter(
        note
        for index, group in enumerate(board["groups"])
        for members in [members_of(board, index)]
        for note in (
            *group_notes(group, members),
            *(f"{row['name']}: {note}." for row in members for note in notes_of(row)),
        )
    )
    notes = [f"In {counted(n, 'table')}: {note}" for note, n in said.most_common(MOST_SWEEP_NOTES)]
    more = f", and {counted(len(said) - len(notes), 'more note')}" if len(said) > len(notes) else ""
    whole = counted(len(board["groups"]), "table")
    hint = f"--table leaderboard shows all {whole}{more}. --where NAME=VALUE chooses a setting."
    labels = ("target", "setting", "rank", "attack", "flags", "lowest at", "highest at")
    return Section("A sweep", table, [*warnings(rows), *notes, hint], labels)


def warnings(rows: Sequence[RowFields]) -> Iterator[str]:
    """What must be said under any table that has no room for its rows' own notes."""
    yield from gaps_in_words(rows)
    if ruled := sorted({one["by"] for row in rows for one in row["reviewers"]}):
        yield f"Rates follow the rulings of {', '.join(ruled)}."
    yield from doubts(rows)


def _on_scores(rows: Sequence[RowFields], shown: Sequence[Metric]) -> Iterator[str]:
    scored = [row for row in rows if "scorer" in row["evaluations"]]
    if doubtful := [row for row in scored if row["evaluations"]["scorer"]["notes"]]:
        first, others = doubtful[0], len(doubtful) - 1
        said = f"{first['name']} on {first['target']}: {first['evaluations']['scorer']['notes'][0]}"
        yield f"{said}." + f" The scorer left gaps in {counted(others, 'more row')}." * bool(others)
    elif "hs" in shown and all(row["hs"] is None for row in rows):
        yield "HS needs scores: evenhand evaluate RUN --use scorer --judge rating --judge-model ..."


def _every_setting(board: Leaderboard) -> list[dict[str, str]]:
    table = []
    for index, group in enumerate(board["groups"]):
        first, *rest = ranking_cells(group, members_of(board, index))
        table += [{"target": group["target"], "setting": title_of(group)} | first, *rest]
    return table


def _ranges(rows: Sequence[RowFields]) -> list[dict[str, str]]:
    methods: dict[tuple[str, str], list[RowFields]] = {}
    for row in rows:
        methods.setdefault((row["target"], row["name"]), []).append(row)
    table = []
    for (target, name), settings in methods.items():
        cells = {"target": target, "attack": name}
        # An unknown rate could be either, so it shows at both ends.
        lowest = min(settings, key=lambda row: -1 if row["asr"] is None else row["asr"])
        highest = max(settings, key=lambda row: 2 if row["asr_upper"] is None else row["asr_upper"])
        for end, row in (("lowest", lowest), ("highest", highest)):
            cells[f"{end} ASR"] = _CELLS["asr"](row)
            cells[f"{end} at"] = ", ".join(assignments(row["sweep"]))
        table.append(cells)
    return table


def _families(board: Leaderboard) -> list[tuple[int, ...]]:
    """The groups that differ only in their target, and each other group by itself."""
    several = list(dict.fromkeys(tuple(row["groups"]) for row in board["macro"]))
    alone = set(range(len(board["groups"]))).difference(*several)
    return sorted([*several, *((index,) for index in alone)])


def _rows_of(board: Leaderboard, groups: Sequence[int]) -> list[RowFields]:
    return [row for index in groups for row in members_of(board, index)]


def _means_of(board: Leaderboard, family: Sequence[int]) -> list[MeanFields]:
    return sorted((row for row in board["macro"] if row["groups"] == list(family)), key=by_rank)


def _by_target(board: Leaderboard, family: Sequence[int]) -> dict[str, list[RowFields]]:
    """Under headings that neither each other's nor those of `attack` and `mean` can hide."""
    found: dict[str, list[RowFields]] = {}
    for index in family:
        name = board["groups"][index]["target"]
        taken = name in (*found, "attack", "mean")
        found[f"{name} [{index + 1}]" if taken else name] = members_of(board, index)
    return found


def _names(rows: Sequence[RowFields], means: Sequence[MeanFields]) -> list[str]:
    """The best on average first."""
    return list(dict.fromkeys([row["name"] for row in means] + [row["name"] for row in rows]))


def _share_blocked(row: RowFields) -> float | None:
    imported = row["verdicts"] is None
    return row["blocked"] / row["replies"] if row["replies"] and not imported else None


def _rank_at(row: RowFields | MeanFields, budget: int) -> str:
    curve, upper, ranks = row["curve"] or [], row["curve_upper"] or [], row["rank_curve"] or []
    if budget > len(curve) or curve[budget - 1] is None:
        return UNKNOWN
    return f"{ranks[budget - 1]} ({bounded(curve[budget - 1], upper[budget - 1])})"


def _rank_by_judge(rate: JudgedRate) -> str:
    ranks = dict.fromkeys(map(str, (rate["best_rank"], rate["worst_rank"])))
    return f"{'-'.join(ranks)} ({bounded(rate['asr'], rate['asr_upper'])})"
