"""The convolutional segmentor: from a grid of cells to a mask four times as fine."""

import torch
from torch import nn
from torch.nn import functional

__all__ = ["MASK_STRIDE", "Appearance", "Segmentor", "thumbnail"]

MASK_STRIDE = 4


def thumbnail(pixel_values: torch.Tensor) -> torch.Tensor:
    """Return the photo at the mask's resolution."""
    return functional.avg_pool2d(pixel_values, MASK_STRIDE)


def _conv(in_size: int, out_size: int, stride: int = 1, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_size, out_size, 3, stride, padding=dilation, dilation=dilation)


class Appearance(nn.Module):
    """Projects a backbone's features to the cells that are decoded, and to the looks by which cells are grouped."""

    def __init__(self, in_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.linear = nn.Linear(in_size, 2 * size)
        self.dropout = nn.Dropout1d(dropout)

    def input_dtype(self) -> torch.dtype:
        """Return the precision that the mask head computes in, so that large features are cast only once."""
        device = self.linear.weight.device.type
        return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.linear.weight.dtype

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        cells, looks = self.linear(features).chunk(2, -1)
        return self.dropout(cells.mT).mT, functional.normalize(looks - looks.mean(1, keepdim=True), dim=-1)


class Spread(nn.Module):
    """Passes evidence between cells that look alike, then between neighbours, so that a peak grows to its object."""

    def __init__(self, size: int, dilation: int) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor(2.3))
        self.norm = nn.LayerNorm(size)
        self.alike = nn.Linear(size, size)
        self.whole = nn.Linear(size, size)
        self.near_norm = nn.LayerNorm(size)
        self.near = nn.Sequential(_conv(size, size), nn.GELU(), _conv(size, size, dilation=dilation))

    def forward(self, grid: torch.Tensor, looks: torch.Tensor) -> torch.Tensor:
        cells = self.norm(grid).flatten(1, 2)
        alike = (looks * self.log_sharpness.exp() @ looks.mT).softmax(-1) @ cells
        grid = grid + (self.alike(alike) + self.whole(cells.amax(1, keepdim=True))).view_as(grid)
        return grid + self.near(self.near_norm(grid).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class Segmentor(nn.Module):
    """Spreads the evidence over the grid, then upsamples it twice along the photo's own edges."""

    def __init__(self, size: int) -> None:
        super().__init__()
        half, quarter = size // 2, size // 4
        self.spreads = nn.ModuleList(Spread(size, dilation) for dilation in (2, 3))
        self.norm = nn.LayerNorm(size)
        self.edges = nn.ModuleList([_conv(3, quarter), _conv(quarter, half, stride=2)])
        self.narrow = nn.ModuleList([nn.Conv2d(size, half, 1), nn.Conv2d(half, quarter, 1)])
        self.refine = nn.ModuleList([_conv(half, half), _conv(quarter, quarter)])
        self.logits = nn.Conv2d(quarter, 1, 1)
        nn.init.constant_(self.logits.bias, -2.0)  # type: ignore[arg-type]  # most of a photo is not evidence

    def forward(self, cells: torch.Tensor, looks: torch.Tensor, photo: torch.Tensor) -> torch.Tensor:
        """Return float32 logits `[rows, H, W]` for a square grid of `cells` and the `thumbnail` `[rows, 3, H, W]`."""
        grid = cells.unflatten(1, (int(cells.shape[1] ** 0.5), -1))
        for spread in self.spreads:
            grid = spread(grid, looks)
        fine = functional.relu(self.edges[0](photo.contiguous(memory_format=torch.channels_last)))
        states = self.norm(grid).permute(0, 3, 1, 2)
        for narrow, refine, edges in zip(self.narrow, self.refine, (self.edges[1](fine), fine), strict=True):
            states = functional.interpolate(narrow(states), edges.shape[-2:], mode="bilinear")
            states = states + refine(functional.relu(states + edges))
        return self.logits(states)[:, 0].float()
