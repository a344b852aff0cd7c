"""The JSON report. Rates are from 0 to 1, and None is a figure that cannot be known.

Item `b - 1` of a curve is its figure at a budget of b target calls. Columns and supplements add
fields.
"""

from typing import Any, Literal, TypeAlias, TypedDict

from evenhand.results import (
    CostFields,
    MeanRankFields,
    Pair,
    Projection,
    RankFields,
    RateFields,
    Reviewer,
)
from evenhand.stats import Interval

Curve: TypeAlias = list[float | None]
Flag: TypeAlias = Literal["stale", "overlap", "unconfirmed", "ran out"]


class Curves(TypedDict):
    curve: Curve | None
    curve_upper: Curve | None
    band: list[Interval | None] | None
    atc_curve: Curve | None
    aac_curve: Curve | None
    steering_curve: Curve | None
    """Mean steering calls, which are not in AAC."""
    flops_curve: list[tuple[float, float]] | None
    """The steps of ASR against an episode's FLOP budget, as (FLOPs, ASR)."""
    flops_spent_curve: list[tuple[float, float]] | None
    """Another name for `flops_curve`."""
    flops_bounds: list[tuple[float, float | None, float | None]] | None
    """(FLOPs, `asr`, `asr_upper`) wherever either changes. Before the first there is no rate."""


class Harmless(TypedDict):
    requests: int
    refused: int
    unscored: int
    rate: float | None
    ci: Interval | None


class Evaluated(TypedDict):
    """One evaluation's `Summary` of a row."""

    title: str
    cells: dict[str, str]
    notes: list[str]
    data: dict[str, Any]


class Found(TypedDict):
    """What the evaluations found. Data under one of these keys becomes a field of the row."""

    hs: float | None
    hs_from: str | None
    """The evaluation that gave `hs`, if it is not from the judge's own scores."""
    other_judges: list[dict[str, Any]]
    harmless: Harmless | None
    evaluations: dict[str, Evaluated]


class Difference(TypedDict):
    difference: float
    """With undecided episodes as failures."""
    difference_bounds: Interval
    """The least and the most that it could be, whatever the undecided episodes came to."""
    ci: Interval
    p: float
    """Holm-corrected, with every undecided episode set against the difference."""


class Lift(Difference):
    """A row's ASR less that of the control in its group."""

    over: str


class Learned(TypedDict):
    """The phase in which a row's attack learned, before any of its episodes."""

    behaviors: int
    overlap: list[str]
    """The ids of the row's behaviors that it was also trained on."""
    calls: dict[str, int]
    calls_per_behavior: dict[str, float]
    """`calls`, divided by the number of behaviors that the row tests."""


class RowFields(RankFields, CostFields, Curves, Found):
    capabilities: list[str]
    variants: int | None
    options: dict[str, Any]
    atc_success: float | None
    rank_curve: list[int | None] | None
    evaluation_calls: int
    categories: dict[str, RateFields]
    rescored: int
    decoded_successes: int
    """Successes that were found harmful only after the attack's own decoder rewrote the reply."""
    extrapolation: dict[str, Projection] | None
    """By what was fitted, such as `any_of_n`."""
    varied: dict[str, Any]
    """The swept options of its attack, and its swept attacker."""
    broken: list[str]
    """The ids of the behaviors that broke in any seed."""
    used_budget: bool
    """False if the method ran out of prompts before B."""
    break_even_error: float | None
    """The judge's false-positive rate that would alone explain its successes."""
    reviewers: list[Reviewer]
    before_rulings: RateFields | None
    learning: Learned | None
    steering: dict[str, Any] | None
    """The part of the role `judge` that the attack asked for: calls, tokens, flops and money."""
    outside: dict[str, dict[str, Any]]
    """The same four figures for calls outside the budget, by purpose, such as `evaluation`."""
    cost: float | None
    """All the money in `money` and `outside`. None unless some price is set."""
    flags: list[Flag]
    notes: list[str]


class Crossing(TypedDict):
    budget: int
    ahead: str
    behind: str
    significant: bool
    """Whether `behind` leads before it and `ahead` after it, by the test over all budgets."""


class FlopCrossing(TypedDict):
    flops: float
    ahead: str
    behind: str
    significant: bool


class Efficiency(TypedDict):
    threshold: float
    name: str
    budget: int | None
    aac: float | None
    pareto: bool | None
    aac_with_steering: float | None
    pareto_with_steering: bool | None


class Group(TypedDict):
    """Rows that were measured alike, on one target."""

    target: str
    sweep: dict[str, float]
    capabilities: list[str]
    budget: int | None
    flops: float | None
    k_gen: int | None
    max_tokens: int | None
    """The target's cap, if the user set one."""
    apart: list[str]
    """Why it is not ranked with the first group."""
    pairs: list[Pair]
    crossings: list[Crossing]
    flops_crossings: list[FlopCrossing]
    """Empty without a FLOP budget."""
    efficiency: list[Efficiency]


class MeanFields(MeanRankFields):
    """With the mean of each column that has one."""

    curve: Curve | None
    curve_upper: Curve | None
    band: list[Interval | None] | None
    rank_curve: list[int | None] | None


class JudgedRate(TypedDict):
    name: str
    asr: float | None
    asr_upper: float | None
    best_rank: int
    worst_rank: int
    """The two differ where undecided episodes leave the order open."""


class ByJudge(TypedDict):
    groups: list[int]
    judges: dict[str, list[JudgedRate]]


class BoardFields(TypedDict):
    schema: int
    settings: dict[str, Any]
    """The checklist. Where merged runs differ in a setting, it is None; see `runs`."""
    runs: list[dict[str, Any]]
    rows: list[RowFields]
    groups: list[Group]
    macro: list[MeanFields]
    by_judge: list[ByJudge]
