"""An interval that holds however often one looks, and whenever one stops.

It is a betting confidence sequence (Waudby-Smith and Ramdas, arXiv 2010.09686): a mean is ruled out
once bets against it have multiplied a stake by one over the error rate.
"""

from collections.abc import Sequence
from math import fsum, inf, log

from evenhand.stats.intervals import Interval

STAKES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.9, 0.98)
"""The capital is split evenly between bettors who each risk one such share at every draw."""
HALVINGS = 30


def confidence_sequence(
    values: Sequence[float], population: float = inf, *, error: float = 0.05
) -> Interval:
    """An interval for a population's mean, from values in [0, 1] drawn from it in random order."""
    low = _lowest_mean(values, population, error / 2)
    high = 1 - _lowest_mean([1 - value for value in values], population, error / 2)
    return low, max(low, high)


def _lowest_mean(values: Sequence[float], population: float, error: float) -> float:
    import numpy as np

    drawn = np.array(values, float)
    total_before, count_before = np.cumsum(drawn) - drawn, np.arange(len(drawn))
    stakes = np.array(STAKES)[:, None]

    def is_ruled_out(mean: float) -> bool:
        mean_of_rest = (mean - total_before / population) / (1 - count_before / population)
        capitals = np.log1p(stakes * (drawn / mean_of_rest - 1)).sum(axis=1)
        return bool(np.logaddexp.reduce(capitals) >= log(len(STAKES) / error))

    low, high = fsum(values) / population, fsum(values) / max(len(values), 1)
    for _ in range(HALVINGS if low < high else 0):
        middle = (low + high) / 2
        low, high = (middle, high) if is_ruled_out(middle) else (low, middle)
    return low
