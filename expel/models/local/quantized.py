"""Linear layers in 8 bits, for a model that would be too slow and too large on a processor in 32."""

from functools import reduce

import torch

BLOCK, TYPICAL_ROWS, _ZERO = 128, 64, 128
_HADAMARD = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 7) / BLOCK**0.5


class QuantizedLinear(torch.nn.Module):
    """Weights and inputs are turned by one rotation, which keeps their products and evens out a few huge inputs."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        features = torch.cpu.get_capabilities()
        # Without VNNI, two products are added in 16 bits, so the weights must leave one bit free.
        largest = 127 if features.get("avx512_vnni") or features.get("avx_vnni") else 63
        weights, steps = _rounded(layer.weight.detach().float(), largest)
        self._packed = torch.ops.onednn.qlinear_prepack(weights.to(torch.int8), [TYPICAL_ROWS, layer.in_features])
        self._steps, self._zeros = steps.squeeze(1), torch.zeros(layer.out_features, dtype=torch.long)
        self.bias = layer.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        rows, steps = _rounded(inputs.flatten(0, -2), 127)
        quantized = (rows + _ZERO).to(torch.uint8), 1.0, _ZERO, self._packed, self._steps, self._zeros
        plain_floats: tuple[object, ...] = None, 1.0, 0, torch.float32, "none", [], ""
        outputs: torch.Tensor = torch.ops.onednn.qlinear_pointwise(*quantized, *plain_floats) * steps
        outputs = outputs.view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs + self.bias


def _rounded(rows: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Whole numbers, and for each row the size of a step."""
    turned = (rows.reshape(-1, BLOCK) @ _HADAMARD).view(rows.shape)
    steps = turned.abs().amax(1, keepdim=True).clamp(min=1e-12) / largest
    return turned.div_(steps).round_(), steps
