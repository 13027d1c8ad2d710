"""Fits a model to the processor that it runs on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, cast

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from expel.models.local.quantized import BLOCK, TYPICAL_ROWS, QuantizedLinear

_LARGE = 10**9


def load(kind: Any, name: str, dtype: torch.dtype | None = None) -> Any:
    """On CUDA or MPS where there is one, in the precision that it was saved in. Otherwise on the CPU."""
    if accelerator := torch.accelerator.current_accelerator(check_available=True):
        return kind.from_pretrained(name, dtype=dtype or "auto").to(accelerator)
    return kind.from_pretrained(name, dtype=dtype or fastest_dtype())


def fast_attention() -> AbstractContextManager[object]:
    """Leaves out cuDNN's kernel. It is planned anew for each length of text, which takes longer than the whole pass."""
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.OVERRIDEABLE, SDPBackend.MATH]
    return sdpa_kernel(kernels)


def fastest_dtype() -> torch.dtype:
    """bfloat16 is faster where the processor has it, and far slower where it does not."""
    features = torch.cpu.get_capabilities()
    return torch.bfloat16 if features.get("avx512_bf16") or features.get("amx_bf16") else torch.float32


def pack_weights(model: torch.nn.Module) -> None:
    """Lays out the linear layers for oneDNN, which nearly doubles float32 speed on AMD processors.

    The operators are those that `torch.compile` uses, without its need for a compiler. They are not public, so
    where they are missing or refuse a layer, the rest stays as it is.
    """
    if _runs_on_x86():
        with suppress(AttributeError, RuntimeError):
            _replace_linear(model, _PackedLinear)


def needs_8_bits(parameters: int) -> bool:
    return parameters > _LARGE and _runs_on_x86()


def quantize(model: torch.nn.Module) -> None:
    _replace_linear(model, lambda layer: layer if layer.in_features % BLOCK else QuantizedLinear(layer))
    model.float()


def _runs_on_x86() -> bool:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return not accelerator and torch.cpu.get_capabilities().get("architecture") == "x86_64"


def _replace_linear(model: torch.nn.Module, make: Callable[[torch.nn.Linear], torch.nn.Module]) -> None:
    """One at a time, so that each old layer is freed before the next is copied."""
    for name in [name for name, layer in model.named_modules() if type(layer) is torch.nn.Linear]:
        model.set_submodule(name, make(cast(torch.nn.Linear, model.get_submodule(name))))


class _PackedLinear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), TYPICAL_ROWS)
        self.bias = layer.bias
        self(layer.weight.new_zeros(1, layer.in_features))  # Fails now, if it is going to.

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs
