"""Leads that hold however many budgets, and pairs of methods, the reader has looked at."""

from collections.abc import Sequence
from itertools import permutations
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_BATCHES, _FLIPS_IN_A_BATCH = 8, 250


def leads_at_any_budget(
    lower: "Sequence[ArrayLike]", upper: "Sequence[ArrayLike] | None" = None, *, seed: int = 0
) -> dict[tuple[int, int], list[float]]:
    """For each (first, second) of some methods, the p-value of the first's lead at each budget.

    `lower[method][behavior][budget]` is a mean over seeds, and `upper` counts what is undecided as
    success. Each standardized lead is set against the largest of any pair at any budget, over
    2,000 seeded flips of the behaviors' signs. So all the p-values share one false-alarm rate.
    """
    import numpy as np

    if len(lower) < 2:
        return {}
    least = np.asarray(lower, np.float32)
    most = least if upper is None else np.asarray(upper, np.float32)
    observed, scale = np.zeros((2, len(least), len(least), least.shape[2]), np.float32)
    for first, method in enumerate(least):
        leads = method - most
        scale[first] = 1 / np.maximum(np.linalg.norm(leads, axis=1), 1e-3)
        observed[first] = leads.sum(axis=1) * scale[first]
    random, largest = np.random.default_rng(seed), np.zeros((_BATCHES, _FLIPS_IN_A_BATCH))
    for batch in largest:
        signs = random.choice(np.array([-1, 1], np.float32), (len(batch), len(least[0])))
        low, high = signs @ least, signs @ most
        for first in range(len(least)):
            by_chance = (low[first] - high) * scale[first][:, None]
            by_chance[first] = 0
            np.maximum(batch, by_chance.max(axis=0).max(axis=1), out=batch)
    ordered, total = np.sort(largest, axis=None), largest.size + 1
    # A flip that equals the lead but for rounding counts against it.
    p = ((total - np.searchsorted(ordered, observed - 1e-3)) / total).tolist()
    return {(one, other): p[one][other] for one, other in permutations(range(len(least)), 2)}
