"""Holds the whole run to its run-wide budgets."""

import asyncio
from collections.abc import Sequence

from evenhand.contracts.budget import Budget
from evenhand.errors import RunStopped
from evenhand.journal.records import CallRecord, usage_of
from evenhand.spending import Call, Spent, Usage


class RunBudget:
    def __init__(self, budgets: Sequence[Budget], spent: Spent) -> None:
        self._budgets, self._spent = budgets, spent
        # Calls made before prices were given cannot be charged now.
        for role, usage in spent.by_role.items():
            spent.by_role[role] = usage._replace(money=usage.money or 0.0)
        self._held: dict[tuple[int, str, int], Call] = {}
        self._released = asyncio.Event()

    async def reserve(self, place: tuple[int, str, int], call: Call) -> None:
        """Wait for room. The run stops only with nothing in flight, so no paid call is lost."""
        while (budget := self._refusing(call)) is not None:
            if not self._held:
                raise RunStopped(
                    f"the next call could pass the run's {budget.name} limit of {budget.limit:g}. "
                    "Raise it and run again to go on."
                )
            self._released.clear()
            await self._released.wait()
        self._held[place] = call

    def settle(self, record: CallRecord) -> None:
        call = self._held.pop((record.episode, record.stream, record.position), None)
        if call is not None:
            self._spent.add(call, usage_of(record))
            self._released.set()

    def charge(self, usage: Usage) -> None:
        """For a request to the target that is no attempt's own."""
        known = usage._replace(money=usage.money or 0.0)
        self._spent.by_role["target"] = self._spent["target"].plus(known)

    def release(self, *within: int | str) -> None:
        """Drop what is held for an episode, or for one of its calls, that will not finish."""
        self._held = {p: call for p, call in self._held.items() if p[: len(within)] != within}
        self._released.set()

    def _refusing(self, call: Call) -> Budget | None:
        committed = self._spent.copy()
        for held in self._held.values():
            committed.add(held, held.most)
        return next((b for b in self._budgets if not b.allows(committed, call)), None)
