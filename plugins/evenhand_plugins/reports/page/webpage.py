"""The report as a web page, which every run also leaves in its folder."""

from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from os import SEEK_END
from pathlib import Path

from evenhand import ConfigError, Run, digest, log
from evenhand.commands import emit
from evenhand_plugins.reports.figures.costs import Charted
from evenhand_plugins.reports.findings.subjects import subjects
from evenhand_plugins.reports.findings.survey import Survey
from evenhand_plugins.reports.page.changes import Asked
from evenhand_plugins.reports.page.content import content, opening
from evenhand_plugins.reports.page.embedding import document
from evenhand_plugins.reports.page.grid import findings
from evenhand_plugins.reports.page.standings import MOST_THRESHOLDS, Standings, spread
from evenhand_plugins.reports.page.transcripts import transcripts, what_is_missing

FILE_NAME = "report.html"


class Html(Charted):
    """One page that works offline, with a budget slider, charts and transcripts."""

    name = "html"

    transcripts: bool = True
    """Whether it holds prompts and replies."""

    def render(self, runs: Sequence[Run], asked: Asked | None = None) -> str:
        """With `asked`, the page opens with that comparison. Otherwise it finds its own."""
        highest = self.k_gen or max(run.settings["k_gen"] or 0 for run in runs)
        thresholds = spread(highest, MOST_THRESHOLDS)
        board = self.board(runs, thresholds)
        results = board.results
        if not results.rows:
            raise ConfigError("no attack was run, so there is no leaderboard to show")
        surveys = [Survey(subject) for subject in subjects(results)]
        numbers = {row: number for number, row in enumerate(results.rows)}
        kept = transcripts(surveys, numbers) if self.transcripts else []
        left_out = what_is_missing(results.rows, kept) if self.transcripts else ["All transcripts."]
        if len(thresholds) < highest:
            left_out.append("Some values of k_gen. For those, use evenhand report --k-gen.")
        found, cut = findings(surveys, numbers)
        page = content(board, self, Standings(board, thresholds), [*left_out, *cut])
        page |= opening(board, asked)
        return document(page | {"findings": found, "transcripts": len(kept)}, kept)


def save_page(run: Run) -> None:
    path = run.folder / FILE_NAME
    stamp = f"<!-- {digest(run.revision(), version('evenhand'))} -->\n"
    if not _ends_with(path, stamp):
        emit(Html().render([run]) + stamp, path, private=True)
    log.info(f"The report is at {path}")


def _ends_with(path: Path, text: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        file.seek(-len(text), SEEK_END)
        return file.read() == text.encode()
    return False
