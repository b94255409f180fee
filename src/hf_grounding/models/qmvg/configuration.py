"""QMVG's settings."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from ..configuration import GroundingConfig

__all__ = ["GuidedConfig", "QMVGConfig"]


class GuidedConfig(GroundingConfig):
    """A text encoder, and a Swin that the text guides.

    Args:
        text_config: The config of any BERT-like encoder.
        vision_model: The timm name of any Swin.
        vision_args: Further arguments of `timm.create_model`, such as `drop_path_rate`.
        guidance: Whether the text gates the Swin's stages. Off, it is the paper's ablation.
        rank: The rank of the matrices that dynamic linear layers generate.
        guide_size: The width to which the text's [CLS] state is projected before it generates them.
        reduction: By how much a channel gate narrows its input.
    """

    sub_configs_defaults = {"text_config": SubConfigSpec(config_class=AutoConfig, model_type="bert")}

    text_config: dict | PreTrainedConfig | None = None
    vision_model: str = "swin_small_patch4_window7_224"
    vision_args: dict | None = None
    guidance: bool = True
    rank: int = 8
    guide_size: int = 128
    reduction: int = 16

    def __post_init__(self, **kwargs: Any) -> None:
        self.vision_args = self.vision_args or {}
        self.require_positive("rank", "guide_size", "reduction")
        super().__post_init__(**kwargs)


@strict
class QMVGConfig(GuidedConfig):
    """Settings of `QMVGModel`, beside those of `GuidedConfig` and `GroundingConfig`.

    Args:
        hidden_size, num_heads, ffn_size, dropout: The shape of a reasoning stage.
        num_stages: How many reasoning stages there are. One is the paper's ablation.
        l1_weight, giou_weight: The weights of each stage's box losses (eq. 10).
        score_weight: The weight of the score's loss.
    """

    model_type = "qmvg"

    hidden_size: int = 256
    num_heads: int = 8
    ffn_size: int = 1024
    dropout: float | int = 0.1
    num_stages: int = 6
    l1_weight: float | int = 5.0
    giou_weight: float | int = 2.0
    score_weight: float | int = 3.0

    def __post_init__(self, **kwargs: Any) -> None:
        self.require_positive("hidden_size", "num_heads", "num_stages")
        if self.hidden_size % 4 or self.hidden_size % self.num_heads:
            raise ValueError(f"hidden_size={self.hidden_size} must be a multiple of 4 and of {self.num_heads} heads.")
        super().__post_init__(**kwargs)
