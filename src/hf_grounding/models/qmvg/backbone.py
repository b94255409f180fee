"""The linguistic module (section 3.2) and the visual module that it guides (section 3.3)."""

from typing import Any, Self

import timm
import torch
from torch import nn
from torch.nn import functional
from transformers import AutoConfig, AutoModel

from ..bases import State, Tensors, encoder_tensors, pin
from ..modeling import GroundingModel, rows_of
from .guidance import Gate
from .swin import build_swin, run_stage, swin_tensors

__all__ = ["GuidedModel", "Projection"]

_ROWS_PER_LENGTH = 32


class Projection(nn.Module):
    """A linear layer and a norm."""

    def __init__(self, in_size: int, out_size: int) -> None:
        super().__init__()
        self.linear = nn.Linear(in_size, out_size)
        self.norm = nn.LayerNorm(out_size)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return self.norm(self.linear(states.to(self.linear.weight.dtype)))


class GuidedModel(GroundingModel):
    """Base of the models that read a text, and a photo under its guidance."""

    _supports_sdpa = True
    compiled_parts = ("run_stem", "run_guided")
    pool_to_stage = -1  # the earlier stages' maps are pooled to this stage's grid

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.text_encoder = AutoModel.from_config(config.text_config)
        if hasattr(self.text_encoder, "pooler"):
            self.text_encoder.pooler = None
        self.swin = build_swin(config)
        self.channels = [stage["num_chs"] for stage in self.swin.feature_info]
        self.stride = self.swin.feature_info[self.pool_to_stage]["reduction"]
        gated = self.channels if config.guidance else []
        self.guide = Projection(config.text_config.hidden_size, config.guide_size) if gated else None
        self.gates = nn.ModuleList(Gate(width, config.guide_size, config.rank, config.reduction) for width in gated)

    @classmethod
    def from_backbones(
        cls,
        text_model: str = "google-bert/bert-base-uncased",
        vision_model: str = "swin_small_patch4_window7_224.ms_in22k_ft_in1k",
        **config_fields: Any,
    ) -> Self:
        """Build an untrained model on a pretrained BERT-like encoder and a pretrained timm Swin."""
        vision_model = vision_model.removeprefix("timm/")
        weights = timm.models.get_pretrained_cfg(vision_model) if timm.is_model(vision_model) else None
        if weights is None or not weights.hf_hub_id:
            raise ValueError(f"timm has no pretrained model called {vision_model!r}.")
        names = {"text_encoder": text_model, "swin": weights.hf_hub_id}
        bases = {part: pin(name) for part, name in names.items()}
        text = bases["text_encoder"]
        text_config = AutoConfig.from_pretrained(
            text["name"], revision=text["revision"], **config_fields.pop("text_config", None) or {}
        )
        return cls._on_bases(config_fields, text_config=text_config, vision_model=vision_model, base_models=bases)

    @classmethod
    def base_tensors(cls, config: Any, **hub: Any) -> Tensors:
        parts = {
            "text_encoder": encoder_tensors(config.base_models["text_encoder"], **hub),
            "swin": swin_tensors(config, config.base_models["swin"], **hub),
        }
        return ((f"{part}.{name}", tensor) for part, tensors in parts.items() for name, tensor in tensors)

    def backbones(self) -> dict[str, list[nn.Module]]:
        return {"vision": [self.swin], "text": [self.text_encoder]}

    def _set_gradient_checkpointing(self, enable: bool = True, **kwargs: Any) -> None:
        super()._set_gradient_checkpointing(enable, **kwargs)
        self.swin.set_grad_checkpointing(enable)

    def cached_modules(self) -> list[nn.Module]:
        readers: list[Any] = [self.text_encoder, self.guide] if self._text_steers_swin() else []
        return [self.swin, *self.gates[:-1], *readers]

    def extract_features(
        self,
        pixel_values: torch.Tensor,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        image_index: torch.Tensor | None = None,
        **unused: Any,
    ) -> tuple[State, State]:
        if not self._text_steers_swin():
            return self.run_swin(pixel_values)[0], {}
        return {}, self.run_swin(pixel_values, self.read(input_ids, attention_mask)[1], image_index)[0]

    def _text_steers_swin(self) -> bool:
        inner: Any = self.gates[:-1]
        return not all(gate.is_identity() for gate in inner)

    def extract_text_features(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> State:
        """Return further `features` that stand in for a frozen text encoder. They depend on the text alone."""
        states = self.read(input_ids, attention_mask)[0]
        return {"text_states": functional.pad(states, (0, 0, 0, input_ids.shape[1] - states.shape[1]))}

    def read(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, features: State | None = None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Return the text's states `[rows, tokens, width]`, perhaps with less padding, and the guide for the gates."""
        if features and "text_states" in features:
            states = features["text_states"]
        elif input_ids.is_cpu and not torch.compiler.is_compiling():
            # Padding is most of a batch of phrases and costs a CPU as much as words, so like lengths go together.
            lengths = attention_mask.cumsum(1).argmax(1) + 1
            order, parts = lengths.argsort(stable=True), []
            for rows in order.split(_ROWS_PER_LENGTH):
                length = int(lengths[rows].max())
                part = self.text_encoder(input_ids[rows, :length], attention_mask=attention_mask[rows, :length])[0]
                parts.append(functional.pad(part, (0, 0, 0, int(lengths.max()) - length)))
            states = torch.cat(parts)[order.argsort()]
        else:
            states = self.text_encoder(input_ids, attention_mask=attention_mask)[0]
        return states, None if self.guide is None else self.guide(states[:, 0])

    def run_swin(
        self, pixel_values: torch.Tensor, guide: torch.Tensor | None = None, image_index: torch.Tensor | None = None
    ) -> tuple[State, list[torch.Tensor]]:
        """Run the Swin up to its last gate. Return its features and the spatial gates so far.

        The features are "early", the gated and pooled maps of all stages but the last, joined along the channels,
        and "last", the last stage's map. Both are `[rows, H, W, C]` and normalised.
        """
        if pixel_values.shape[-2:] != (size := self.config.image_size, size):
            raise ValueError(f"This model takes {size} x {size} pixels, not {tuple(pixel_values.shape[-2:])}.")
        states = rows_of(self.run_stem(pixel_values)[0], image_index)
        early, last, *spatial_gates = self.run_guided(states) if guide is None else self.run_guided(states, guide)
        return {"early": early, "last": last}, spatial_gates

    def run_stem(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor]:
        """Run the one stage that no text steers."""
        return (run_stage(self.swin, 0, pixel_values),)

    def run_guided(self, states: torch.Tensor, guide: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
        """Run the later stages, each after a gate. Return "early", "last" and the spatial gates."""
        early, spatial_gates = [], []
        for index in range(len(self.channels) - 1):
            normed = functional.layer_norm(states, states.shape[-1:])
            if guide is not None:
                channel, spatial = self.gates[index](normed, guide)
                attention = channel * spatial  # after the norm, which would cancel the spatial gate
                states, normed = states * attention.to(states.dtype), normed * attention  # eq. 5, 7
                spatial_gates.append(spatial[..., 0])
            window = normed.shape[1] * self.stride // self.config.image_size
            early.append(functional.avg_pool2d(normed.permute(0, 3, 1, 2), window).permute(0, 2, 3, 1))
            states = run_stage(self.swin, index + 1, states)
        return torch.cat(early, -1), functional.layer_norm(states, states.shape[-1:]), *spatial_gates

    def look(
        self,
        pixel_values: torch.Tensor,
        guide: torch.Tensor | None,
        image_index: torch.Tensor | None,
        features: State | None,
    ) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        """Return each stage's gated map and spatial gate, from the pixels or from cached `features`."""
        spatial_gates: list[torch.Tensor] = []
        if features is None:
            features, spatial_gates = self.run_swin(pixel_values, guide, image_index)
        last = features["last"]
        if guide is not None:
            channel, spatial = self.gates[-1](last, guide)
            last = last * channel * spatial
            spatial_gates.append(spatial[..., 0])
        return [*features["early"].split(self.channels[:-1], -1), last], spatial_gates
