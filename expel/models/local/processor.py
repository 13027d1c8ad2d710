"""Fits a model to the processor that it runs on."""

from contextlib import AbstractContextManager, suppress
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_TYPICAL_ROWS = 64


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
    if next(model.parameters()).device.type != "cpu" or torch.cpu.get_capabilities().get("architecture") != "x86_64":
        return
    with suppress(AttributeError, RuntimeError):
        for parent in list(model.modules()):
            for name, layer in list(parent.named_children()):
                if type(layer) is torch.nn.Linear:
                    setattr(parent, name, _PackedLinear(layer))


class _PackedLinear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS)
        self.bias = layer.bias
        self(layer.weight.new_zeros(1, layer.in_features))  # Fails now, if it is going to.

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")
        return outputs
