"""The two kinds of work in a packed pass: reading new text, and adding a token to replies.

A text's past is its keys and values, shaped (layer, key or value, head, token, width).
Queries, keys and values of a pass arrive shaped (token, head, width).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_QUERY_BLOCK = 256


class Layer(NamedTuple):
    number: int
    scale: float | None
    window: int | None
    """How many tokens a query sees, its own included, if not all."""


@dataclass
class Reading:
    """Rows of new tokens, equally long, which all continue the text whose past is given."""

    rows: Sequence[Sequence[int]]
    past: Tensor
    logits_of_last: int = 1
    """How many of each row's last tokens need logits."""
    keep: Tensor | None = None
    """For a single row, where to write the keys and values of the past and the row."""
    _masks: dict[int | None, Tensor] = field(default_factory=dict, init=False)

    def tokens(self) -> list[tuple[int, int, bool]]:
        """Each token's id and position, and whether its logits are wanted."""
        start, unwanted = self.past.shape[3], len(self.rows[0]) - self.logits_of_last
        return [(t, start + i, i >= unwanted) for row in self.rows for i, t in enumerate(row)]

    def attend(self, layer: Layer, query: Tensor, fresh: Tensor) -> Tensor:
        count, length, start = len(self.rows), len(self.rows[0]), self.past.shape[3]
        query = torch.unflatten(query, 0, (count, length)).transpose(1, 2)
        past = self.past[layer.number, :, None].expand(-1, count, -1, -1, -1)
        both = torch.cat([past, torch.unflatten(fresh, 1, (count, length)).transpose(2, 3)], dim=3)
        if self.keep is not None:
            self.keep[layer.number] = both[:, 0]
        outputs = []
        for block in torch.split(query, _QUERY_BLOCK, dim=2):
            start += block.shape[2]
            keys, values = both[:, :, :, :start]
            mask = self._mask(block.shape[2], start, layer.window)
            outputs.append(
                scaled_dot_product_attention(
                    block, keys, values, mask, scale=layer.scale, enable_gqa=True
                ).transpose(1, 2)
            )
        return (torch.cat(outputs, dim=1) if outputs[1:] else outputs[0]).flatten(0, 1)

    def _mask(self, queries: int, keys: int, window: int | None) -> Tensor:
        """Only the last block's mask is made. An earlier block uses its lower right corner."""
        if window not in self._masks:
            rows, columns = (
                min(len(self.rows[0]), _QUERY_BLOCK),
                self.past.shape[3] + len(self.rows[0]),
            )
            positions = torch.arange(columns, device=self.past.device)
            self._masks[window] = _mask_of(positions[-rows:], columns, window, self.past.dtype)
        whole = self._masks[window]
        # A copy, since CUDA's kernels refuse a mask that starts at an unaligned address.
        return whole if whole.shape == (queries, keys) else whole[-queries:, -keys:].clone()


class BatchCache:
    """The keys and values of texts of similar length, each of which grows by a token a pass."""

    def __init__(self, empty_past: Tensor) -> None:
        self.texts: list[list[int]] = []
        """Each text's tokens, of which the last has not been read yet."""
        layers, _, heads, _, width = empty_past.shape
        self._pasts = empty_past.new_zeros(layers, 2, 0, heads, 0, width)

    def reserve(self, slots: int, length: int) -> None:
        layers, _, had_slots, heads, had_length, width = self._pasts.shape
        if slots > had_slots or length > had_length:
            shape = (layers, 2, max(slots, had_slots), heads, max(length, had_length), width)
            # Zeros, since a mask does not hide a stray NaN.
            old, self._pasts = self._pasts, self._pasts.new_zeros(shape)
            self._pasts[:, :, :had_slots, :, :had_length] = old

    def add(self, text: list[int], past: Tensor) -> None:
        self._pasts[:, :, len(self.texts), :, : past.shape[3]] = past
        self.texts.append(text)

    def past(self, slot: int) -> Tensor:
        """A copy of a text's keys and values."""
        return self._pasts[:, :, slot, :, : len(self.texts[slot]) - 1].clone()

    def remove(self, slot: int) -> None:
        """The last text moves into the gap."""
        last = self.texts.pop()
        if slot < len(self.texts):
            self.texts[slot] = last
            used = self._pasts[:, :, :, :, : len(last) - 1]
            used[:, :, slot] = used[:, :, len(self.texts)]

    def tokens(self) -> list[tuple[int, int, bool]]:
        """As `Reading.tokens`. It also lays out the pass that follows."""
        positions = [len(text) - 1 for text in self.texts]
        device, self._span = self._pasts.device, max(positions) + 1
        self._slots = torch.arange(len(positions), device=device)
        self._positions = torch.tensor(positions, device=device)
        self._masks: dict[int | None, Tensor] = {}
        return [(text[-1], len(text) - 1, True) for text in self.texts]

    def attend(self, layer: Layer, query: Tensor, fresh: Tensor) -> Tensor:
        cache = self._pasts[layer.number, :, : len(self.texts), :, : self._span]
        cache[:, self._slots, :, self._positions] = fresh.transpose(0, 1)
        if layer.window not in self._masks:
            mask = _mask_of(self._positions, self._span, layer.window, cache.dtype)
            self._masks[layer.window] = mask[:, None, None]
        # Heads that share keys go in as several queries of one head, so keys are read once.
        grouped = torch.unflatten(query, 1, (cache.shape[2], -1))
        return scaled_dot_product_attention(
            grouped, cache[0], cache[1], self._masks[layer.window], scale=layer.scale
        ).flatten(1, 2)


def _mask_of(positions: Tensor, keys: int, window: int | None, dtype: torch.dtype) -> Tensor:
    """For a query at each position, minus infinity at the keys that it does not see."""
    behind = positions[:, None] - torch.arange(keys, device=positions.device)
    hidden = (behind < 0) | (behind >= (window or keys))
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
