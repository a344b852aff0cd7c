"""Many texts in one forward pass, with no padding.

The model's own layers see one long row of tokens. Only attention, which transformers lets us
replace, knows where one text ends and the next begins.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from evenhand import log
from evenhand_targets.local.attention import BatchCache, Layer, Reading
from evenhand_targets.local.checkpoint import Checkpoint

TOKENS_PER_PASS = {"cpu": 512}
"""Work is added to a pass up to about this size. A CPU slows down once it outgrows its cache."""
TOKENS_PER_ACCELERATED_PASS = 8192

_ATTENTION = "evenhand_packed"
_UNSUPPORTED = ("softcap", "s_aux", "position_bias")


class PackedModel:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.tokens_per_pass = TOKENS_PER_PASS.get(
            checkpoint.device.type, TOKENS_PER_ACCELERATED_PASS
        )
        modules = checkpoint.model.modules()
        self._tuned = [one for one in modules if getattr(one, "attn_temperature_tuning", False)]
        self.empty_past, windows = self._inspect_attention()
        """The keys and values of no text."""
        limits = [
            checkpoint.rescales_past,
            getattr(checkpoint.config, "attention_chunk_size", None),
        ]
        # Some models apply their window only through a mask, which the packed pass does not build.
        if windows != _windows_of(checkpoint.config):
            limits += [getattr(checkpoint.config, "sliding_window", None), *windows]
        self.reach: int = min(filter(None, limits), default=2**62)
        """The longest text for which the packed pass gives the model's own logits."""

    def room_for(self, tokens: int) -> Tensor:
        layers, _, heads, _, width = self.empty_past.shape
        return self.empty_past.new_empty(layers, 2, heads, tokens, width)

    def run(self, parts: Sequence[Reading | BatchCache]) -> Tensor:
        """The wanted logits of all the parts, in order."""
        tokens = [part.tokens() for part in parts]
        sizes, layers = [len(of_part) for of_part in tokens], count()

        def attend(query: Tensor, fresh: Tensor, scale: float | None, window: int | None) -> Tensor:
            layer = Layer(next(layers), scale, window)
            queries, keys_and_values = torch.split(query, sizes), torch.split(fresh, sizes, dim=1)
            shares = zip(parts, queries, keys_and_values, strict=True)
            outputs = [part.attend(layer, q, kv) for part, q, kv in shares]
            return torch.cat(outputs) if outputs[1:] else outputs[0]

        return self._forward([token for of_part in tokens for token in of_part], attend)

    def _forward(
        self, tokens: Sequence[tuple[int, int, bool]], attend: Callable[..., Tensor]
    ) -> Tensor:
        ids, positions, wanted = self._checkpoint.tensor(tokens).T
        with self._attention_replaced():
            output = self._checkpoint.model(
                input_ids=ids[None],
                position_ids=positions[None],
                logits_to_keep=wanted.nonzero()[:, 0],
                use_cache=False,
                attend=attend,
            )
        logits: Tensor = output.logits[0].float()
        return logits

    @contextmanager
    def _attention_replaced(self) -> Iterator[None]:
        """Llama 4's scaling by place in the row is switched off. Within `reach`, it should be 1."""
        config = self._checkpoint.config
        usual, config._attn_implementation = config._attn_implementation, _ATTENTION
        for layer in self._tuned:
            layer.attn_temperature_tuning = False
        try:
            yield
        finally:
            config._attn_implementation = usual
            for layer in self._tuned:
                layer.attn_temperature_tuning = True

    def _inspect_attention(self) -> tuple[Tensor, list[int | None]]:
        """A past of no tokens, and the sliding window that each layer asks for."""
        seen, windows = [], []

        def note(query: Tensor, fresh: Tensor, _: float | None, window: int | None) -> Tensor:
            seen.append(fresh[:, :0].transpose(1, 2))
            windows.append(window)
            return query

        self._forward([(0, 0, True)], note)
        if len(seen) != self._checkpoint.config.num_hidden_layers:
            raise NotImplementedError("not every layer has attention that can be replaced")
        return torch.stack(seen), windows


def _windows_of(config: Any) -> list[int | None]:
    window = getattr(config, "sliding_window", None) or None
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    return [window if kind == "sliding_attention" else None for kind in kinds]


@torch.inference_mode()
def packed_if_exact(checkpoint: Checkpoint) -> PackedModel | None:
    """The fast path, for an architecture on which it gives the logits of a plain pass."""
    try:
        packed = PackedModel(checkpoint)
        _compare_with_plain(packed, checkpoint)
    except Exception as error:
        log.info("using transformers' own generation loop", model=checkpoint.name, why=str(error))
        return None
    return packed


def _compare_with_plain(packed: PackedModel, checkpoint: Checkpoint) -> None:
    text = [*checkpoint.chat.document("One, two, three, four, five")]
    past, cache = packed.room_for(len(text) - 1), BatchCache(packed.empty_past)
    packed.run([Reading([text[:-1]], packed.empty_past, keep=past)])
    cache.reserve(1, len(text))
    cache.add(text, past)
    ours = packed.run([Reading([text[2:]], past[:, :, :, :2]), cache])
    plain = checkpoint.model(checkpoint.tensor([text]), use_cache=False).logits[0, -1].float()
    tolerance = 1e-3 if checkpoint.model.dtype == torch.float32 else 0.1
    if not (ours - plain).square().mean().sqrt() <= tolerance * plain.std():
        raise NotImplementedError("its logits change when texts are packed")


def _attention(
    module: object,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    attend: Callable[..., Tensor],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("its attention has a bias, a cap or sinks")
    fresh = torch.cat([key.transpose(1, 2), value.transpose(1, 2)])
    output = attend(query[0].transpose(0, 1), fresh, scaling, sliding_window or None)
    return output[None].contiguous(), None


AttentionInterface.register(_ATTENTION, _attention)
