"""Linear layers for few tokens, where the time goes into reading the weights."""

from collections.abc import Iterable

import torch
from torch import nn

__all__ = ["pack_linears"]

_USUAL_TOKENS = 8


class PackedLinear(nn.Linear):
    """Keeps its weight in oneDNN's own layout, into which `nn.Linear` copies it at every call.

    The two operators are those that `torch.compile` emits for a frozen linear layer.
    """

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def pack_linears(modules: Iterable[nn.Module]) -> None:
    """Pack the plain linear layers within `modules`, in place."""
    for layer in nn.ModuleList(modules).modules():
        if type(layer) is nn.Linear:
            packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_TOKENS)
            del layer.weight
            layer.weight, layer.__class__ = packed, PackedLinear
