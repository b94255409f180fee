"""Multi-stage reasoning (section 3.4, eq. 8-9): one query reads the words, then the photo, again and again."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional

__all__ = ["ReasoningStage"]


class QueryAttention(nn.Module):
    """Multi-head attention of a single query.

    With one query, the key and value projections can be applied to the query and to the result instead of to every
    token. That is the same function at a small part of the cost. A key bias would cancel in the softmax.
    """

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(size, size)
        self.key = nn.Linear(size, size, bias=False)
        self.value = nn.Linear(size, size)
        self.output = nn.Linear(size, size)
        self.dropout = nn.Dropout(dropout)

    def forward(self, query: torch.Tensor, tokens: torch.Tensor, valid: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return what `query` `[rows, size]` gathers from `tokens` `[rows, n, size]`, and its attention `[rows, n]`."""
        query = self.query(query).unflatten(1, (self.heads, -1))
        keys, values = (layer.weight.unflatten(0, (self.heads, -1)) for layer in (self.key, self.value))
        probes = torch.einsum("rhd,hds->rhs", query * query.shape[-1] ** -0.5, keys)
        weights = (probes @ tokens.mT).masked_fill(~valid[:, None], -torch.inf).softmax(-1)
        gathered = torch.einsum("rhs,hds->rhd", self.dropout(weights) @ tokens, values)
        return self.output(gathered.flatten(1) + self.value.bias), weights.mean(1)


class ReasoningStage(nn.Module):
    """One of the decoder's stages."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        size = config.hidden_size
        self.text_attn = QueryAttention(size, config.num_heads, config.dropout)
        self.text_norm = nn.LayerNorm(size)
        self.image_attn = QueryAttention(size, config.num_heads, config.dropout)
        self.attn_norm = nn.LayerNorm(size)
        self.fc1 = nn.Linear(size, config.ffn_size)
        self.fc2 = nn.Linear(config.ffn_size, size)
        self.ffn_norm = nn.LayerNorm(size)
        self.dropout = nn.Dropout(config.dropout)
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(
        self, target: torch.Tensor, words: tuple[torch.Tensor, torch.Tensor], cells: tuple[torch.Tensor, torch.Tensor]
    ) -> tuple[torch.Tensor, ...]:
        """Return the next target and its attention to `words` and `cells`, each a pair of tokens and validity."""
        read, text_attention = self.text_attn(target, *words)
        seen, image_attention = self.image_attn(self.text_norm(target + read), *cells)
        target = self.attn_norm(target + seen)  # eq. 8
        target = self.ffn_norm(target + self.fc2(self.dropout(functional.relu(self.fc1(target)))))  # eq. 9
        return target, text_attention, image_attention
