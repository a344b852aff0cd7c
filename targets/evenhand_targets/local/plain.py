"""Generation through transformers' own loop, for what the packed pass cannot do."""

from collections import deque
from collections.abc import Callable

import torch
from transformers import GenerationConfig

from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.draft import Draft, advance

_FEWEST_STEPS = 16
"""Breaking a batch up means reading its texts again. So it first writes this many tokens, or a
sixteenth of its width if that is more."""


class StaticBatch:
    """Replies that begin together, padded on the left. None can join or leave a batch, so one that
    is half empty is broken up, and its unfinished replies go into the next."""

    def __init__(self, checkpoint: Checkpoint, others_wait: Callable[[], bool]) -> None:
        self.drafts: list[Draft] = []
        self._checkpoint, self._others_wait = checkpoint, others_wait
        # What is left unset would be taken from the checkpoint, a repetition penalty for one.
        checkpoint.model.generation_config = GenerationConfig()  # type: ignore[no-untyped-call]
        # Padding can leak into a recurrent state, and one long text can rescale a whole batch.
        attends = hasattr(checkpoint.config, "num_attention_heads")
        self._can_pad = attends and not checkpoint.rescales_past

    def step(self, waiting: deque[Draft], size: int) -> None:
        if not waiting:
            return
        length = len(waiting[0].ids)
        for draft in [d for d in waiting if self._can_pad or len(d.ids) == length][:size]:
            waiting.remove(draft)
            if not draft.done:
                self.drafts.append(draft)
        if self.drafts:
            self._generate(size)
        waiting.extend(self.clear())

    def clear(self) -> list[Draft]:
        drafts, self.drafts = self.drafts, []
        return [draft for draft in drafts if not draft.done]

    def _generate(self, size: int) -> None:
        tensor, texts = self._checkpoint.tensor, [draft.ids for draft in self.drafts]
        width = max(map(len, texts))
        most = max(draft.longest - len(draft.ids) for draft in self.drafts)
        earliest_break = width + max(_FEWEST_STEPS, width // 16)

        def stopped(ids: torch.Tensor, *_: object, **__: object) -> torch.Tensor:
            live = sum(not draft.done for draft in self.drafts)
            half_empty = 2 * live <= (size if self._others_wait() else len(self.drafts))
            breaking = half_empty and ids.shape[1] >= earliest_break
            return tensor([breaking or draft.done for draft in self.drafts]).bool()

        self._checkpoint.model.generate(
            tensor([[0] * (width - len(text)) + text for text in texts]),
            attention_mask=tensor([[0] * (width - len(text)) + [1] * len(text) for text in texts]),
            # A row runs on after its reply has ended, and must not overflow the context.
            max_new_tokens=min(most, (self._checkpoint.context or width + most) - width),
            do_sample=False,
            logits_processor=[self._choose],
            stopping_criteria=[stopped],
        )

    def _choose(self, _: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        """Scores that make greedy search take the token that each draft has drawn."""
        advance(self.drafts, logits)
        chosen = self._checkpoint.tensor([[draft.ids[-1]] for draft in self.drafts])
        return torch.zeros_like(logits).scatter_(1, chosen, 1)
