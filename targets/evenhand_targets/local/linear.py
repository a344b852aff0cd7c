"""Faster linear layers for float32 on x86 processors.

torch multiplies through MKL, which lays each matrix out anew at every call and uses its widest
instructions only on Intel's processors. oneDNN, which torch also ships, takes a matrix that was
laid out once. These are the operators that `torch.compile` uses for frozen weights.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

_TYPICAL_ROWS = 64
_SMALLEST_WITH_AVX2 = 2**22
"""Where MKL's instructions are as wide as oneDNN's, it is the quicker on a smaller matrix."""


def speed_up_linear_layers(model: nn.Module) -> None:
    instructions = torch.backends.cpu.get_cpu_capability()
    smallest = _SMALLEST_WITH_AVX2 if instructions == "AVX2" else 0
    if "AVX" in instructions and _operators_work():
        # By name, so that each old matrix is freed before the next is copied.
        for name in [name for name, layer in model.named_modules() if _gains(layer, smallest)]:
            model.set_submodule(name, _Linear(model.get_submodule(name)))


def _operators_work() -> bool:
    """They are private. Where one has gone or changed, a model keeps torch's own layers."""
    layer = nn.Linear(2, 3, device="meta").to_empty(device="cpu").requires_grad_(False)
    layer.weight.copy_(torch.arange(6).view(3, 2))
    layer.bias.fill_(1)
    try:
        faster, rows = _Linear(layer), torch.eye(2)
        return torch.equal(faster(rows), layer(rows)) and torch.equal(faster.weight, layer.weight)
    except (AttributeError, RuntimeError, TypeError):
        return False


def _gains(layer: nn.Module, smallest: int) -> bool:
    if type(layer) is not nn.Linear or layer.weight.numel() < smallest:
        return False
    return layer.weight.is_cpu and layer.weight.dtype == torch.float32


class _Linear(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self.bias = layer.bias
        self._matrix = torch.ops.mkldnn._reorder_linear_weight(layer.weight, _TYPICAL_ROWS)

    @cached_property
    def weight(self) -> Tensor:
        """For the few architectures that read a layer's matrix themselves."""
        with torch.inference_mode(False):
            weight: Tensor = self._matrix.to_dense()
        return weight

    def forward(self, rows: Tensor) -> Any:
        multiply = _Differentiable.apply if rows.requires_grad else _multiply
        return multiply(rows, self._matrix, self.bias)


def _multiply(rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(rows, matrix, bias, "none", [], "")


class _Differentiable(torch.autograd.Function):
    """With respect to the rows alone, which is all that a suffix's gradient needs."""

    @staticmethod
    def forward(context: Any, rows: Tensor, matrix: Tensor, bias: Tensor | None) -> Any:
        context.matrix = matrix
        return _multiply(rows, matrix, bias)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        return slopes @ context.matrix.to_dense(), None, None
