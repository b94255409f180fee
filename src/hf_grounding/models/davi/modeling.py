"""DaVI: a photo and a question in, an answer and the mask of its evidence out."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn
from torch.nn import functional
from transformers import BlipConfig, BlipForQuestionAnswering
from transformers.utils import ModelOutput, can_return_tuple

from ..bases import State, Tensors, file_tensors, pin
from ..modeling import GroundingModel, check_inputs, rows_of
from .blip import AnswerDecoder, build_blip, encode_photo, encode_question
from .configuration import DaVIConfig
from .decoder import VisualDecoder
from .loss import mask_loss
from .segmentor import Appearance, Segmentor, thumbnail

__all__ = ["DaVIModel", "DaVIOutput"]


@dataclass
class DaVIOutput(ModelOutput):
    """What `DaVIModel` and `GuidedSegmenterModel` return.

    Args:
        loss: With labels.
        mask_logits: `[rows, H, W]`, stretched over the whole photo.
        sequences: Without labels, `[rows, tokens]`, the answers. The baseline gives none.
        scores: Without labels, `[rows]`, each answer's probability; for the baseline, the mask's highest.
    """

    loss: torch.Tensor | None = None
    mask_logits: torch.Tensor | None = None
    sequences: torch.Tensor | None = None
    scores: torch.Tensor | None = None


class DaVIModel(GroundingModel):
    """Answer grounding by dual visual-linguistic interaction. One pass through the encoders serves both outputs."""

    config_class = DaVIConfig
    compiled_parts = ("run_vit",)
    _keep_in_fp32_modules_strict = ["appearance", "visual_decoder", "segmentor"]

    def __init__(self, config: DaVIConfig) -> None:
        super().__init__(config)
        self.blip = build_blip(config.blip_config)
        width = len(self.config.levels) * self.blip.config.vision_config.hidden_size
        self.appearance = Appearance(width, config.hidden_size, config.dropout)
        self.visual_decoder = VisualDecoder(config)
        self.segmentor = Segmentor(config.hidden_size)
        self.post_init()

    @classmethod
    def from_backbones(cls, blip_model: str = "Salesforce/blip-vqa-base", **config_fields: Any) -> Self:
        """Build a model with a pretrained BLIP, which answers, and an untrained mask decoder."""
        base = pin(blip_model)
        blip_config = BlipConfig.from_pretrained(base["name"], revision=base["revision"])
        return cls._on_bases(config_fields, blip_config=blip_config, base_models={"blip": base})

    @classmethod
    def base_tensors(cls, config: Any, **hub: Any) -> Tensors:
        for name, tensor in file_tensors(config.base_models["blip"], **hub):
            if name not in BlipForQuestionAnswering._tied_weights_keys and not name.endswith(".position_ids"):
                yield f"blip.{name}", tensor

    def backbones(self) -> dict[str, list[nn.Module]]:
        return {"vision": [self.blip.vision_model], "text": [self.blip.text_encoder, self.blip.text_decoder]}

    def cached_modules(self) -> list[nn.Module]:
        return [self.blip.vision_model, self.blip.text_encoder]

    def run_vit(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return encode_photo(self.blip.vision_model, pixel_values, self.config.levels)

    def extract_features(
        self,
        pixel_values: torch.Tensor,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        image_index: torch.Tensor | None = None,
    ) -> tuple[State, State]:
        photos, levels = self.run_vit(pixel_values)
        length = _length(attention_mask)
        evidence, maps = encode_question(
            self.blip.text_encoder, input_ids[:, :length], attention_mask[:, :length].bool(), photos, image_index
        )
        evidence = functional.pad(evidence, (0, 0, 0, input_ids.shape[1] - length))
        per_row = {"evidence": evidence, "maps": VisualDecoder.rescale(maps)}
        return {"levels": levels, "thumbnail": thumbnail(pixel_values)}, per_row

    def row_features(
        self, pixel_values: torch.Tensor, input_ids: torch.Tensor, attention_mask: torch.Tensor, image_index: Any
    ) -> State:
        """Run the encoders, and give each row its own and its photo's features."""
        per_photo, per_row = self.extract_features(pixel_values, input_ids, attention_mask, image_index)
        return per_row | {key: rows_of(each, image_index) for key, each in per_photo.items()}

    def decode_mask(self, features: State, valid: torch.Tensor) -> torch.Tensor:
        """Return the mask logits, given which tokens of the evidence are `valid`."""
        dtype = self.appearance.input_dtype()
        cells, looks = self.appearance(features["levels"].to(dtype))
        cells = self.visual_decoder(cells, features["evidence"].to(dtype), valid, features["maps"].to(dtype))
        return self.segmentor(cells, looks, features["thumbnail"].to(dtype))

    @can_return_tuple
    def forward(
        self,
        pixel_values: Any = None,
        input_ids: Any = None,
        attention_mask: torch.Tensor | None = None,
        image_index: torch.Tensor | None = None,
        labels: torch.Tensor | None = None,
        mask_labels: torch.Tensor | None = None,
        regions: torch.Tensor | None = None,
        features: State | None = None,
    ) -> DaVIOutput:
        """Answer each row's question and mask the evidence or, with labels, compute the loss.

        Args:
            pixel_values: `[photos, 3, size, size]`.
            input_ids, attention_mask: `[rows, tokens]`.
            image_index: `[rows]`, each row's photo, if they are not one to one.
            labels: `[rows, tokens]`, the answers with their closing [SEP]. -100 is padding, or a row with no answer.
            mask_labels, regions: As `mask_loss` takes them.
            features: In place of the photos, each row's tensors from `extract_features`.
        """
        attention_mask = check_inputs(pixel_values, input_ids, attention_mask, image_index, features)
        features = features or self.row_features(pixel_values, input_ids, attention_mask, image_index)
        valid = attention_mask[:, : _length(attention_mask)].bool()
        evidence = features["evidence"][:, : valid.shape[1]]
        logits = self.decode_mask(features | {"evidence": evidence}, valid)

        if labels is None and mask_labels is None:
            sequences, scores = AnswerDecoder(self.blip, evidence, valid).generate(self.config.max_answer_length)
            return DaVIOutput(None, logits, sequences, scores)
        loss = logits.new_zeros(())
        if mask_labels is not None:
            loss = self.config.mask_weight * mask_loss(logits, mask_labels, regions)
        # A decoder in training runs even with nothing to learn, since distributed training waits for its gradients.
        trained = any(parameter.requires_grad for parameter in self.blip.text_decoder.parameters())
        if labels is not None and (trained or (labels >= 0).any()):
            answer_loss = AnswerDecoder(self.blip, evidence, valid).loss(labels[:, : _length(labels >= 0)])
            loss = loss + self.config.answer_weight * answer_loss
        return DaVIOutput(loss, logits)


def _length(mask: torch.Tensor) -> int:
    """Return how many columns are left without the padding that all rows share; at least one."""
    if torch.compiler.is_compiling():  # a traced graph's shapes cannot depend on values
        return mask.shape[1]
    return int(mask.any(0).cumsum(0).argmax()) + 1
