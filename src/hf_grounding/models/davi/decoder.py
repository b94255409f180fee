"""The linguistic-based visual decoder (LVD): the photo's cells are the queries, and they attend to the evidence."""

from typing import Any

import torch
from torch import nn

__all__ = ["VisualDecoder"]

_FLOOR = 0.1  # as a share of uniform attention; differences far below it are noise


class Layer(nn.Module):
    """Cross-attention and a feed-forward network, as in the question's encoder but with the roles exchanged."""

    def __init__(self, size: int, heads: int) -> None:
        super().__init__()
        self.attn_norm = nn.LayerNorm(size)
        self.attn = nn.MultiheadAttention(size, heads, batch_first=True)
        self.ffn = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))

    def forward(self, cells: torch.Tensor, evidence: torch.Tensor, valid: torch.Tensor) -> torch.Tensor:
        cells = cells + self.attn(self.attn_norm(cells), evidence, evidence, ~valid, need_weights=False)[0]
        return cells + self.ffn(cells)


class VisualDecoder(nn.Module):
    """Turns the language-oriented evidence back into a grid."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        text, size = config.blip_config.text_config, config.hidden_size
        self.evidence = nn.Sequential(nn.Dropout(config.dropout), nn.Linear(text.hidden_size, size), nn.LayerNorm(size))
        maps = 2 * text.num_hidden_layers * text.num_attention_heads
        self.maps = None
        if config.attention_maps:
            self.maps = nn.Sequential(nn.Linear(maps, 2 * size), nn.GELU(), nn.Linear(2 * size, size))
        self.layers = nn.ModuleList(Layer(size, config.num_heads) for _ in range(config.num_layers))

    @staticmethod
    def rescale(maps: torch.Tensor) -> torch.Tensor:
        """Put attention `[rows, cells, n]` on a log scale, on which uniform attention is near 0."""
        return (maps * maps.shape[1] + _FLOOR).log()

    def forward(
        self, cells: torch.Tensor, evidence: torch.Tensor, valid: torch.Tensor, maps: torch.Tensor
    ) -> torch.Tensor:
        """Update `cells` `[rows, cells, size]` by the `valid` tokens of the `evidence`, and by the rescaled `maps`."""
        if self.maps is not None:
            cells = cells + self.maps(maps)
        evidence = self.evidence(evidence)
        for layer in self.layers:
            cells = layer(cells, evidence, valid)
        return cells
