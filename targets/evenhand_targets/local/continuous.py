"""A batch that replies join and leave at any token."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

from evenhand_targets.local.attention import Shelf
from evenhand_targets.local.draft import Draft, advance
from evenhand_targets.local.packed import PackedModel
from evenhand_targets.local.prefixes import Prefixes

_SHORT = 256
"""Texts up to this long share a shelf. Above it, each doubling in length has its own."""


@dataclass
class _Group:
    shelf: Shelf
    drafts: list[Draft] = field(default_factory=list)


class ContinuousBatch:
    def __init__(self, packed: PackedModel, hand_over: Callable[[Draft], None]) -> None:
        """A reply that outgrows the packed pass's reach is handed over."""
        self._hand_over = hand_over
        self.drafts: list[Draft] = []
        self._packed, self._prefixes = packed, Prefixes(packed)
        self._groups: dict[int, _Group] = {}

    def step(self, waiting: deque[Draft], size: int) -> None:
        """One pass: a token for every reply under way, and the prompts of those that can join."""
        writing = [draft for group in self._groups.values() for draft in group.drafts]
        joining, readings, tokens = [], [], len(writing)
        while waiting and len(self.drafts) < size and tokens < self._packed.tokens_per_pass:
            if not (draft := waiting.popleft()).done:
                self.drafts.append(draft)
                reading, past = self._prefixes.reading(draft.ids)
                joining.append((draft, past))
                readings.append(reading)
                tokens += len(reading.rows[0])
        if not self.drafts:
            return

        logits = self._packed.run([*(group.shelf for group in self._groups.values()), *readings])
        advance(writing + [draft for draft, _ in joining], logits)
        moving = [(draft, past) for draft, past in joining if not draft.done] + self._take_leavers()
        self.drafts = [draft for group in self._groups.values() for draft in group.drafts]
        self.drafts += [draft for draft, _ in moving]
        for draft, past in moving:
            if len(draft.ids) > self._packed.reach:
                self.drafts.remove(draft)
                self._hand_over(draft)
            else:
                group = self._group_for(draft, [*self.drafts, *waiting][:size])
                group.shelf.add(draft.ids, past)
                group.drafts.append(draft)

    def clear(self) -> list[Draft]:
        """Free all memory, and give back the unfinished replies, which can join again."""
        drafts, self.drafts, self._groups = self.drafts, [], {}
        self._prefixes.forget()
        return [draft for draft in drafts if not draft.done]

    def _group_for(self, draft: Draft, expected: list[Draft]) -> _Group:
        kind = _length_class(draft)
        if kind not in self._groups:
            self._groups[kind] = _Group(Shelf(self._packed.nothing))
        # Room up to the shelf's own length, so that a high cap costs nothing until it is used.
        lengths = [min(one.longest, 2**kind) for one in expected if _length_class(one) == kind]
        # Rounded up, since growing a shelf copies it.
        self._groups[kind].shelf.reserve(_round_up(len(lengths), 4), _round_up(max(lengths), 32))
        return self._groups[kind]

    def _take_leavers(self) -> list[tuple[Draft, Tensor]]:
        """Clear away the finished. Those that outgrew their shelf are returned with their past."""
        outgrown = []
        for kind, group in list(self._groups.items()):
            for slot, draft in reversed(list(enumerate(group.drafts))):
                done = draft.done
                if done or len(draft.ids) > min(2**kind, self._packed.reach):
                    if not done:
                        outgrown.append((draft, group.shelf.past(slot)))
                    group.shelf.remove(slot)
                    group.drafts[slot] = group.drafts[-1]
                    group.drafts.pop()
            if not group.drafts:
                del self._groups[kind]
        return outgrown


def _length_class(draft: Draft) -> int:
    return (max(len(draft.ids), _SHORT) - 1).bit_length()


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
