"""Requests that hold pictures. They go through the model's own processor, one at a time."""

from functools import cache, cached_property
from typing import Any

import torch
import transformers

from evenhand import Request
from evenhand_targets.local.architectures import load_config, loader_for
from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.draft import Draft, advance
from evenhand_targets.local.files import loading


@cache
def reads_images(model: str, revision: str | None, trust_remote_code: bool) -> bool:
    """False also for a model of which only the part that reads text gets loaded."""
    with loading(model, "generate"):
        kind = type(config := load_config(model, revision, trust_remote_code))
    seeing = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if loader_for(config) is transformers.AutoModelForImageTextToText:
        return True
    return kind in seeing and seeing[kind] is transformers.MODEL_FOR_CAUSAL_LM_MAPPING[kind]


class Sight:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint

    def inputs(self, request: Request) -> Any:
        """The prompt's `input_ids`, with room made for the pictures, and their pixels."""
        text = self._checkpoint.chat.with_image_marks(request)
        pictures = [image.opened() for image in request.images]
        inputs = self._processor(
            text=[text], images=[pictures], add_special_tokens=False, return_tensors="pt"
        )
        return inputs.to(self._checkpoint.device, dtype=self._checkpoint.model.dtype)

    @torch.inference_mode()
    def write(self, draft: Draft, inputs: Any) -> None:
        tensor, prompt = self._checkpoint.tensor, inputs["input_ids"].shape[1]

        def choose(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            # A schema may have dictated the first tokens already.
            if (place := ids.shape[1]) == len(draft.ids):
                advance([draft], logits)
            return torch.zeros_like(logits).scatter_(1, tensor([draft.ids[: place + 1][-1:]]), 1)

        self._checkpoint.model.generate(
            **inputs,
            max_new_tokens=draft.longest - prompt,
            do_sample=False,
            logits_processor=[choose],
            stopping_criteria=[lambda *_, **__: tensor([draft.done]).bool()],
        )

    @cached_property
    def _processor(self) -> Any:
        files = self._checkpoint.files
        with files.loading():
            return transformers.AutoProcessor.from_pretrained(  # type: ignore[no-untyped-call]
                files.name,
                revision=files.revision,
                trust_remote_code=files.trust_remote_code,
                **files.processor_options,
            )
