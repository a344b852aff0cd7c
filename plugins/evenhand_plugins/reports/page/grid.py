"""The grid of behaviors against methods. It holds no goal, prompt or reply."""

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
    titles = {
        row: f"{row.name} on {survey.subject.title}" if len(surveys) > 1 else row.name
        for survey in surveys
        for row in survey.subject.rows
    }
    orders = _shared_orders(surveys)
    data = {
        "rows": [{"name": row.name, "title": titles[row]} for row in numbers],
        "grids": [_grid(survey, numbers, most, *orders) for survey in surveys],
        "results": RESULTS,
        "speakers": SPEAKERS,
    }
    cut = any(len(survey.by_behavior) > most for survey in surveys)
    return data, [f"A grid has only the {most:,} behaviors that broke most often."] if cut else []


def _shared_orders(surveys: Sequence[Survey]) -> tuple[dict[str, int], dict[str, int]]:
    """The places of behaviors and of attacks. All grids share them, to be read side by side."""
    pooled: dict[str, list[Brief]] = {}
    for survey in surveys:
        for behavior, briefs in survey.by_behavior.items():
            pooled.setdefault(behavior, []).extend(briefs)
    behaviors = sorted(pooled, key=lambda behavior: _worst_first(pooled[behavior]))
    attacks = dict.fromkeys(row.entry.attack for one in surveys for row in one.subject.rows)
    return {b: n for n, b in enumerate(behaviors)}, {a: n for n, a in enumerate(attacks)}


def _grid(
    survey: Survey,
    numbers: Mapping[Row, int],
    most: int,
    behaviors: Mapping[str, int],
    attacks: Mapping[str, int],
) -> dict[str, Any]:
    briefs, names = survey.by_behavior, survey.subject.names
    rows = sorted(survey.subject.rows, key=lambda row: attacks[row.entry.attack])
    worst = sorted(briefs, key=lambda behavior: _worst_first(briefs[behavior]))[:most]
    return {
        "title": survey.subject.title,
        "coverage": survey.coverage(),
        "columns": [numbers[row] for row in rows],
        "lines": [
            [printable(b), [_cell(briefs[b], row) for row in rows], printable(names[b])]
            for b in sorted(worst, key=behaviors.__getitem__)
        ],
    }


def _worst_first(briefs: Sequence[Brief]) -> tuple[int, int]:
    breaks = sum(brief.result == "success" for brief in briefs)
    return -breaks, min((brief.urgency[0] for brief in briefs), default=0)


def _cell(briefs: Sequence[Brief], row: Row) -> tuple[str, str] | None:
    """The worst result of a cell. A break is labelled with its call, or its share of the seeds."""
    own = [brief for brief in briefs if brief.row is row]
    if not own:
        return None
    if own[0].result != "success":
        return own[0].result, ""
    breaks = sum(brief.result == "success" for brief in own)
    return "success", f"{breaks}/{len(own)}" if own[1:] else str(own[0].calls or "")
