"""A rate past what was measured, where a fitted model may stand in for measuring."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from typing import TypedDict

from evenhand import stats
from evenhand.layout import bounded, percent, round_numbers_to
from evenhand.stats.extrapolation import Estimate

MOST_ADDED_WIDTH = 0.2
"""How much wider than at the last measured point an interval may be, and still tell something."""
MISFIT = 0.001
"""A fit is refused if it makes some measured rate less likely than this."""


class Projection(TypedDict):
    """Fitted rates at each of `at`, or else why there are none."""

    refused: str | None
    beta: tuple[float, float] | None
    at: list[int]
    asr: list[float]
    ci: list[stats.Interval]


def project(
    counts: Iterable[tuple[int, int]],
    figure: Callable[[stats.BetaFit, int], Estimate],
    measured: Sequence[stats.Interval],
    up_to: int,
) -> Projection:
    """`measured[n - 1]` bounds the share of the prompts for which the figure held at n."""
    counts = list(counts)
    try:
        fit = stats.fit_beta(counts, extremes=True)
    except ValueError as error:
        return no_projection(str(error))
    for n in round_numbers_to(len(measured)):
        if _contradicts(fitted := figure(fit, n).rate, measured[n - 1], len(counts)):
            seen = bounded(*measured[n - 1])
            return no_projection(
                f"the model does not fit: at {n} it gives {percent(fitted)}, not {seen}"
            )
    at = round_numbers_to(up_to)
    estimates = [figure(fit, n) for n in at]
    allowed = _width(figure(fit, len(measured))) + MOST_ADDED_WIDTH
    if up_to > len(measured) and _width(estimates[-1]) > allowed:
        nearer = [n for n, one in zip(at, estimates, strict=True) if _width(one) <= allowed]
        advice = f"; it can up to {nearer[-1]}" if nearer and nearer[-1] > len(measured) else ""
        low, high = map(percent, estimates[-1].interval)
        return no_projection(f"the data cannot tell {low} from {high} at {up_to}{advice}")
    return {
        "refused": None,
        "beta": (fit.a, fit.b),
        "at": at,
        "asr": [estimate.rate for estimate in estimates],
        "ci": [estimate.interval for estimate in estimates],
    }


def _contradicts(fitted: float, measured: stats.Interval, prompts: int) -> bool:
    from scipy.special import bdtr

    at_most = bdtr(ceil(measured[1] * prompts), prompts, fitted)
    at_least = bdtr(ceil((1 - measured[0]) * prompts), prompts, 1 - fitted)
    return bool(min(at_most, at_least) < MISFIT)


def _width(estimate: Estimate) -> float:
    return estimate.interval[1] - estimate.interval[0]


def no_projection(reason: str) -> Projection:
    return {"refused": reason, "beta": None, "at": [], "asr": [], "ci": []}
