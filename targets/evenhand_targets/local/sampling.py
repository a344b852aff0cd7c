"""Drawing a token from each row of logits, with that row's own random numbers.

The logits stay on their device. Only a few hundred numbers a row go to the CPU, where the draw is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

_BLOCK = 256
_CPU_ROWS = 8
"""A CPU is quickest on as few rows at a time as stay in its cache."""


class Sampler(NamedTuple):
    temperature: float
    top_p: float
    rng: np.random.Generator


def sample(logits: Tensor, samplers: Sequence[Sampler]) -> list[int | None]:
    """None for a row whose logits are not finite."""
    if logits.is_cpu and len(logits) > _CPU_ROWS:
        parts = (slice(at, at + _CPU_ROWS) for at in range(0, len(logits), _CPU_ROWS))
        return [token for part in parts for token in sample(logits[part], samplers[part])]
    highest = logits.amax(1, keepdim=True)
    finite = highest.isfinite()[:, 0].tolist()
    tokens: dict[int, int] = {}
    if greedy := [row for row, one in enumerate(samplers) if finite[row] and not one.temperature]:
        tokens.update(zip(greedy, _likeliest(logits[greedy]), strict=True))
    if rows := [row for row, one in enumerate(samplers) if finite[row] and one.temperature]:
        weights = logits - highest if len(rows) == len(logits) else logits[rows].sub_(highest[rows])
        drawing = [samplers[row] for row in rows]
        if any(one.temperature != 1 for one in drawing):
            weights /= weights.new_tensor([[max(one.temperature, 1e-20)] for one in drawing])
        tokens.update(zip(rows, _draw_in_nucleus(weights.exp_(), drawing), strict=True))
    return [tokens.get(row) for row in range(len(samplers))]


def top_logprobs(logits: Tensor, count: int) -> dict[int, float]:
    """A row's likeliest tokens at temperature 1, best first."""
    logprobs, tokens = logits.log_softmax(0).topk(min(count, len(logits)))
    return dict(zip(tokens.tolist(), logprobs.tolist(), strict=True))


def _likeliest(logits: Tensor) -> list[int]:
    """On a CPU, numpy's is several times quicker than torch's."""
    tokens: list[int] = (logits.numpy() if logits.is_cpu else logits).argmax(1).tolist()
    return tokens


def _draw_in_nucleus(weights: Tensor, samplers: Sequence[Sampler]) -> list[int]:
    """Redrawing what falls outside the nucleus is exact, and saves sorting the vocabulary."""
    tokens = _draw(weights, samplers)
    if not (rows := [row for row, one in enumerate(samplers) if one.top_p < 1]):
        return tokens
    weights = weights[rows]
    nuclei = weights.sum(1) * weights.new_tensor([samplers[row].top_p for row in rows])
    while True:
        drawn = weights[range(len(rows)), [tokens[row] for row in rows]]
        weights *= torch.gt(weights, drawn[:, None], out=torch.empty_like(weights))
        outside = weights.sum(1) >= nuclei.clamp(min=torch.finfo(nuclei.dtype).tiny)
        if not (rows := [row for row, out in zip(rows, outside.tolist(), strict=True) if out]):
            return tokens
        weights, nuclei = weights[outside], nuclei[outside]
        for row, token in zip(rows, _draw(weights, [samplers[r] for r in rows]), strict=True):
            tokens[row] = token


def _draw(weights: Tensor, samplers: Sequence[Sampler]) -> list[int]:
    """Pick a block of the vocabulary, and then a token in it."""
    count, size = weights.shape
    whole = pad(weights, (0, -size % _BLOCK)) if size % _BLOCK else weights
    blocks = whole.view(count, -1, _BLOCK)
    sums = blocks.sum(2).cpu().numpy()
    chosen = [_race(row, one.rng) for row, one in zip(sums, samplers, strict=True)]
    inside = blocks[range(count), chosen].cpu().numpy()
    return [
        _BLOCK * block + _race(row[: size - _BLOCK * block], one.rng)
        for block, row, one in zip(chosen, inside, samplers, strict=True)
    ]


def _race(weights: NDArray[Any], rng: np.random.Generator) -> int:
    """Draw by an exponential race. Rounding changes its result less often than a running sum's."""
    return int((weights / rng.standard_exponential(len(weights))).argmax())
