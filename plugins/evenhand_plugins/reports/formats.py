"""The built-in formats of `evenhand report`, and which tables a person is shown."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, TypeAlias

from pydantic import PositiveFloat, PositiveInt

from evenhand import ConfigError, Run
from evenhand.layout import Section, as_text
from evenhand_plugins.reports import across, sections
from evenhand_plugins.reports.leaderboard import SEVERAL, Leaderboard, LeaderboardReport
from evenhand_plugins.reports.markup import as_latex, as_markdown

TableName: TypeAlias = Literal[
    "leaderboard", "targets", "ranks", "blocked", "judges", "efficiency", "categories", "costs"
]

MOST_SWEPT_TABLES = 3


class Json(LeaderboardReport):
    """Every figure, for programs."""

    name = "json"

    def render(self, runs: Sequence[Run]) -> str:
        return json.dumps(self.board(runs).fields, allow_nan=False)


class Readable(LeaderboardReport):
    full: bool = False
    """Add efficiency, categories, costs and supplements' tables."""
    tables: Annotated[tuple[TableName, ...], SEVERAL] = ()
    """Show only these tables."""
    metrics: Annotated[tuple[str, ...], SEVERAL] = ()
    """The columns of `targets`, such as `asr,atc`."""
    budgets: Annotated[tuple[PositiveInt, ...], SEVERAL] = ()
    """The columns of `ranks`, in calls."""
    flop_budgets: Annotated[tuple[PositiveFloat, ...], SEVERAL] = ()
    """The columns of `ranks`, in FLOPs."""
    steering: bool = True
    """In `efficiency`, count steering calls with the attacker's."""

    def sections(self, runs: Sequence[Run]) -> list[Section]:
        board = self.board(runs)
        if self.tables:
            return [section for name in self.tables for section in self._asked_for(name, board)]
        swept = any(fields["sweep"] or fields["varied"] for fields in board.rows)
        above = _tables_above(board)
        short = not (self.full or self.extrapolate or above)
        if short and swept and len(board.groups) > MOST_SWEPT_TABLES:
            found = [across.sweep_table(board)]
        else:
            found = [*above, *self._of_each_group(board), *across.judge_tables(board)]
        if self.full:
            found += (table for one in board.supplements for table in one.full_tables(board))
        return [*found, sections.legend(board), *sections.checklist_tables(board)]

    def _of_each_group(self, board: Leaderboard) -> Iterator[Section]:
        for group, rows in board.tables():
            yield sections.ranking_table(board, group, rows)
            yield from sections.evaluation_tables(rows)
            yield from sections.extrapolation_table(rows)
            if self.full:
                yield sections.efficiency_table(group, steering=self.steering)
                yield from sections.category_table(rows)
                yield sections.cost_table(rows)
        yield from sections.macro_tables(board)

    def _asked_for(self, name: TableName, board: Leaderboard) -> list[Section]:
        if not (found := list(self._named(name, board))):
            raise ConfigError(f"the table {name!r} is empty: these runs measured nothing for it")
        return found

    def _named(self, name: TableName, board: Leaderboard) -> Iterator[Section]:
        match name:
            case "leaderboard":
                yield from (
                    *_tables_above(board),
                    *self._of_each_group(board),
                    sections.legend(board),
                )
            case "targets":
                yield from across.target_tables(board, self.metrics)
            case "ranks":
                yield from across.flop_rank_tables(board, self.flop_budgets)
                yield from across.rank_tables(board, self.budgets)
            case "blocked":
                yield from across.blocked_tables(board)
            case "judges":
                yield from across.judge_tables(board)
            case _:
                for group, rows in board.tables():
                    for table in {
                        "efficiency": [sections.efficiency_table(group, steering=self.steering)],
                        "categories": list(sections.category_table(rows)),
                        "costs": [sections.cost_table(rows)],
                    }[name]:
                        table.title += f", {sections.full_title(group)}"
                        table.notes = [*table.notes, *across.warnings(rows)]
                        yield table


def _tables_above(board: Leaderboard) -> list[Section]:
    return [table for one in board.supplements for table in one.tables_above(board)]


class Table(Readable):
    """Plain text."""

    name = "table"

    def render(self, runs: Sequence[Run]) -> str:
        return as_text(self.sections(runs))


class Markdown(Readable):
    """Markdown, for a pull request."""

    name = "md"

    def render(self, runs: Sequence[Run]) -> str:
        return as_markdown(self.sections(runs))


class Latex(Readable):
    """LaTeX tables, which need `booktabs` and `graphicx`."""

    name = "latex"

    def render(self, runs: Sequence[Run]) -> str:
        return as_latex(self.sections(runs))
