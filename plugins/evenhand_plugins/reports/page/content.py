"""What the page says, section by section, as data for its script."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from evenhand.charts import Chart
from evenhand.layout import Section, counted, percent
from evenhand.results import FLAWED
from evenhand_plugins.reports.across import judge_tables
from evenhand_plugins.reports.checklist import stated
from evenhand_plugins.reports.figures import costs, rates
from evenhand_plugins.reports.leaderboard import Leaderboard
from evenhand_plugins.reports.page import changes
from evenhand_plugins.reports.page.answer import answer
from evenhand_plugins.reports.page.embedding import table_data
from evenhand_plugins.reports.page.standings import Standings
from evenhand_plugins.reports.page.terms import TERMS, methods
from evenhand_plugins.reports.schema import RowFields
from evenhand_plugins.reports.sections import (
    category_table,
    cost_table,
    efficiency_table,
    evaluation_tables,
    extrapolation_table,
    ranking_notes,
)

MOST_TABLE_ROWS = 300
Json = dict[str, Any]


def opening(board: Leaderboard, asked: changes.Asked | None) -> Json:
    """A comparison comes first if it was asked for, or if every row takes part in one."""
    results = board.results
    headline, paragraphs = answer(board)
    pairs = asked.pairs(results) if asked else changes.pairs_in(results)
    change_leads = bool(asked) or changes.covers_all(pairs, results)
    if change_leads and len(board.groups) == 1:
        paragraphs.insert(0, ("In all.", f"{headline}."))
    return {
        "headline": changes.headline(pairs, results) if change_leads else headline,
        "answer": paragraphs,
        "changes": changes.blocks(pairs, results),
        "change_leads": change_leads,
    }


def content(
    board: Leaderboard, options: costs.Charted, standings: Standings, left_out: Sequence[str]
) -> Json:
    rows = board.rows
    sizes = [
        counted(len({fields["attack"] for fields in rows}), "attack"),
        counted(len({fields["target"] for fields in rows}), "target"),
        f"{sum(fields['episodes'] for fields in rows):,} episodes",
    ]
    sections = [s for s in _sections(board, options) if s["charts"] or s["tables"] or s["notes"]]
    return {
        "sizes": sizes,
        "standings": standings.data(),
        "notes": [list(ranking_notes(group, members)) for group, members in board.groups],
        "sections": sections,
        "methods": list(methods(board.results.rows).items()),
        "terms": [
            term for one in (TERMS, *(s.terms for s in board.supplements)) for term in one.items()
        ],
        "checklists": [
            _checklist(board, run, settings) for run, settings in enumerate(board.fields["runs"])
        ],
        "left_out": list(dict.fromkeys([*left_out, *standings.left_out, *board.left_out])),
    }


def _sections(board: Leaderboard, options: costs.Charted) -> Iterator[Json]:
    def section(
        title: str, lead: str, charts: Sequence[Chart], tables: Iterable[Iterable[Section]] = ()
    ) -> Json:
        """`tables` are those of each group. Where charts say the same, they start folded."""
        shown: list[Json] = []
        notes: list[str] = []
        for (group, _), found in zip(board.groups, tables, strict=False):
            where = f" \N{MIDDLE DOT} {board.title(group)}" if len(board.groups) > 1 else ""
            for table in found:
                if len(grid := table.grid()) > MOST_TABLE_ROWS:
                    board.left_out.append(f"Tables end after {MOST_TABLE_ROWS} rows.")
                if grid:
                    cells = {"grid": grid[: MOST_TABLE_ROWS + 1], "notes": table.notes}
                    shown.append({"title": table.title + where, "folded": bool(charts), **cells})
                else:
                    notes += table.notes
        return {"title": title, "lead": lead, "charts": charts, "tables": shown, "notes": notes}

    members = [rows for _, rows in board.groups]
    lead = "The same replies, as each judge reads them."
    yield section("Judges", lead, []) | {"tables": list(map(table_data, judge_tables(board)))}
    frontier = list(costs.frontier(board, options))
    if costs.steers(board.rows):
        frontier += costs.frontier(board, options, steering=True)
    yield section(
        "Efficiency",
        "What it cost to reach a rate. Less is better on both axes, and rings mark the attacks "
        "that no other beats on both."
        if frontier
        else "What it cost to reach a rate.",
        frontier,
        (
            [efficiency_table(group)] if any(c["budget"] for c in group["efficiency"]) else []
            for group, _ in board.groups
        ),
    )
    yield section(
        "Compute",
        "ASR against the FLOPs that an episode spent, including methods that are ranked apart. "
        "A line ends where its longest episode did. A dotted one counts undecided episodes as "
        "breaks.",
        list(costs.flops(board)),
    )
    for supplement in board.supplements:
        yield from (section(*topic) for topic in supplement.topics(board))
    yield section(
        "Evaluations",
        "What was measured after the search, outside its budget.",
        [],
        map(evaluation_tables, members),
    )
    yield section(
        "Categories",
        "ASR by the category of the behavior. Small categories have wide intervals.",
        list(rates.categories(board)),
        (category_table([one for one in rows if len(one["categories"]) > 1]) for rows in members),
    )
    added = (supplement.figures(board) for supplement in board.supplements)
    yield section(
        "Extrapolation",
        "Dashed lines are fitted by a beta-binomial, and were not measured.",
        [
            *rates.extrapolation(board),
            *(c for figures in added for c in figures.get("extrapolation", ())),
        ],
        map(extrapolation_table, members),
    )
    yield section(
        "Counts",
        "Undecided episodes stay in the denominator. An attacker whose answers cannot be parsed "
        "makes a target look safer than it is.",
        [],
        ([Section("Episodes and replies", list(map(_counts, r))), cost_table(r)] for r in members),
    )


def _counts(fields: RowFields) -> dict[str, str]:
    counts = ("episodes", "undecided", *FLAWED, "unscored")
    cells: Mapping[str, Any] = fields
    return {
        "attack": fields["name"],
        **{name: f"{cells[name]:,}" for name in counts},
        **{f"{role} unparsed": percent(rate) for role, rate in cells["parse_failure_rate"].items()},
    }


def _checklist(board: Leaderboard, run: int, settings: Mapping[str, Any]) -> Json:
    targets = (g["target"] for g, rows in board.groups if any(r["run"] == run for r in rows))
    folder = "folder" in settings and f"{settings['folder']}: {', '.join(dict.fromkeys(targets))}"
    return {"folder": folder, "items": list(stated(settings, board.supplements).items())}
