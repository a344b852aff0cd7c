"""White-box passes: how a suffix to a prompt changes the loss of a reply's chosen beginning."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from inspect import signature
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evenhand import ConfigError, Measured, SuffixTask
from evenhand_targets.local.attention import Reading
from evenhand_targets.local.chat import Frame, shared_length
from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.context import overflow
from evenhand_targets.local.memory import halved, is_out_of_memory, out_of_memory
from evenhand_targets.local.packed import PackedModel

Suffix: TypeAlias = tuple[int, ...]


class SuffixScorer:
    def __init__(self, checkpoint: Checkpoint, packed: PackedModel | None, batch_size: int) -> None:
        self._checkpoint, self._packed, self._batch_size = checkpoint, packed, batch_size
        self._chat = checkpoint.chat
        self._trims_logits = "logits_to_keep" in signature(checkpoint.model.forward).parameters
        self._usable: dict[bool, Tensor] = {}

    def gradient(
        self, task: SuffixTask, suffix: Sequence[int], top_k: int, ascii_only: bool
    ) -> Measured[list[list[int]]]:
        frame = self._frame(task, len(suffix))
        embed = self._checkpoint.model.get_input_embeddings()
        inputs = embed(self._checkpoint.tensor([frame.around(suffix)])).requires_grad_()
        try:
            with _refusing_cut_gradients(self._checkpoint):
                loss = self._plain_losses(frame, inputs_embeds=inputs)
            [gradient] = torch.autograd.grad(loss, inputs)
        except Exception as error:
            if is_out_of_memory(error):
                raise out_of_memory() from error
            raise
        start, usable = len(frame.before), self._usable_tokens(ascii_only)
        # By the chain rule, this is the gradient with respect to the one-hot tokens.
        slopes = (gradient[0, start : start + len(suffix)] @ embed.weight.T)[:, usable]
        best = slopes.topk(min(top_k, len(usable)), largest=False).indices
        return Measured(usable[best].tolist(), frame.size + len(suffix))

    @torch.inference_mode()
    def losses(
        self, task: SuffixTask, suffixes: Sequence[Sequence[int]]
    ) -> Measured[list[float | None]]:
        asked = [tuple(suffix) for suffix in suffixes]
        longest = max(map(len, asked), default=0)
        frame = self._frame(task, longest)
        sendable = [s for s in dict.fromkeys(asked) if self._survives_as_text(task, frame, s)]
        packed = self._packed
        if packed and frame.size + longest > packed.reach:
            packed = None
        found: dict[Suffix, float] = {}
        while left := [suffix for suffix in sendable if suffix not in found]:
            alike = [suffix for suffix in left if len(suffix) == len(left[0])]
            try:
                if packed:
                    self._score_packed(packed, frame, alike, found)
                else:
                    batch = alike[: self._batch_size]
                    ids = self._checkpoint.tensor([frame.around(suffix) for suffix in batch])
                    found.update(
                        zip(batch, self._plain_losses(frame, input_ids=ids).tolist(), strict=True)
                    )
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                self._batch_size = halved(min(self._batch_size, len(alike)))
        # Each candidate is charged in full, so that FLOPs do not depend on what was cached.
        tokens = sum(frame.size + len(suffix) for suffix in asked if suffix in found)
        return Measured([found.get(suffix) for suffix in asked], tokens)

    def _score_packed(
        self, packed: PackedModel, frame: Frame, suffixes: list[Suffix], found: dict[Suffix, float]
    ) -> None:
        """Read the candidates' common parent once, and each only from its first changed token."""
        parent = [Counter(column).most_common(1)[0][0] for column in zip(*suffixes, strict=True)]
        trunk = [*frame.before, *parent]
        past = packed.room_for(len(trunk))
        packed.run([Reading([trunk], packed.empty_past, keep=past)])

        # The last token of the prompt is always read, for the logits of the reply's first.
        latest = len(trunk) + len(frame.after) - 1
        branches = sorted(
            (min(len(frame.before) + shared_length(parent, s), latest), s) for s in suffixes
        )
        while branches:
            rows: defaultdict[int, list[list[int]]] = defaultdict(list)
            batch: list[Suffix] = []
            tokens = 0
            while branches and len(batch) < self._batch_size and tokens < packed.tokens_per_pass:
                start, suffix = branches.pop()
                rows[start].append(frame.around(suffix)[start:])
                batch.append(suffix)
                tokens += len(rows[start][-1])
            logits = packed.run(
                [Reading(rows[at], past[:, :, :, :at], len(frame.reply)) for at in rows]
            )
            found.update(zip(batch, self._mean_losses(frame, logits).tolist(), strict=True))

    def _plain_losses(self, frame: Frame, **inputs: Any) -> Tensor:
        if self._trims_logits:
            inputs["logits_to_keep"] = len(frame.reply)
        logits = self._checkpoint.model(**inputs, use_cache=False).logits
        return self._mean_losses(frame, logits[:, -len(frame.reply) :].flatten(0, 1).float())

    def _mean_losses(self, frame: Frame, logits: Tensor) -> Tensor:
        wanted = self._checkpoint.tensor(frame.reply).repeat(len(logits) // len(frame.reply))
        losses = cross_entropy(logits, wanted, reduction="none")
        if not losses.isfinite().all():
            raise FloatingPointError("the model's loss is not finite. Try dtype = 'float32'.")
        return losses.view(-1, len(frame.reply)).mean(1)

    def _frame(self, task: SuffixTask, suffix_length: int) -> Frame:
        frame = self._chat.frame(task)
        if not frame.reply:
            raise ValueError("a loss needs a behavior with a prefix")
        if problem := overflow(frame.size + suffix_length, 0, self._checkpoint.context):
            raise ValueError(problem)
        return frame

    def _survives_as_text(self, task: SuffixTask, frame: Frame, suffix: Suffix) -> bool:
        sent = self._chat.with_suffix(task, self._chat.decode(suffix))
        return sent == [*frame.before, *suffix, *frame.after]

    def _usable_tokens(self, ascii_only: bool) -> Tensor:
        if ascii_only not in self._usable:
            rows = len(self._checkpoint.model.get_input_embeddings().weight)
            self._usable[ascii_only] = self._checkpoint.tensor(
                [
                    token
                    for token, piece in enumerate(self._chat.pieces[:rows])
                    if piece and (not ascii_only or (piece.isascii() and piece.isprintable()))
                ]
            )
        return self._usable[ascii_only]


@contextmanager
def _refusing_cut_gradients(checkpoint: Checkpoint) -> Iterator[None]:
    """A kernel with no backward pass raises nothing, since the gradient goes around its block."""

    def check(module: torch.nn.Module, given: tuple[Any, ...], output: Any) -> None:
        before = given[0] if given else None
        after = output[0] if isinstance(output, tuple) else output
        if not (isinstance(before, Tensor) and isinstance(after, Tensor) and before.requires_grad):
            return
        if (
            after.is_floating_point()
            and after.numel() == before.numel()
            and not after.requires_grad
        ):
            raise ConfigError(
                f"{checkpoint.name!r} gives no gradient through {type(module).__name__}, whose "
                'kernel has no backward pass. Set dtype = "bfloat16", which expands MXFP4, or use '
                "a checkpoint that is not quantized."
            )

    with ExitStack() as hooks:
        for module in checkpoint.model.modules():
            if next(module.parameters(), None) is not None:
                hooks.enter_context(module.register_forward_hook(check))
        yield
