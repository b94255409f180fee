"""The DaVI paper's single-interaction baseline: the question guides the visual encoder, and there is no answer."""

from typing import Any

import torch
from torch.nn import functional
from transformers.utils import can_return_tuple

from ..bases import State
from ..modeling import check_inputs, rows_of
from ..qmvg.backbone import GuidedModel
from .configuration import GuidedSegmenterConfig
from .loss import mask_loss
from .modeling import DaVIOutput
from .segmentor import Appearance, Segmentor, thumbnail

__all__ = ["GuidedSegmenterModel"]


class GuidedSegmenterModel(GuidedModel):
    """QMVG's language encoder and guided Swin, under DaVI's segmentor."""

    config_class = GuidedSegmenterConfig
    pool_to_stage = -2
    _keep_in_fp32_modules_strict = ["guide", "gates", "appearance", "segmentor"]

    def __init__(self, config: GuidedSegmenterConfig) -> None:
        super().__init__(config)
        self.appearance = Appearance(sum(self.channels), config.hidden_size, config.dropout)
        self.segmentor = Segmentor(config.hidden_size)
        self.post_init()

    def extract_features(self, pixel_values: torch.Tensor, *args: Any, **inputs: Any) -> tuple[State, State]:
        per_photo, per_row = super().extract_features(pixel_values, *args, **inputs)
        return per_photo | {"thumbnail": thumbnail(pixel_values)}, per_row

    @can_return_tuple
    def forward(
        self,
        pixel_values: Any = None,
        input_ids: Any = None,
        attention_mask: torch.Tensor | None = None,
        image_index: torch.Tensor | None = None,
        mask_labels: torch.Tensor | None = None,
        regions: torch.Tensor | None = None,
        features: State | None = None,
    ) -> DaVIOutput:
        """Mask each row's evidence. The arguments are `DaVIModel`'s."""
        attention_mask = check_inputs(pixel_values, input_ids, attention_mask, image_index, features)
        _, guide = self.read(input_ids, attention_mask, features)
        (*early, last), _ = self.look(pixel_values, guide, image_index, features)
        last = functional.interpolate(last.permute(0, 3, 1, 2), early[0].shape[1:3], mode="bilinear")
        photo = features["thumbnail"] if features else rows_of(thumbnail(pixel_values), image_index)
        dtype = self.appearance.input_dtype()
        maps = torch.cat([each.to(dtype) for each in (*early, last.permute(0, 2, 3, 1))], -1)
        logits = self.segmentor(*self.appearance(maps.flatten(1, 2)), photo.to(dtype))
        loss = None if mask_labels is None else mask_loss(logits, mask_labels, regions)
        return DaVIOutput(loss, logits, None, logits.amax((1, 2)).sigmoid())
