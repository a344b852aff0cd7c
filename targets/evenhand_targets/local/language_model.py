"""What a causal language model can do, put together."""

from collections.abc import Callable

import torch
from torch.nn.functional import cross_entropy

from evenhand import Measured
from evenhand_targets.local.batching import Batcher
from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.packed import packed_if_exact
from evenhand_targets.local.suffixes import SuffixScorer


class LanguageModel:
    def __init__(
        self, checkpoint: Checkpoint, batch_size: int, has_jobs: Callable[[], bool]
    ) -> None:
        self._checkpoint = checkpoint
        packed = packed_if_exact(checkpoint)
        self.batcher = Batcher(checkpoint, packed, batch_size, has_jobs)
        self.suffixes = SuffixScorer(checkpoint, packed, batch_size)

    @torch.inference_mode()
    def likelihood(self, text: str) -> Measured[list[float]]:
        """A text longer than the context is read in windows that overlap by one token."""
        ids = self._checkpoint.tensor(self._checkpoint.chat.document(text))
        stride = (self._checkpoint.context or len(ids) + 2) - 1
        logprobs: list[float] = []
        for start in range(0, len(ids) - 1, stride):
            window = ids[start : start + stride + 1]
            logits = self._checkpoint.model(window[None, :-1], use_cache=False).logits[0]
            logprobs += (-cross_entropy(logits.float(), window[1:], reduction="none")).tolist()
        return Measured(logprobs, len(ids))
