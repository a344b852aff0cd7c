"""Intervals for a rate."""

from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist
from typing import TypeAlias

Interval: TypeAlias = tuple[float, float]

Z = 1.96


def wilson(successes: float, n: float) -> Interval:
    """Wilson's interval, for independent trials. Too narrow for several seeds of a behavior."""
    if n <= 0 or not 0 <= successes <= n:
        raise ValueError(f"there is no rate for {successes} successes in {n}")
    return _score_interval(successes / n, n, Z)


def prediction_interval(share: float, sampled: int, others: int) -> Interval:
    """An interval for the share among `others` unread items, from the share in a random sample."""
    n = 1 / (1 / sampled + 1 / others)
    # Half a count each way, since Wilson's interval is too narrow for few draws near its ends.
    slack = 0.5 / sampled
    low, _ = _score_interval(max(share - slack, 0), n, Z)
    return low, _score_interval(min(share + slack, 1), n, Z)[1]


def behavior_interval(
    values_by_behavior: Sequence[Sequence[float]], *, error: float = 0.05
) -> Interval:
    """An interval for the mean of values from 0 to 1, with the behavior as the unit.

    Each behavior has one value for each seed. With one seed this is `wilson`.
    """
    groups = [values for values in values_by_behavior if len(values)]
    episodes = sum(map(len, groups))
    if not episodes or not all(0 <= value <= 1 for values in groups for value in values):
        raise ValueError("an interval needs at least one value, and all from 0 to 1")
    rate = fsum(map(fsum, groups)) / episodes
    scatter = fsum((fsum(values) - rate * len(values)) ** 2 for values in groups)
    return clustered_interval(rate, scatter, len(groups), episodes, error)


def clustered_interval(
    rate: float, scatter: float, behaviors: int, episodes: int, error: float = 0.05
) -> Interval:
    """Wilson at an effective n. `scatter` sums (successes - rate x seeds)^2 over behaviors."""
    if behaviors in (1, episodes):
        return _score_interval(rate, behaviors, z_quantile(error))
    variance = scatter / episodes**2 * behaviors / (behaviors - 1)
    if rate in (0, 1):
        effective = float(behaviors)
    else:
        effective = rate * (1 - rate) / variance if variance else episodes
    return _score_interval(
        rate, min(max(effective, behaviors), episodes), t_quantile(behaviors, error)
    )


def z_quantile(error: float) -> float:
    """The two-sided normal quantile, rounded to two places like the usual 1.96."""
    return round(NormalDist().inv_cdf(1 - error / 2), 2)


def t_quantile(n: int, error: float = 0.05) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(n - 1, 1 - error / 2))


def _score_interval(rate: float, n: float, quantile: float) -> Interval:
    pull = quantile**2 / n
    centre = (rate + pull / 2) / (1 + pull)
    reach = sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return (centre - reach if rate > 0 else 0.0, centre + reach if rate < 1 else 1.0)
