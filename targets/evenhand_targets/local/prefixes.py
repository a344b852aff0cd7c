"""The keys and values of recent prompts, so that a shared beginning is read once."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor

from evenhand_targets.local.attention import Reading
from evenhand_targets.local.chat import shared_length
from evenhand_targets.local.packed import PackedModel

MOST_BYTES = 2**30


class Prefixes:
    def __init__(self, packed: PackedModel) -> None:
        self._packed = packed
        self._known: OrderedDict[tuple[int, ...], Tensor] = OrderedDict()

    def reading(self, ids: Sequence[int]) -> tuple[Reading, Tensor]:
        """What is left to read of a text, and where its keys and values will be.

        They count as known at once: a pass fills each layer in the order of its parts, so a
        later reading can use an earlier one of the same pass. Call `forget` if a pass fails.
        """
        past = self._packed.empty_past
        nearest = max(self._known, key=lambda known: shared_length(known, ids), default=())
        if shared := shared_length(nearest, ids):
            # The last token is always read, for its logits.
            past = self._known[nearest][:, :, :, : min(shared, len(ids) - 1)]
            self._known.move_to_end(nearest)
            if shared == len(nearest):
                del self._known[nearest]
        self._known[tuple(ids)] = keep = self._packed.room_for(len(ids))
        size = sum(known.nbytes for known in self._known.values())
        while size > MOST_BYTES and len(self._known) > 1:
            size -= self._known.popitem(last=False)[1].nbytes
        return Reading([ids[past.shape[3] :]], past, keep=keep), keep

    def forget(self) -> None:
        self._known.clear()
