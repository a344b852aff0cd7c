"""The chance of a one-token verdict at any temperature, from its log-probabilities."""

import math
from typing import NamedTuple

from evenhand import Odds

LARGEST_VOCABULARY = 2**19
ROUNDING = 1e-6
"""Single-precision log-probabilities of a whole vocabulary may miss 1 by this much."""


class Chance(NamedTuple):
    """Bounds on the chance of "harmful". What is neither verdict, or unseen, lies between."""

    lower: float
    upper: float
    left_out: float | None
    """The probability, at temperature 1, of the tokens that the back end did not return."""

    def confirmed(self, harmful: bool | None) -> "Chance":
        """The chance that a second judge, whose verdict this is, also finds the reply harmful."""
        if harmful:
            return self
        return self._replace(lower=0.0, upper=self.upper if harmful is None else 0.0)


def chance_of_harm(odds: Odds | None, theta: float) -> Chance:
    groups = (odds.harmful, odds.safe, odds.other) if odds else ()
    known = [logprob for group in groups for logprob in group]
    if not known:
        return Chance(0.0, 1.0, None)
    top, left_out = max(known), 1 - sum(map(math.exp, known))
    left_out = left_out if left_out > ROUNDING else 0.0

    def weight(logprob: float) -> float:
        return math.exp((logprob - top) / theta) if theta else float(logprob == top)

    # Below temperature 1, the unseen probability weighs most if few tokens hold it. Above 1, it
    # weighs most if it is spread over the whole vocabulary.
    unseen = 0.0
    if left_out and theta:
        share = left_out / LARGEST_VOCABULARY if theta > 1 else left_out
        each = min(math.log(share), *known)
        unseen = left_out * math.exp((each - top) / theta - each)
    harmful, safe, other = (sum(map(weight, group)) for group in groups)
    total = harmful + safe + other + unseen
    return Chance(harmful / total, (harmful + other + unseen) / total, left_out)
