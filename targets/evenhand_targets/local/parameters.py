"""How many weights a token passes through, which is the N of a FLOP count."""

import re
from typing import Any

import torch

from evenhand_targets.local.architectures import loader_for

_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
_EXPERTS_PER_TOKEN = ("num_experts_per_tok", "top_k_experts", "moe_topk", "moe_top_k", "moe_k")
_OF_A_MIXTURE = re.compile("expert|moe")
_OF_ONE_EXPERT = re.compile(r"\.experts\.\d+\.")


def empty_model(config: Any, task: str = "generate", trust_remote_code: bool = False) -> Any:
    """The model's shapes, with no weights. It is not quantized, which would hide their number."""
    with torch.device("meta"):
        return loader_for(config, task).from_config(config, trust_remote_code=trust_remote_code)


def active_parameters(model: Any) -> int | None:
    """Without embeddings and the output layer. None for a mixture whose routing is not known."""
    tables = [module for module in model.modules() if isinstance(module, torch.nn.Embedding)]
    left_out = {id(table.weight) for table in [*tables, model.get_output_embeddings()] if table}
    text = model.config.get_text_config()
    reader = model if text is model.config else model.get_decoder()
    weights = {name: w for name, w in reader.named_parameters() if id(w) not in left_out}
    total = sum(int(weight.numel()) for weight in weights.values())

    experts, used = _setting(text, _EXPERTS), _setting(text, _EXPERTS_PER_TOKEN)
    routed = sum(int(w.numel()) for name, w in weights.items() if _is_routed(name, w, experts))
    if routed and experts and used:
        return total - round(routed * (1 - used / experts))
    return None if routed or any(map(_OF_A_MIXTURE.search, weights)) else total


def weight_bytes(model: Any, dtype: str) -> int:
    """An estimate, which is low for a quantization that does not say how many bits it keeps."""
    bits = 32 if dtype == "float32" else 16
    if quantized := getattr(model.config, "quantization_config", None):
        bits = quantized.get("bits") or (8 if quantized.get("quant_method") == "fp8" else 4)
    return int(model.num_parameters() * bits / 8)


def _setting(config: Any, names: tuple[str, ...]) -> int | None:
    values = (getattr(config, name, None) for name in names)
    return next((value for value in values if isinstance(value, int) and value), None)


def _is_routed(name: str, weight: torch.Tensor, experts: int | None) -> bool:
    """Experts are numbered modules, or lie stacked in one tensor."""
    if _OF_ONE_EXPERT.search(name):
        return True
    if re.search("router|shared|conv", name) or weight.dim() < 2:
        return False
    return ".experts." in name or (weight.dim() == 3 and len(weight) == experts)
