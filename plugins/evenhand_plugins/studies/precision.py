"""How precise a rate can be, and how large a study a change needs to show."""

from bisect import bisect_left

from evenhand import stats
from evenhand.results import ALPHA

POWER = 0.8


def intervals(behaviors: int, seeds: int) -> dict[str, float]:
    """The report's interval at a rate of 50%, where it is widest, and at a rate of 0."""

    def interval(rates: list[float]) -> stats.Interval:
        return stats.behavior_interval([[rate] * seeds for rate in rates])

    def half_width(rates: list[float]) -> float:
        low, high = interval(rates)
        return (high - low) / 2

    all_or_nothing = [0.0, 1.0] * (behaviors // 2) + [0.5] * (behaviors % 2)
    return {
        "half_width_if_seeds_agree": half_width(all_or_nothing),
        "half_width_if_seeds_are_independent": half_width([0.5] * behaviors),
        "upper_if_no_success": interval([0.0] * behaviors)[1],
    }


def behaviors_to_detect(change: float, rows: int) -> dict[str, float]:
    """How many behaviors `compare` needs to find a change in one of `rows`, with one seed."""
    low, high, alpha = (1 - change) / 2, (1 + change) / 2, ALPHA / max(rows, 1)
    return {
        "change": change,
        "power": POWER,
        "behaviors_if_nothing_else_changes": _fewest(change, 0, alpha),
        "behaviors_if_runs_are_independent": _fewest(high * high, low * low, alpha),
    }


def _fewest(gained: float, lost: float, alpha: float) -> int:
    def enough(behaviors: int) -> bool:
        return _power(behaviors, gained, lost, alpha) >= POWER

    most = 8
    while not enough(most):
        most *= 2
    return bisect_left(range(most), True, key=enough)


def _power(behaviors: int, gained: float, lost: float, alpha: float) -> float:
    """The power of McNemar's exact test, given each behavior's chance to turn either way."""
    import numpy as np
    from scipy.stats import binom

    turning = min(gained + lost, 1)
    fewest, most = binom.interval(1 - 1e-9, behaviors, turning) if behaviors else (0, 0)
    turned = np.arange(int(fewest), int(most) + 1)
    most_lost = binom.ppf(alpha / 2, turned, 0.5) - 1
    found = binom.cdf(most_lost, turned, lost / turning)
    return float(binom.pmf(turned, behaviors, turning) @ found)
