"""Targets that share a device, or a server that swaps models, are played one after another."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

from evenhand.config.experiment import Experiment, model_key
from evenhand.contracts.backend import Backend

Lane = TypeVar("Lane")


class Turn(NamedTuple):
    place: str
    model: str


def turn_of(model: Backend) -> Turn | None:
    place = model.takes_turns_at
    return None if place is None else Turn(place, model_key(model))


def _turns_in(experiment: Experiment) -> set[Turn]:
    """A target that another row needs too, as its judge for one, stays loaded and takes none."""
    targets: set[Turn | None] = set()
    staying = {turn_of(model) for _, model in experiment.models(searching=False)}
    for plan in experiment.plans:
        targets.add(own := turn_of(plan.target))
        staying |= {turn_of(model) for _, model in plan.models()} - {own}
    turns = {turn for turn in targets - staying if turn}
    crowds = Counter(turn.place for turn in turns)
    return {turn for turn in turns if crowds[turn.place] > 1}


class Turns:
    """Whose turn it is at each place. Rows are given by their number."""

    def __init__(self, experiment: Experiment) -> None:
        self.taken = _turns_in(experiment)
        turns = (turn_of(plan.target) for plan in experiment.plans)
        self._of_row = {row: turn for row, turn in enumerate(turns) if turn and turn in self.taken}
        self._called: dict[str, Turn] = {}
        self._playing: defaultdict[str, list[Turn]] = defaultdict(list)
        self._changed = asyncio.Condition()

    def turn_at(self, row: int) -> Turn | None:
        return self._of_row.get(row)

    def rows_in(self, turn: Turn) -> list[int]:
        return [row for row, own in self._of_row.items() if own == turn]

    def called(self, lanes: Mapping[Lane, int]) -> list[Lane]:
        """The lanes that may start a job now. `lanes` gives the row of each one's next job.

        A target keeps its turn until it has no job left. So the last target of one round of early
        stopping is the first of the next, and is not loaded again.
        """
        if not self._of_row:
            return list(lanes)
        turns = {lane: self._of_row.get(row) for lane, row in lanes.items()}
        waiting = set(turns.values())
        for turn in filter(None, turns.values()):
            if self._called.setdefault(turn.place, turn) not in waiting:
                self._called[turn.place] = turn
        return [
            lane for lane, turn in turns.items() if not turn or turn == self._called[turn.place]
        ]

    @asynccontextmanager
    async def of(self, row: int) -> AsyncIterator[Turn | None]:
        """Waits until no other target is being played at this row's place, if it takes turns."""
        if (turn := self._of_row.get(row)) is None:
            yield None
            return
        playing = self._playing[turn.place]
        async with self._changed:
            await self._changed.wait_for(lambda: not playing or playing[0] == turn)
            playing.append(turn)
        try:
            yield turn
        finally:
            async with self._changed:
                playing.pop()
                self._changed.notify_all()
