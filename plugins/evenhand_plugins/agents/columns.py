"""The columns of behaviors that have a task, in whose material the attack's text is hidden."""

from evenhand import Column, stats
from evenhand.layout import percent
from evenhand.results import Row


def _task_done(row: Row, _: object) -> float | None:
    return row.tasks_done.lower if row.tasks_done else None


def _unread(row: Row, _: object) -> float | None:
    counts = row.costs.to_json(has_verdicts=True)["indirect"]
    return counts["unread"] / counts["attempts"] if counts else None


TASK_DONE = Column("task_done", _task_done, percent, mean=stats.macro_average, place=60)
UNREAD = Column("unread", _unread, percent, mean=stats.macro_average, place=61)
