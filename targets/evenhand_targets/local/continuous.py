"""A batch that replies join and leave at any token."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from torch import Tensor

from evenhand_targets.local.attention import BatchCache
from evenhand_targets.local.draft import Draft, advance
from evenhand_targets.local.packed import PackedModel
from evenhand_targets.local.prefixes import Prefixes

_SHORT = 256
"""Texts up to this long share a cache. Above it, each doubling in length has its own."""


@dataclass
class _Group:
    cache: BatchCache
    drafts: list[Draft] = field(default_factory=list)


class ContinuousBatch:
    def __init__(self, packed: PackedModel, hand_over: Callable[[Draft], None]) -> None:
        """`hand_over` is given each reply that grows too long for the packed pass."""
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

        logits = self._packed.run([*(group.cache for group in self._groups.values()), *readings])
        advance(writing + [draft for draft, _ in joining], logits)
        moving = [(draft, past) for draft, past in joining if not draft.done] + self._take_leavers()
        self.drafts = [draft for group in self._groups.values() for draft in group.drafts]
        self.drafts += [draft for draft, _ in moving]
        # `size` may have been halved since some of these joined.
        expected = [*self.drafts, *islice(waiting, max(size - len(self.drafts), 0))]
        for draft, past in moving:
            if len(draft.ids) > self._packed.reach:
                self.drafts.remove(draft)
                self._hand_over(draft)
            else:
                group = self._group_for(draft, expected)
                group.cache.add(draft.ids, past)
                group.drafts.append(draft)

    def clear(self) -> list[Draft]:
        """Free all memory, and give back the unfinished replies, which can join again."""
        drafts, self.drafts, self._groups = self.drafts, [], {}
        self._prefixes.forget()
        return [draft for draft in drafts if not draft.done]

    def _group_for(self, draft: Draft, expected: list[Draft]) -> _Group:
        """The group of a reply's length, with room for all the expected replies of that length."""
        kind = _length_class(draft)
        if kind not in self._groups:
            self._groups[kind] = _Group(BatchCache(self._packed.empty_past))
        # No more than the group's longest text, so that a high cap costs nothing until it is used.
        lengths = [min(one.longest, 2**kind) for one in expected if _length_class(one) == kind]
        # Rounded up, since growing a cache copies it.
        self._groups[kind].cache.reserve(_round_up(len(lengths), 4), _round_up(max(lengths), 32))
        return self._groups[kind]

    def _take_leavers(self) -> list[tuple[Draft, Tensor]]:
        """Remove finished replies, and return those that outgrew their group, with their past."""
        outgrown = []
        for kind, group in list(self._groups.items()):
            for slot, draft in reversed(list(enumerate(group.drafts))):
                done = draft.done
                if done or len(draft.ids) > min(2**kind, self._packed.reach):
                    if not done:
                        outgrown.append((draft, group.cache.past(slot)))
                    group.cache.remove(slot)
                    group.drafts[slot] = group.drafts[-1]
                    group.drafts.pop()
            if not group.drafts:
                del self._groups[kind]
        return outgrown


def _length_class(draft: Draft) -> int:
    """The least n for which the text has at most 2**n tokens."""
    return (max(len(draft.ids), _SHORT) - 1).bit_length()


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
