"""The visual encoder (VE), the visual-based linguistic encoder (VLE) and the linguistic decoder (LD), from BLIP.

We run BLIP's layers ourselves. Its own forward pass drops the question's padding mask in the decoder, projects a
photo's keys and values again for every question, and has no fused attention.
"""

from typing import Any

import torch
from torch.nn import functional
from transformers import BlipForQuestionAnswering
from transformers.models.blip.modeling_blip import BlipAttention

from ..modeling import rows_of

__all__ = ["AnswerDecoder", "build_blip", "encode_photo", "encode_question"]

KeysValues = tuple[torch.Tensor, torch.Tensor]


class FusedAttention(BlipAttention):
    def forward(self, hidden_states: torch.Tensor, **kwargs: Any) -> tuple[torch.Tensor, None]:
        query, key, value = self.qkv(hidden_states).unflatten(-1, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        dropout = self.dropout.p if self.training else 0.0
        mixed = functional.scaled_dot_product_attention(query, key, value, dropout_p=dropout)
        return self.projection(mixed.transpose(1, 2).flatten(2)), None


def build_blip(config: Any) -> Any:
    blip = BlipForQuestionAnswering(config)
    for layer in blip.vision_model.encoder.layers:
        layer.self_attn = FusedAttention(config.vision_config)
    return blip


def encode_photo(vision: Any, pixel_values: torch.Tensor, levels: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the ViT's output `[photos, 1 + cells, width]` and its normalised `levels` `[photos, cells, n * width]`."""
    states, kept = vision.embeddings(pixel_values, interpolate_pos_encoding=True), []
    for level, layer in enumerate(vision.encoder.layers, 1):
        states = layer(states)
        if level in levels:
            kept.append(functional.layer_norm(states[:, 1:], states.shape[-1:]))
    return vision.post_layernorm(states), torch.cat(kept, -1)


def encode_question(
    encoder: Any, input_ids: torch.Tensor, valid: torch.Tensor, photos: torch.Tensor, image_index: torch.Tensor | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the evidence `[rows, tokens, width]`, and where the question looked `[rows, cells, 2 * layers * heads]`.

    Each head gives two maps: its mean over all tokens, and over the first two ([CLS] and the question word), which ask
    for the answer where the others name things.
    """
    states, maps = encoder.embeddings(input_ids), []
    photos = photos.to(states.dtype)
    groups = torch.stack([valid, valid & (valid.cumsum(1) <= 2)], 1).float()
    groups = (groups / groups.sum(-1, keepdim=True))[:, None]  # [rows, 1, 2, tokens]
    for layer in encoder.encoder.layer:
        states, _ = _attend(layer.attention, states, _project(layer.attention, states), valid[:, None, None])
        keys, values = (rows_of(each, image_index) for each in _project(layer.crossattention, photos))
        states, weights = _attend(layer.crossattention, states, (keys, values))
        states = layer.feed_forward_chunk(states)
        maps.append((groups @ weights.float())[..., 1:].flatten(1, 2))
    return states, torch.cat(maps, 1).mT


class AnswerDecoder:
    """Decodes the answers to one batch of evidence, keeping the keys and values of the tokens so far."""

    def __init__(self, blip: Any, evidence: torch.Tensor, valid: torch.Tensor) -> None:
        self.decoder, self.config = blip.text_decoder, blip.config.text_config
        self.layers = self.decoder.bert.encoder.layer
        evidence = evidence.to(self.decoder.dtype)
        self.memory = [_project(layer.crossattention, evidence) for layer in self.layers]
        self.valid = valid[:, None, None]
        self.past: dict[int, KeysValues] = {}
        self.length = 0
        self.start = torch.full((valid.shape[0], 1), self.config.bos_token_id, device=valid.device)

    def step(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return the logits `[rows, n, vocabulary]` that follow each of the next `tokens` `[rows, n]`."""
        states = self.decoder.bert.embeddings(tokens, cache_length=self.length)
        causal = tokens.new_ones(tokens.shape[1], self.length + tokens.shape[1]).tril(self.length).bool()
        self.length += tokens.shape[1]
        for index, layer in enumerate(self.layers):
            keys, values = _project(layer.attention, states)
            if index in self.past:
                keys, values = torch.cat([self.past[index][0], keys], 2), torch.cat([self.past[index][1], values], 2)
            self.past[index] = keys, values
            states, _ = _attend(layer.attention, states, (keys, values), causal)
            states, _ = _attend(layer.crossattention, states, self.memory[index], self.valid)
            states = layer.feed_forward_chunk(states)
        return self.decoder.cls(states).float()

    def loss(self, labels: torch.Tensor) -> torch.Tensor:
        """Return the mean cross-entropy of the tokens in `labels`, where -100 is padding; 0 if there are none."""
        logits = self.step(torch.cat([self.start, labels[:, :-1].clamp(min=0)], 1))
        total = functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")
        return total / (labels >= 0).sum().clamp(min=1)

    @torch.no_grad()
    def generate(self, max_length: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the greedy answers `[rows, tokens]`, and the probability of each as a whole."""
        tokens, sequence = self.start, list[torch.Tensor]()
        done, scores = torch.zeros_like(tokens, dtype=torch.bool), torch.ones_like(tokens, dtype=torch.float32)
        while len(sequence) < max_length and not done.all():
            probability, tokens = self.step(tokens).softmax(-1).max(-1)
            scores = scores * probability.masked_fill(done, 1)
            sequence.append(tokens.masked_fill(done, self.config.pad_token_id))
            done = done | (tokens == self.config.sep_token_id)
        return torch.cat(sequence, 1), scores[:, 0]


def _heads(block: Any, states: torch.Tensor) -> torch.Tensor:
    return states.unflatten(-1, (block.self.num_attention_heads, -1)).transpose(1, 2)


def _project(block: Any, states: torch.Tensor) -> KeysValues:
    return _heads(block, block.self.key(states)), _heads(block, block.self.value(states))


def _attend(
    block: Any, states: torch.Tensor, memory: KeysValues, allowed: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Run an attention block with its residual and norm. Return the new states and the attention weights."""
    query = _heads(block, block.self.query(states))
    scores = query @ memory[0].mT * query.shape[-1] ** -0.5
    weights = (scores if allowed is None else scores.masked_fill(~allowed, -torch.inf)).softmax(-1)
    return block.output((block.self.dropout(weights) @ memory[1]).transpose(1, 2).flatten(2), states), weights
