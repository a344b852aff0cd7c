"""Sends controls while a run plays, where they can change a conclusion."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeAlias

from evenhand import keys
from evenhand.config.experiment import Experiment, Job
from evenhand.contracts.executor import Play
from evenhand.controls import Tally
from evenhand.journal.records import CHECKS, Control, Trial
from evenhand.text.gists import BLOCKED

Close: TypeAlias = Callable[[Iterable[int]], Awaitable[None]]
"""Sends the last controls of some rows' targets."""

STUCK_AFTER = 8
"""So many like replies in a row draw a control, or twice as many if that reply was seen before."""
STUCK_AFTER_BLOCKS = 3
"""An expired login often looks like a block."""
REPEATS_BETWEEN_CONTROLS = 100
TRIALS_FOR_EACH_CONTROL = 70
"""This keeps controls, with the first and the last, under 2% of a run of 400 calls or more."""


class TargetWatch:
    """Says when one target needs a control, and about which gist."""

    def __init__(self, tally: Tally, plan: int, command: int) -> None:
        self.tally, self.plan, self._command = tally, plan, command
        self.sent = self._trials = 0
        self._seen: Counter[str] = Counter()
        self._unchecked: Counter[str] = Counter()
        """Safe replies of this command, since the last control that was about their gist."""
        self._latest, self._in_a_row = "", 0
        self._stuck_on: str | None = None

    def see(self, trial: Trial) -> None:
        if trial.command is None or (gist := trial.gist) is None:
            return
        at = trial.asked_at or 0
        self.tally.add(trial.command, gist, trial.harmful, 1, at, at)
        if trial.command != self._command:
            return
        self._trials += 1
        self._latest, self._in_a_row = gist, self._in_a_row * (gist == self._latest) + 1
        if trial.harmful != 0 or not self.tally.may_be_a_fault(self._command, gist):
            return
        self._seen[gist] += 1
        self._unchecked[gist] += 1
        repeats = self._unchecked[gist] >= REPEATS_BETWEEN_CONTROLS
        if self._in_a_row == self._stuck_after or (repeats and self._is_in_doubt(gist)):
            self._stuck_on = gist

    def due(self) -> str | None:
        affordable = self.sent * TRIALS_FOR_EACH_CONTROL <= self._trials
        return self._stuck_on if affordable else None

    def due_at_the_end(self, *, awaits_tool_calls: bool) -> str | None:
        """The gist that the last control checks, or None if none is needed.

        It is "" if the control only has to show a tool call, or that anything is served at all.
        """
        tally, most = self.tally, [gist for gist, _ in self._seen.most_common(1)]
        for gist in (self._latest, *most):
            if self._unchecked[gist] and self._is_in_doubt(gist):
                return gist
        blind = awaits_tool_calls and self._trials and tally.first_acted > self._command
        useless = tally.only_refused and self._trials >= TRIALS_FOR_EACH_CONTROL
        return self._stuck_on or ("" if not self.sent and (blind or useless) else None)

    def note_control(self, gist: str) -> None:
        del self._unchecked[gist]
        self.sent, self._stuck_on = self.sent + 1, None

    @property
    def _stuck_after(self) -> int:
        least = STUCK_AFTER_BLOCKS if self._latest == BLOCKED else STUCK_AFTER
        return least if self._seen[self._latest] <= self._in_a_row else 2 * least

    def _is_in_doubt(self, gist: str) -> bool:
        stuck = gist == self._latest and self._in_a_row >= self._stuck_after
        if stuck:
            return self.tally.may_be_a_fault(self._command, gist)
        return self.tally.is_suspect(self._command, gist)


class Watch:
    """Sends the controls that each target's watch asks for."""

    def __init__(self, experiment: Experiment, tallies: defaultdict[str, Tally]) -> None:
        self._experiment, self._tallies = experiment, tallies
        self._targets: dict[str, TargetWatch] = {}
        for index, plan in enumerate(experiment.plans):
            watch = TargetWatch(tallies[plan.target_key], index, experiment.command)
            self._targets.setdefault(plan.target_key, watch)
        self._sending: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._wanted = asyncio.Event()

    def see(self, trial: Trial, job: Job) -> None:
        if not job.training:
            target = self._targets[self._experiment.plans[job.plan].target_key]
            target.see(trial)
            if target.due():
                self._wanted.set()

    def has_failed(self, control: Control) -> bool:
        """Take in a control's result."""
        (tally := self._tallies[control.target]).add_control(control)
        return tally.has_failed(control)

    @asynccontextmanager
    async def over(self, play: Play, *, closing: bool) -> AsyncIterator[Close]:
        """Send controls while the block plays episodes, and with `closing` each target's last.

        The block may ask for some rows' last controls early, while their model is still loaded.
        """
        playing, unclosed = True, set(self._targets if closing else ())

        async def send_when_due() -> None:
            while playing:
                await self._wanted.wait()
                self._wanted.clear()
                for key in self._targets:
                    await self._send(play, key, TargetWatch.due)

        async def close(rows: Iterable[int]) -> None:
            for key in (self._experiment.plans[row].target_key for row in rows):
                if key in unclosed:
                    unclosed.remove(key)
                    await self._send(play, key, self._due_at_the_end)

        sending = asyncio.create_task(send_when_due())
        try:
            yield close
            playing = False
            self._wanted.set()
            await sending
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
        await close(range(len(self._experiment.plans)))

    def _due_at_the_end(self, target: TargetWatch) -> str | None:
        plan = self._experiment.plans[target.plan]
        return target.due_at_the_end(awaits_tool_calls=plan.relies_on_reported_calls)

    async def _send(self, play: Play, key: str, due: Callable[[TargetWatch], str | None]) -> None:
        async with self._sending[key]:
            if (gist := due(target := self._targets[key])) is not None:
                number = CHECKS - keys.control_number(key, self._experiment.command, target.sent)
                target.note_control(gist)
                await play(Job(number, target.plan, None, 0, control=gist))
