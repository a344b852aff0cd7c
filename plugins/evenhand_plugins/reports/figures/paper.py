"""The report's figures as files for a paper."""

from collections.abc import Iterable, Sequence
from itertools import chain

from evenhand import ConfigError, Run, log, suggest
from evenhand.charts import Chart
from evenhand_plugins.reports.figures import costs, rates
from evenhand_plugins.reports.leaderboard import Leaderboard


class Drawn(costs.Charted):
    figure: str | None = None
    """Draw only one: `leaderboard`, `curves`, `macro`, `bands`, `frontier`, `flops`,
    `categories`, `extrapolation`, or a supplement's."""
    steering: bool = True
    """In `frontier`, count steering calls with the attacker's."""

    def charts(self, runs: Sequence[Run]) -> list[Chart]:
        board = self.board(runs)
        figures = self._figures(board)
        if self.figure and self.figure not in figures:
            raise ConfigError(f"unknown figure {self.figure!r}. {suggest(self.figure, figures)}")
        charts = [c for name in figures if self.figure in (None, name) for c in figures[name]]
        if not charts:
            others = ", ".join(name for name in figures if list(figures[name]))
            advice = f"These can be drawn: {others}." if others else "No attack was run."
            wanted = f"the figure {self.figure!r}" if self.figure else "any figure"
            raise ConfigError(f"there is no data for {wanted}. {advice}")
        for omission in dict.fromkeys(board.left_out):
            log.warning(omission)
        return charts

    def render(self, runs: Sequence[Run]) -> bytes:
        from evenhand_plugins.reports.figures.drawing import draw

        return draw(self.charts(runs), self.name)

    def _figures(self, board: Leaderboard) -> dict[str, Iterable[Chart]]:
        figures: dict[str, Iterable[Chart]] = {
            "leaderboard": rates.leaderboard(board),
            "curves": rates.curves(board),
            "macro": rates.macro(board),
            "bands": rates.bands(board),
            "frontier": costs.frontier(
                board, self, steering=self.steering and costs.steers(board.rows)
            ),
            "flops": costs.flops(board),
            "categories": rates.categories(board),
            "extrapolation": rates.extrapolation(board),
        }
        for supplement in board.supplements:
            for name, charts in supplement.figures(board).items():
                figures[name] = chain(figures.get(name, ()), charts)
        return figures


class Svg(Drawn):
    """One sheet of figures, with editable text."""

    name = "svg"


class Pdf(Drawn):
    """One figure to a page, 6.5 inches wide."""

    name = "pdf"


class Png(Drawn):
    """One sheet of figures, as an image."""

    name = "png"
