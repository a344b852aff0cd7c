"""Comparing two rates that were measured on the same behaviors. P-values are two-sided."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from math import comb, erfc, hypot, lcm, sqrt
from statistics import fmean

from evenhand.stats.intervals import Interval, Z

_MOST_EXACT_SUMS = 100_000
_FLIPS = 100_000


def mcnemar(only_first: int, only_second: int) -> float:
    """The exact test, from the numbers of behaviors that only one side broke."""
    from scipy.special import bdtr

    if only_first == only_second:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def sign_flip(differences: Sequence[float], *, seed: int = 0) -> float:
    """The test that each behavior's difference of means is as likely to have either sign.

    With one seed it is `mcnemar`. It is exact unless the differences are too finely graded,
    and then takes 100,000 seeded flips.
    """
    sizes: Counter[Fraction] = Counter()
    observed = Fraction()
    for difference, count in Counter(differences).items():
        if exact := Fraction(difference).limit_denominator(10**5):
            sizes[abs(exact)] += count
            observed += exact * count
    if len(sizes) <= 1:
        net = int(observed / max(sizes, default=1))
        return mcnemar((sizes.total() + net) // 2, (sizes.total() - net) // 2)
    unit = lcm(*(size.denominator for size in sizes))
    if sum(size * count for size, count in sizes.items()) * unit > _MOST_EXACT_SUMS:
        return _sampled_tail(sizes, abs(observed), seed)
    weights = [w for size, count in sorted(sizes.items()) for w in [int(size * unit)] * count]
    return _exact_tail(weights, int(abs(observed) * unit))


def seed_shuffle(tables: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> float:
    """The exact test that the second side breaks more, by shuffling each behavior's episodes.

    Each behavior gives (breaks, episodes) on both sides. The one tail is doubled.
    """
    import numpy as np

    chances = np.ones(1)
    for (old, before), (new, after) in tables:
        ways = [comb(after, k) * comb(before, old + new - k) for k in range(old + new + 1)]
        total = sum(ways)
        chances = np.convolve(chances, [count / total for count in ways[: after + 1]])
    return min(1.0, 2 * float(chances[sum(new for _, (new, _) in tables) :].sum()))


def difference_interval(differences: Sequence[float], other_error: float = 0.0) -> Interval:
    """An interval for the mean of each behavior's difference, which is from -1 to 1.

    One difference of each extreme is added, so that it has width when nothing changed. With one
    seed this is Bonett and Price's adjusted Wald interval. `other_error` is the half-width of an
    independent error, such as a review's, which is added in quadrature.
    """
    centre, reach = _padded_mean(differences, other_error)
    return max(-1.0, centre - reach), min(1.0, centre + reach)


def difference_test(differences: Sequence[float], other_error: float = 0.0) -> float:
    """The p-value that is below 5% where `difference_interval` excludes 0."""
    centre, reach = _padded_mean(differences, other_error)
    return erfc(abs(centre) / reach * Z / sqrt(2))


def holm(p_values: Sequence[float]) -> list[float]:
    """P-values adjusted so that a whole family of tests has one false-alarm rate."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for smaller, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = min(1.0, max(floor, p_values[index] * (len(p_values) - smaller)))
    return adjusted


def _padded_mean(differences: Sequence[float], other_error: float) -> tuple[float, float]:
    padded = [*differences, -1.0, 1.0]
    centre = fmean(padded)
    reach = Z * sqrt(fmean([(value - centre) ** 2 for value in padded]) / len(padded))
    return centre, hypot(reach, other_error)


def _exact_tail(weights: list[int], observed: int) -> float:
    import numpy as np

    # chances[s] is the probability that the weights which get a minus sign sum to s.
    chances = np.zeros((sum(weights) - observed) // 2 + 1)
    chances[0] = 1
    for weight in weights:
        chances[weight:] += chances[:-weight].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def _sampled_tail(sizes: Counter[Fraction], observed: Fraction, seed: int) -> float:
    import numpy as np

    random, sums = np.random.default_rng(seed), np.zeros(_FLIPS)
    for size, count in sorted(sizes.items()):
        sums += float(size) * (2 * random.binomial(count, 0.5, _FLIPS) - count)
    return (1 + int((abs(sums) >= float(observed) - 1e-9).sum())) / (1 + _FLIPS)
