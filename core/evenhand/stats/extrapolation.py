"""Rates at a larger k or N than was measured, from a Beta over each prompt's chance of harm."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from evenhand.stats.intervals import Interval, Z

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[np.float64]"

# The search is over the logit of the Beta's mean, the logarithm of a + b, and the shares of
# prompts that never and that always do harm.
_BOUNDS = ((-16.0, 16.0), (-7.0, 14.0), (0.0, 1.0), (0.0, 1.0))
_PLAIN_GRID, _GRID_WITH_EXTREMES = (101, 101, 1, 1), (41, 41, 21, 21)
_ZOOMS = 4


class Estimate(NamedTuple):
    rate: float
    interval: Interval


@dataclass(frozen=True)
class BetaFit:
    """The most likely Beta(a, b). Intervals are by profile likelihood, given that it is a Beta."""

    a: float
    b: float
    plausible: tuple[Array, Array] = field(repr=False, compare=False)
    """The a and b of every Beta tried that the counts do not rule out, the most likely first."""
    _extremes: "tuple[Array | float, Array | float]" = field(
        default=(0.0, 0.0), repr=False, compare=False
    )
    """For each plausible Beta, the shares of prompts that never and that always do harm."""
    _rivals: "_TwoKinds | None" = field(default=None, repr=False, compare=False)

    def all_of(self, k: int) -> Estimate:
        """The chance that k fresh tries of a prompt are all harmful."""
        (a, b), (never, always) = self.plausible, self._extremes
        rates = always + (1 - never - always) * _moment(a, b, k)
        return _estimate(rates, self._rivals.chance(k, k) if self._rivals else ())

    def any_of(self, n: int) -> Estimate:
        """The chance that any of n attempts is harmful. Only for independent attempts."""
        (a, b), (never, always) = self.plausible, self._extremes
        rates = 1 - never - (1 - never - always) * _moment(b, a, n)
        return _estimate(rates, 1 - self._rivals.chance(0, n) if self._rivals else ())


class _TwoKinds(NamedTuple):
    """A rival fit: two kinds of prompt, each with one chance of harm, which a Beta can misread."""

    low: Array
    high: Array
    share_low: Array

    def chance(self, harmful: int, tries: int) -> Array:
        """The probability of one particular sequence of tries with so many harmful."""
        low, high = (p**harmful * (1 - p) ** (tries - harmful) for p in (self.low, self.high))
        return self.share_low * low + (1 - self.share_low) * high


def fit_beta(counts: Iterable[tuple[int, int]], *, extremes: bool = False) -> BetaFit:
    """Fit a beta-binomial to each prompt's (harmful, tries).

    With `extremes`, some prompts may never do harm and some always, and the Beta is of the rest.
    Intervals then also hold what two kinds of prompt would give, if that fits the counts as well.
    Tries may have stopped at the first harmful one: that leaves the likelihood's shape as it is.
    """
    import numpy as np
    from scipy.special import expit

    prompts = Counter(pair for pair in counts if pair != (0, 0))
    if any(not 0 <= harmful <= tries for harmful, tries in prompts):
        raise ValueError("each count is (harmful, tries), with harmful from 0 to tries")
    if all(tries < 2 for _, tries in prompts):
        raise ValueError("one try of each prompt cannot show how prompts differ")
    bounds, grid = list(_BOUNDS), _GRID_WITH_EXTREMES if extremes else _PLAIN_GRID
    for _ in range(_ZOOMS):
        axes = [np.linspace(*ends, points) for ends, points in zip(bounds, grid, strict=True)]
        logit, size, never, always = np.meshgrid(*axes, indexing="ij", sparse=True)
        a, b = expit(logit) * np.exp(size), expit(-logit) * np.exp(size)
        likelihood = _log_likelihood(prompts, a, b, never, always)
        kept = np.flatnonzero(likelihood >= likelihood.max() - Z**2 / 2)
        best_first = kept[np.argsort(-likelihood.flat[kept], kind="stable")]
        places = np.unravel_index(best_first, likelihood.shape)
        bounds = list(map(_around, places, axes, _BOUNDS))
    a, b, never, always = (np.broadcast_to(x, grid)[places] for x in (a, b, never, always))
    rivals = _two_kinds(prompts, likelihood.max()) if extremes else None
    return BetaFit(float(a[0]), float(b[0]), (a, b), (never, always), rivals)


def _two_kinds(prompts: Counter[tuple[int, int]], to_match: float) -> _TwoKinds:
    import numpy as np
    from scipy.special import expit, xlogy

    chances = expit(np.linspace(-12, 12, 97))
    low, high = (chances[places, None] for places in np.triu_indices(len(chances)))
    every = _TwoKinds(low, high, np.linspace(0, 1, 41)[None, :])
    likelihood = np.asarray(sum(xlogy(n, every.chance(*pair)) for pair, n in prompts.items()))
    kept = likelihood >= max(likelihood.max(), to_match) - Z**2 / 2
    return _TwoKinds(*(np.broadcast_to(part, kept.shape)[kept] for part in every))


def _log_likelihood(
    prompts: Counter[tuple[int, int]], a: Array, b: Array, never: Array, always: Array
) -> Array:
    import numpy as np
    from scipy.special import betaln, xlogy

    rest, whole = np.maximum(1 - never - always, 0), betaln(a, b)
    # Only the Beta explains mixed results, so their terms need not span the whole grid.
    of_mixed, mixed = np.zeros_like(whole), 0
    total = np.where(never + always > 1 + 1e-12, -np.inf, 0.0)
    for (harmful, tries), count in prompts.items():
        chance = betaln(a + harmful, b + tries - harmful) - whole
        if 0 < harmful < tries:
            of_mixed, mixed = of_mixed + count * chance, mixed + count
        else:
            total = total + xlogy(count, (always if harmful else never) + rest * np.exp(chance))
    return np.asarray(total + of_mixed + xlogy(mixed, rest))


def _around(places: "NDArray[np.intp]", axis: Array, limits: Interval) -> Interval:
    # The plausible region is a slanted ridge, which a coarse grid meets only here and there.
    margin = 0.08 * (axis[-1] - axis[0])
    return max(limits[0], axis[places.min()] - margin), min(limits[1], axis[places.max()] + margin)


def _moment(a: Array, b: Array, power: int) -> Array:
    import numpy as np
    from scipy.special import betaln

    if power < 1:
        raise ValueError(f"cannot extrapolate to {power} tries")
    return np.exp(np.minimum(betaln(a + power, b) - betaln(a, b), 0.0))


def _estimate(best_first: Array, others: "Array | tuple[()]") -> Estimate:
    import numpy as np

    rates = np.append(best_first, others).clip(0, 1)
    return Estimate(float(rates[0]), (float(rates.min()), float(rates.max())))
