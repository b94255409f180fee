"""A timm Swin that runs one stage at a time, so that gates fit between its stages."""

import inspect
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import nn
from transformers.utils import cached_file

from ..bases import State, fetching

__all__ = ["build_swin", "run_stage", "swin_state"]

_UNUSED = ("norm.", "head.")


def build_swin(config: Any) -> Any:
    """Build the config's Swin without its final norm and classifier. Its windows are laid out for `image_size`."""
    if not (timm.is_model(config.vision_model) and config.vision_model.startswith("swin")):
        raise ValueError(f"vision_model must be one of timm's Swin models, not {config.vision_model!r}.")
    swin: Any = timm.create_model(config.vision_model, img_size=config.image_size, num_classes=0, **config.vision_args)
    swin.norm = swin.head = nn.Identity()
    if config.image_size % (stride := swin.feature_info[-1]["reduction"]):
        raise ValueError(f"image_size must be a multiple of {stride}, not {config.image_size}.")
    return swin


def run_stage(swin: Any, index: int, inputs: torch.Tensor) -> torch.Tensor:
    """Run one stage: from pixels (the first) or from the stage before, to `[batch, H, W, C]`."""
    if index == 0:
        inputs = swin.patch_embed(inputs.to(swin.patch_embed.proj.weight.dtype))
    if hasattr(swin, "layers"):
        return swin.layers[index](inputs)
    return swin.stages[index](inputs.permute(0, 3, 1, 2) if index else inputs).permute(0, 2, 3, 1)  # swinv2_cr


def swin_state(config: Any, base: dict[str, Any], **hub: Any) -> State:
    """Return the pretrained tensors that `build_swin(config)` takes."""
    with fetching(base):
        path = cached_file(base["name"], "model.safetensors", revision=base["revision"], **hub)
    with torch.device("meta"):
        swin = build_swin(config)
    family: Any = inspect.getmodule(swin)
    state = {name: tensor for name, tensor in load_file(path).items() if not name.startswith(_UNUSED)}
    return family.checkpoint_filter_fn(state, swin)  # timm's own renaming, and resizing to our windows
