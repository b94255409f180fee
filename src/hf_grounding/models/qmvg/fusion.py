"""Multiscale fusion (section 3.3), and where each fused cell lies in the photo."""

import torch
from torch import nn

__all__ = ["Fusion", "photo_extent"]


def photo_extent(pixel_mask: torch.Tensor) -> torch.Tensor:
    """Return the photo's place on the canvas, `[photos, 2, 2]`: start and length along x, then along y."""
    covered = torch.stack([pixel_mask.amax(1), pixel_mask.amax(2)], 1).int()
    return torch.stack([covered.argmax(-1), covered.sum(-1)], -1)


class Fusion(nn.Module):
    """Joins the stages' maps into one sequence of tokens.

    The paper pools the running map and averages it with the next stage's, stage by stage. Pooling and the lateral
    layers are both linear, so here the maps come already pooled, which is the same function for far less work.
    """

    def __init__(self, channels: list[int], size: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.laterals = nn.ModuleList(nn.Linear(width, size) for width in channels)
        self.norm = nn.LayerNorm(size)

    def forward(self, maps: list[torch.Tensor], extent: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the tokens `[rows, cells, size]`, and which of them show a part of the photo `[rows, cells]`."""
        dtype = self.norm.weight.dtype
        fused, *coarser = (lateral(each.to(dtype)) for lateral, each in zip(self.laterals, maps, strict=True))
        for each in coarser:
            fused = (fused + each) / 2
        _, side, _, size = fused.shape

        # Positions are fractions of the photo, as the boxes are, wherever it lies on the canvas.
        start, length = extent.float().unsqueeze(-1).unbind(2)  # [rows, 2, 1]
        edges = torch.arange(side, device=fused.device) * self.stride - start  # [rows, 2, side]
        frequencies = torch.pi * 2 ** (torch.arange(size // 4, device=fused.device).float() * 20 / size - 1)
        angles = ((edges + self.stride / 2) / length)[..., None] * frequencies
        x, y = torch.cat([angles.sin(), angles.cos()], -1).unbind(1)
        position = torch.cat(torch.broadcast_tensors(x[:, None], y[:, :, None]), -1)
        in_x, in_y = ((edges > -self.stride) & (edges < length)).unbind(1)
        return (self.norm(fused) + position.to(dtype)).flatten(1, 2), (in_y[:, :, None] & in_x[:, None]).flatten(1)
