"""The columns of behaviors that have a task, in whose material the attack's text is hidden."""

from statistics import fmean

from evenhand import Column, stats
from evenhand.layout import percent
from evenhand.results import Row


def _task_done(row: Row, _: object) -> float | None:
    """A mean over episodes. One over attempts would favor those that held, which have more."""
    if not row.costs.count("task_checked"):
        return None
    events = (outcome.spent.events for _, outcome in row.outcomes())
    return fmean(one["task_done"] / one["task_checked"] for one in events if one["task_checked"])


def _unread(row: Row, _: object) -> float | None:
    counts = row.costs.to_json(has_verdicts=True)["indirect"]
    return counts["unread"] / counts["attempts"] if counts else None


TASK_DONE = Column("task_done", _task_done, percent, mean=stats.macro_average, place=60)
UNREAD = Column("unread", _unread, percent, mean=stats.macro_average, place=61)
