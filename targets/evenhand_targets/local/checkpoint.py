"""A model whose weights are on a device."""

import gc
from collections.abc import Callable
from typing import Any

import torch
import transformers
from transformers.quantizers.auto import AutoHfQuantizer
from transformers.utils.quantization_config import Mxfp4Config

from evenhand import ConfigError
from evenhand_targets.local.architectures import fetch_weights, loader_for, signature_of
from evenhand_targets.local.files import ModelFiles
from evenhand_targets.local.linear import speed_up_linear_layers


class Checkpoint:
    def __init__(self, files: ModelFiles, device: torch.device, dtype: str) -> None:
        self.name, self.device, self.read_json = files.name, device, files.read_json
        self.files, self.tokenizer, self.chat = files, files.tokenizer, files.chat
        self.signature = signature_of(files.name, files.commit)
        self.model = load_weights(files, device, dtype).eval().requires_grad_(False)
        speed_up_linear_layers(self.model)
        if device.type == "cuda":
            # cuDNN plans anew for each shape, and attention has another at every token.
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.config = self.model.config.get_text_config()
        self.context: int | None = getattr(self.config, "max_position_embeddings", None)
        ends = getattr(getattr(self.model, "generation_config", None), "eos_token_id", None)
        self.end_tokens = {
            self.tokenizer.eos_token_id,
            *(ends if isinstance(ends, list) else [ends]),
        }

    @property
    def rescales_past(self) -> int | None:
        """The length past which a batch's width changes each text's attention, if there is one."""
        if getattr(self.config, "attn_temperature_tuning", False):
            return int(self.config.floor_scale) - 1
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") != "longrope":
            return None
        return int(rope["original_max_position_embeddings"])

    def tensor(self, ids: Any) -> torch.Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self.device)

    def before_each_layer(self, check: Callable[[], None]) -> None:
        for stack in self.model.modules():
            if isinstance(stack, torch.nn.ModuleList):
                for layer in stack:
                    layer.register_forward_pre_hook(lambda *_: check())


def load_weights(files: ModelFiles, device: torch.device, dtype: str) -> Any:
    expanded: dict[str, Any] = {}
    if files.quantization == "mxfp4" and dtype != "auto":
        expanded["quantization_config"] = Mxfp4Config(dequantize=True)
    with files.loading():
        model, report = loader_for(files.config, files.task).from_pretrained(
            files.name,
            revision=files.revision,
            trust_remote_code=files.trust_remote_code,
            dtype=dtype,
            device_map=device,
            output_loading_info=True,
            **expanded,
        )
    # transformers fills these in at random. An embedder's pooler is never used.
    if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
        raise ConfigError(
            f"{files.name!r} is not a model for task = {files.task!r}: "
            f"it has no weights for {missing[0]}"
        )
    return model


def inspected(files: ModelFiles, device: torch.device, dtype: str) -> dict[str, Any]:
    """What the run records. Weights that are missing, or need a missing package, are refused."""
    with files.loading():
        fetch_weights(files.name, files.revision)
        settings = getattr(files.config, "quantization_config", None)
        if settings and AutoHfQuantizer.supports_quant_method(settings):  # type: ignore[no-untyped-call]
            quantizer = AutoHfQuantizer.from_config(settings, pre_quantized=True)
            quantizer.validate_environment(device_map={"": device}, weights_only=True)
    loaded_as = (files.config.dtype or dtype) if dtype == "auto" else dtype
    return {
        "parameters": files.parameters,
        "revision": files.commit,
        "device": str(device),
        "dtype": str(loaded_as).removeprefix("torch."),
        **({"quantization": files.quantization} if files.quantization else {}),
        "torch": str(torch.__version__),
        "transformers": transformers.__version__,
    }


def release_memory() -> None:
    """Give back the memory of freed models. torch would keep it from vLLM and other workers."""
    gc.collect()
    torch.cuda.empty_cache()


def choose_device(name: str) -> torch.device:
    if name == "auto":
        has_mps = torch.backends.mps.is_available()
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    try:
        return torch.empty(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0]
        raise ConfigError(f"torch cannot use device = {name!r}: {cause:.200}") from error
