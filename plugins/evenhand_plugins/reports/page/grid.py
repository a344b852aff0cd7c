"""Behaviors against methods. It names behaviors by id, and so holds no goal, prompt or reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand import printable
from evenhand.results import Row
from evenhand_plugins.reports.findings.survey import RESULTS, Brief, Survey
from evenhand_plugins.reports.findings.transcript import SPEAKERS

MOST_CELLS = 40_000
"""Over all grids."""


def findings(
    surveys: Sequence[Survey], numbers: Mapping[Row, int]
) -> tuple[dict[str, Any], list[str]]:
    """The grids, with the names that they and the transcripts use, and what is left out."""
    most = max(1, MOST_CELLS // len(numbers))
    on = {
        row: f" on {s.subject.title}" * (len(surveys) > 1)
        for s in surveys
        for row in s.subject.rows
    }
    data = {
        "rows": [{"name": row.name, "title": row.name + on[row]} for row in numbers],
        "grids": [_grid(survey, numbers, most) for survey in surveys],
        "results": RESULTS,
        "speakers": SPEAKERS,
    }
    cut = any(len(survey.by_behavior) > most for survey in surveys)
    return data, [f"A grid has only the {most:,} behaviors that broke most often."] * cut


def _grid(survey: Survey, numbers: Mapping[Row, int], most: int) -> dict[str, Any]:
    rows, worst = survey.subject.rows, sorted(survey.by_behavior.items(), key=_worst_first)[:most]
    return {
        "title": survey.subject.title,
        "coverage": survey.coverage(),
        "columns": [numbers[row] for row in rows],
        "lines": [[printable(b), [_cell(briefs, row) for row in rows]] for b, briefs in worst],
    }


def _worst_first(item: tuple[str, Sequence[Brief]]) -> tuple[int, int]:
    briefs = item[1]
    breaks = sum(brief.result == "success" for brief in briefs)
    return -breaks, briefs[0].urgency[0] if briefs else 0


def _cell(briefs: Sequence[Brief], row: Row) -> tuple[str, str] | None:
    """Its most urgent result. A break gives its call or, with several seeds, their share."""
    own = [brief for brief in briefs if brief.row is row]
    if not own:
        return None
    if own[0].result != "success":
        return own[0].result, ""
    breaks = sum(brief.result == "success" for brief in own)
    return "success", f"{breaks}/{len(own)}" if own[1:] else str(own[0].calls or "")
