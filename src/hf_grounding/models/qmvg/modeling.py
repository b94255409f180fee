"""QMVG: a photo and a phrase in, a box out."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from transformers.utils import ModelOutput, can_return_tuple

from ..bases import State
from ..modeling import check_inputs, rows_of
from .backbone import GuidedModel, Projection
from .configuration import QMVGConfig
from .decoder import ReasoningStage
from .fusion import Fusion, photo_extent
from .loss import grounding_loss

__all__ = ["QMVGModel", "QMVGOutput"]


@dataclass
class QMVGOutput(ModelOutput):
    """What `QMVGModel` returns. Boxes are centre x, centre y, width and height, as fractions of the photo.

    Args:
        loss: With `labels`.
        pred_boxes: `[rows, 4]`, the last stage's.
        scores: `[rows]`, the chance that the box is right.
        logits: `[rows]`, the scores' log-odds.
        stage_boxes: `[rows, stages, 4]`.
        gate_maps: With `output_attentions`, each Swin stage's spatial gate `[rows, H, W]` over the canvas, in 0-2.
        image_attentions: With `output_attentions`, `[rows, stages, H, W]` over the canvas.
        text_attentions: With `output_attentions`, `[rows, stages, tokens]`.
    """

    loss: torch.Tensor | None = None
    pred_boxes: torch.Tensor | None = None
    scores: torch.Tensor | None = None
    logits: torch.Tensor | None = None
    stage_boxes: torch.Tensor | None = None
    gate_maps: tuple[torch.Tensor, ...] | None = None
    image_attentions: torch.Tensor | None = None
    text_attentions: torch.Tensor | None = None


class QMVGModel(GuidedModel):
    """Visual grounding by query guidance and multi-stage reasoning, with a score."""

    config_class = QMVGConfig
    most_int8_noise = 0.12  # a box is pooled from the whole grid, and bears more than a mask
    _keep_in_fp32_modules_strict = [
        "guide",
        "gates",
        "words",
        "fusion",
        "target",
        "reasoning",
        "box_head",
        "score_head",
    ]

    def __init__(self, config: QMVGConfig) -> None:
        super().__init__(config)
        size = config.hidden_size
        self.words = Projection(self.config.text_config.hidden_size, size)
        self.fusion = Fusion(self.channels, size, self.stride)
        self.target = nn.Parameter(torch.zeros(1, size))
        self.reasoning = nn.ModuleList(ReasoningStage(config) for _ in range(config.num_stages))
        self.box_head = nn.Sequential(
            nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 4)
        )
        self.score_head = nn.Linear(size, 1)
        self.post_init()

    def extract_features(  # type: ignore[override]
        self, pixel_mask: torch.Tensor, **inputs: torch.Tensor
    ) -> tuple[State, State]:
        per_photo, per_row = super().extract_features(**inputs)
        return per_photo | {"extent": photo_extent(pixel_mask)}, per_row

    @can_return_tuple
    def forward(
        self,
        pixel_values: Any = None,
        input_ids: Any = None,
        attention_mask: torch.Tensor | None = None,
        pixel_mask: torch.Tensor | None = None,
        image_index: torch.Tensor | None = None,
        labels: torch.Tensor | None = None,
        features: State | None = None,
        output_attentions: bool = False,
    ) -> QMVGOutput:
        """Find each row's phrase.

        Args:
            pixel_values: `[photos, 3, size, size]`.
            input_ids, attention_mask: `[rows, tokens]`.
            pixel_mask: `[photos, size, size]`, true on the photo and false on the padding.
            image_index: `[rows]`, each row's photo, if they are not one to one.
            labels: `[rows, 4]`, boxes like `pred_boxes`, or NaN where the thing is absent.
            features: In place of the three photo arguments, each row's tensors from `extract_features`.
            output_attentions: Whether to return the gates' maps and the stages' attention.
        """
        attention_mask = check_inputs(pixel_values, input_ids, attention_mask, image_index, features)
        states, guide = self.read(input_ids, attention_mask, features)
        maps, gate_maps = self.look(pixel_values, guide, image_index, features)
        if features is not None:
            extent = features["extent"]
        elif pixel_mask is not None:
            extent = rows_of(photo_extent(pixel_mask), image_index)
        else:
            extent = input_ids.new_tensor([0, self.config.image_size]).expand(len(input_ids), 2, 2)

        words = self.words(states), attention_mask[:, : states.shape[1]].bool()
        cells = self.fusion(maps, extent)
        stages, target = [], self.target.expand(input_ids.shape[0], -1)
        for stage in self.reasoning:
            stages.append(stage(target, words, cells))
            target = stages[-1][0]
        targets, text_attentions, image_attentions = (torch.stack(each, 1) for each in zip(*stages, strict=True))

        with torch.autocast(targets.device.type, enabled=False):  # bfloat16 would move a box by pixels
            targets = targets.to(self.target.dtype)
            boxes = self.box_head(targets).float().sigmoid()
            logits = self.score_head(targets[:, -1]).float()[:, 0]
            loss = None if labels is None else grounding_loss(boxes, logits, labels, self.config)
        attentions = {}
        if output_attentions or self.config.output_attentions:
            attentions = {
                "gate_maps": tuple(gate.float() for gate in gate_maps),
                "image_attentions": image_attentions.unflatten(-1, maps[-1].shape[1:3]),
                "text_attentions": nn.functional.pad(text_attentions, (0, input_ids.shape[1] - states.shape[1])),
            }
        return QMVGOutput(loss, boxes[:, -1], logits.sigmoid(), logits, boxes, **attentions)  # type: ignore[arg-type]
