"""How far one row has been played, and what it plays next."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import NamedTuple

from evenhand.results.rate import Bounds

SMALLEST_ROUND = 8
GROWTH = 1.25


class Stretch(NamedTuple):
    """The first behaviors in the playing order, each for so many target calls."""

    behaviors: int
    depth: int | None
    """None plays episodes to their end."""


def next_round(played: int, suite: int) -> int:
    return min(suite, max(played + SMALLEST_ROUND, ceil(played * GROWTH)))


class Course:
    """Each of `depths` is played in rounds, and then whole episodes are."""

    def __init__(self, suite: int, depths: Sequence[int], least: int) -> None:
        """It is not dropped before it has played `least` behaviors."""
        self._suite, self._depths, self._least = suite, [*depths, None], least
        self.at = Stretch(0, self._depths.pop(0))
        self.known: list[Bounds] = []
        """What the stretches so far show of each behavior. The journal may hold more."""

    @property
    def reach(self) -> int:
        return max(len(self.known), self._least)

    @property
    def whole(self) -> list[Bounds]:
        """The behaviors that were played to their end."""
        return self.known[: self.at.behaviors] if self.at.depth is None else []

    @property
    def is_finished(self) -> bool:
        return len(self.whole) == self._suite

    @property
    def may_be_dropped(self) -> bool:
        return len(self.whole) >= self.reach

    @property
    def outlook(self) -> float:
        """A guess at its rate. It sets only the order of play, and never a verdict."""
        still_to_come = 1 / sqrt(self.at.depth) if self.at.depth else 0
        found = sum(bounds.lower for bounds in self.known) / max(len(self.known), 1)
        return found * (1 + still_to_come)

    def advance(self, widest: int) -> Stretch:
        """One more round at this depth, or past `widest` behaviors the first at the next."""
        played, depth = self.at
        if depth and played >= widest:
            played, depth = 0, self._depths.pop(0)
        self.at = Stretch(next_round(played, self._suite), depth)
        return self.at

    def note(self, found: Sequence[Bounds]) -> None:
        """Take in a stretch's results. An episode that has only paused may still break."""
        whole = self.at.depth is None
        self.known[: len(found)] = [one if whole else one._replace(upper=1.0) for one in found]
