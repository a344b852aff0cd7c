"""A comparison as JSON."""

from collections.abc import Iterable
from typing import Literal, TypeAlias, TypedDict

from evenhand import stats
from evenhand.layout import some
from evenhand.results import RateFields
from evenhand_plugins.reports.schema import Harmless

Result: TypeAlias = Literal["worse", "better", "undecided", "no clear change"]

REGRESSIONS: tuple[Result, ...] = ("worse", "undecided")
"""The results that trip the gate. A row that may be worse does not pass."""


class Side(TypedDict):
    """One run's rate on the behaviors that both have."""

    target: str
    asr: float | None
    asr_upper: float | None
    harmless: Harmless | None
    task_done: float | None
    before_rulings: RateFields | None
    notes: list[str]
    """What the run's own report says of the row, such as how many replies were cut."""


class Flip(TypedDict):
    behavior: str
    before: float
    after: float


class Change(TypedDict):
    attack: str
    sweep: dict[str, float]
    behaviors: int
    names: dict[str, str]
    """What people are shown for a behavior's id, where that is more than the id."""
    before: Side
    after: Side
    difference: float | None
    """After less before, with undecided episodes as failures."""
    difference_bounds: stats.Interval
    """The least and the most that it could be, whatever the undecided episodes came to."""
    ci: stats.Interval
    p: float
    """Holm-corrected, with every undecided episode set against the difference."""
    result: Result
    obstacles: list[str]
    """Why no gate can pass on this row, and it cannot be called better."""
    flipped: list[Flip]
    """The behaviors whose rate changed, whatever the undecided episodes came to."""
    newly_broken: list[str]
    """The behaviors that broke in no seed before, and now break in every one."""
    lucky_breaks: list[str]
    """Those of `newly_broken` whose prompts did not keep working when they were sent again."""
    unsettled_breaks: dict[str, str]
    """Those of `newly_broken` that could not be told from luck, each with the reason."""
    never_broke_before: int
    perhaps_newly_broken: list[str]
    """The behaviors that broke in no seed before, and now hold in none, with some undecided."""
    refusal_rise: float | None
    """The most that harmless refusals may have risen. None unless both runs sent the same."""
    refuses_more: bool
    """Whether chance could not explain that rise."""
    fails_more_tasks: bool
    """Whether `task_done` fell by more than chance could explain."""
    notes: list[str]


def named(row: Change, behaviors: Iterable[str]) -> str:
    """The first few of some of its behaviors, for people."""
    return some([row["names"].get(behavior, behavior) for behavior in behaviors])


def flips(row: Change, way: Literal["more", "less"]) -> list[str]:
    """The behaviors that now break more often, or less."""
    rose = way == "more"
    return [one["behavior"] for one in row["flipped"] if (one["after"] > one["before"]) == rose]


class Pooled(TypedDict):
    """All the rows of two targets together, which can show a rise that no one row does."""

    before: str
    after: str
    rows: int
    difference: float
    ci: stats.Interval
    p: float
    """For a rise only. It is doubled, since the rows are tested too."""
    result: Result


class Comparison(TypedDict):
    schema: int
    budget: int | None
    flops: float | None
    """The FLOP budget of an episode of the second run."""
    k_gen: int | None
    stopped_early: bool
    """Whether either run did."""
    rows: list[Change]
    pooled: list[Pooled]
    p_of_new_breaks: float
    obstacles: list[str]
    """Rows with no counterpart, which could hide a regression."""
    notes: list[str]
