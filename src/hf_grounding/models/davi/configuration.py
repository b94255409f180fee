"""The settings of DaVI and of its paper's baseline."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import BlipConfig, PreTrainedConfig

from ..configuration import GroundingConfig
from ..qmvg.configuration import GuidedConfig

__all__ = ["DaVIConfig", "GuidedSegmenterConfig"]


@strict
class DaVIConfig(GroundingConfig):
    """Settings of `DaVIModel`, beside those of `GroundingConfig`.

    Args:
        blip_config: The visual encoder, the visual-based linguistic encoder and the answer decoder.
        levels: The ViT layers, counted from 1, whose features the mask is decoded from.
        attention_maps: Whether the mask decoder also sees where the question attended. Off, it is the paper's form.
        hidden_size, num_heads, num_layers, dropout: The shape of the linguistic-based visual decoder.
        max_answer_length: The most tokens that an answer is given.
        answer_weight, mask_weight: The weights of the two losses.
    """

    model_type = "davi"
    sub_configs_defaults = {"blip_config": BlipConfig}

    blip_config: dict | PreTrainedConfig | None = None
    image_size: int = 384
    levels: list[int] | None = None
    attention_maps: bool = True
    hidden_size: int = 64
    num_heads: int = 2
    num_layers: int = 1
    dropout: float | int = 0.1
    max_answer_length: int = 20
    answer_weight: float | int = 1.0
    mask_weight: float | int = 1.0

    def __post_init__(self, **kwargs: Any) -> None:
        self.require_positive("hidden_size", "num_heads", "num_layers", "max_answer_length")
        super().__post_init__(**kwargs)
        vision = self.blip_config.vision_config  # type: ignore[union-attr]
        depth = vision.num_hidden_layers
        self.levels = sorted(set(self.levels or [(depth + 1) // 2, depth]))
        if not 1 <= self.levels[0] <= self.levels[-1] <= depth:
            raise ValueError(f"levels must lie between 1 and {depth}, not {self.levels}.")
        if self.image_size % vision.patch_size:
            raise ValueError(f"image_size must be a multiple of {vision.patch_size}, not {self.image_size}.")


@strict
class GuidedSegmenterConfig(GuidedConfig):
    """Settings of `GuidedSegmenterModel`, beside those of `GuidedConfig`.

    Args:
        hidden_size, dropout: The segmentor's width, and the dropout of its input.
    """

    model_type = "guided-segmenter"

    image_size: int = 448
    hidden_size: int = 64
    dropout: float | int = 0.1
