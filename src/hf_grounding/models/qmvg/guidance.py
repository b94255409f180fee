"""Query-guided attention: the dynamic linear layer (eq. 1) and the channel and spatial gates (eq. 2-7)."""

import torch
from torch import nn
from torch.nn import functional

__all__ = ["DynamicLinear", "Gate"]


class DynamicLinear(nn.Module):
    """A linear layer whose weight and bias the text generates, as a low-rank factor times a learned basis (eq. 1)."""

    def __init__(self, in_size: int, out_size: int, guide_size: int, rank: int, start_at_zero: bool = False) -> None:
        super().__init__()
        self.generator = nn.Linear(guide_size, (in_size + 1) * rank)
        self.basis = nn.Parameter(nn.init.orthogonal_(torch.empty(rank, out_size)))
        if start_at_zero:  # only ever one of the two factors: with both at zero, neither would get a gradient
            nn.init.zeros_(self.generator.weight)
            nn.init.zeros_(self.generator.bias)

    def forward(self, inputs: torch.Tensor, guide: torch.Tensor) -> torch.Tensor:
        """Map `inputs` `[rows, n, in_size]` to `[rows, n, out_size]`, each row by its `guide` `[rows, guide_size]`."""
        factor = self.generator(guide).unflatten(1, (-1, len(self.basis)))
        weight, bias = factor[:, :-1] * inputs.shape[-1] ** -0.5, factor[:, -1:]
        return (inputs @ weight.to(inputs.dtype) + bias) @ self.basis

    def is_zero(self) -> bool:
        return not (self.generator.weight.any() or self.generator.bias.any())


class Gate(nn.Module):
    """The attention that follows a Swin stage.

    Both gates are `2 sigmoid(.)` of layers that start at zero, so an untrained gate leaves a pretrained Swin as it is.
    """

    def __init__(self, channels: int, guide_size: int, rank: int, reduction: int) -> None:
        super().__init__()
        narrow = max(channels // reduction, 4)
        self.squeeze = DynamicLinear(channels, narrow, guide_size, rank)
        self.excite = DynamicLinear(narrow, channels, guide_size, rank, start_at_zero=True)
        self.spatial = DynamicLinear(channels, 1, guide_size, rank=1, start_at_zero=True)

    def forward(self, normed: torch.Tensor, guide: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the channel gate `[rows, 1, 1, C]` and the spatial gate `[rows, H, W, 1]` of `[rows, H, W, C]`."""
        cells = normed.flatten(1, 2)
        pooled = torch.stack([cells.amax(1), cells.mean(1)], 1).to(guide.dtype)
        excited = self.excite(functional.relu(self.squeeze(pooled, guide)), guide)  # eq. 2, 3
        channel = (2 * excited.sum(1, keepdim=True).sigmoid()).to(cells.dtype)  # eq. 4
        spatial = (2 * self.spatial(cells * channel, guide).sigmoid()).to(cells.dtype)  # eq. 5, 6
        return channel[:, None], spatial.unflatten(1, normed.shape[1:3])

    def is_identity(self) -> bool:
        return self.excite.is_zero() and self.spatial.is_zero()
