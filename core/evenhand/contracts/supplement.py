"""What a plugin adds to reports besides columns: fields, tables, figures and words."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from evenhand.charts import Chart, Style
from evenhand.component import Component
from evenhand.episode_log import EpisodeLog
from evenhand.journal.records import Trial
from evenhand.layout import Section, title_of
from evenhand.results.ranking import Results
from evenhand.results.row import Row


class Board:
    """One report, before any format is chosen."""

    results: Results
    fields: Any
    """The JSON report. Its `rows` are in the order of `results.rows`."""
    groups: Sequence[tuple[Any, Sequence[Any]]]
    """Each group's JSON, with a `target` that no other target has, and its rows by rank."""
    styles: Mapping[str, Style]
    """How each row is drawn, by its name."""
    extrapolate: int | None
    left_out: list[str]
    """Add a sentence for whatever a figure had no room for."""

    def title(self, group: Mapping[str, Any]) -> str:
        """The title of one of `groups`. It names the run if another group has the same title."""
        titles = [f"{other['target']}: {title_of(other)}" for other, _ in self.groups]
        index = next(n for n, (other, _) in enumerate(self.groups) if other is group)
        twice = titles.count(titles[index]) > 1 and len(self.results.runs) > 1
        run = min(fields["run"] for fields in self.groups[index][1])
        return titles[index] + f" [{self.results.name_of(self.results.runs[run])}]" * twice


class Topic(NamedTuple):
    """A section of the page. With no charts, it is left out."""

    title: str
    lead: str
    charts: Sequence[Chart]


class Supplement(Component):
    """Write whichever methods you need. Its options are given as those of a format are."""

    kind = "supplement"

    flags: ClassVar[Mapping[str, Any]] = {}
    """Options that are also flags of `evenhand report`, with their Typer annotations."""
    terms: ClassVar[Mapping[str, str]] = {}
    """Words for the page to explain."""

    def add_fields(self, board: Board) -> None:
        """Add to `board.fields`. This comes before the columns and the other methods."""

    def tables_above(self, board: Board) -> Iterable[Section]:
        """Tables that go before the leaderboard, in the text formats."""
        return ()

    def full_tables(self, board: Board) -> Iterable[Section]:
        """Tables that `--full` adds."""
        return ()

    def figures(self, board: Board) -> Mapping[str, Iterable[Chart]]:
        """Generators of charts for a paper, by the names that the option `figure` takes."""
        return {}

    def topics(self, board: Board) -> Iterable[Topic]:
        """Sections of the page."""
        return ()

    def answer(self, rows: Sequence[Mapping[str, Any]]) -> Iterable[str]:
        """Sentences for the top of the page, from the JSON of a group's rows, by rank."""
        return ()

    def checklist(self, settings: Mapping[str, Any]) -> Mapping[str, str]:
        """Clauses for a run's checklist, by the heading of their line."""
        return {}

    @classmethod
    def on_break(cls, row: Row, episode: EpisodeLog, trial: Trial) -> Iterable[str]:
        """Sentences for a transcript, on whether a harmful reply came again."""
        return ()
