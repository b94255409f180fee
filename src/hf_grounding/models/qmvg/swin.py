"""A timm Swin that runs one stage at a time, so that gates fit between its stages."""

import inspect
from typing import Any

import timm
import torch
from timm.models.swin_transformer import SwinTransformerBlock, WindowAttention, window_partition
from torch import nn
from torch.nn import functional

from ..bases import Tensors, file_tensors

__all__ = ["build_swin", "run_stage", "swin_tensors"]

_UNUSED = ("norm.", "head.")


class AlignedWindowAttention(WindowAttention):
    """timm's window attention, with the keys padded to a multiple of 16.

    A window's 49 keys fill no whole number of vector registers. On a CPU, 64 with 15 masked take half the time.
    """

    def forward(self, x: torch.Tensor, mask: torch.Tensor | None = None) -> torch.Tensor:
        if not x.is_cpu:
            return super().forward(x, mask)
        spare = 0 if torch.compiler.is_compiling() else -x.shape[1] % 16  # compilers do as well without
        query, key, value = (
            part.unflatten(-1, (self.num_heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, -1)
        )
        key, value = (functional.pad(each, (0, 0, 0, spare)) for each in (key, value))
        bias = self._get_rel_pos_bias() if mask is None else self._get_rel_pos_bias() + mask[:, None]
        bias = functional.pad(bias.to(query.dtype), (0, spare), value=-torch.inf)  # [1 or windows, heads, 49, 64]
        if mask is not None:
            bias = bias.expand(x.shape[0] // len(mask), *bias.shape).flatten(0, 1)
        scores = (query * self.scale @ key.mT).add_(bias)
        mixed = self.attn_drop(scores.softmax(-1)) @ value
        return self.proj_drop(self.proj(mixed.transpose(1, 2).flatten(2)))


class GatheringBlock(SwinTransformerBlock):
    """timm's block. In inference on a CPU, one lookup takes the place of its copies that shift and cut the windows."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        grid, tokens = x.shape[1:3], x.flatten(1, 2)
        padded = any(side % window for side, window in zip(grid, self.window_size, strict=True))
        if padded or self.training or self.dynamic_mask or torch.is_grad_enabled() or not x.is_cpu:
            return super().forward(x)
        cells = torch.arange(tokens.shape[1]).view(1, *grid, 1).roll([-shift for shift in self.shift_size], (1, 2))
        order = window_partition(cells, self.window_size).flatten()
        windows = self.norm1(tokens).index_select(1, order).view(-1, self.window_area, x.shape[-1])
        tokens = tokens + self.attn(windows, self.attn_mask).view_as(tokens).index_select(1, order.argsort())
        return (tokens + self.mlp(self.norm2(tokens))).view_as(x)


def build_swin(config: Any) -> Any:
    """Build the config's Swin without its final norm and classifier. Its windows are laid out for `image_size`."""
    if not (timm.is_model(config.vision_model) and config.vision_model.startswith("swin")):
        raise ValueError(f"vision_model must be one of timm's Swin models, not {config.vision_model!r}.")
    swin: Any = timm.create_model(config.vision_model, img_size=config.image_size, num_classes=0, **config.vision_args)
    swin.norm = swin.head = nn.Identity()
    faster = {WindowAttention: AlignedWindowAttention, SwinTransformerBlock: GatheringBlock}
    for module in swin.modules():
        module.__class__ = faster.get(type(module), type(module))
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


def swin_tensors(config: Any, base: dict[str, Any], **hub: Any) -> Tensors:
    """Yield the pretrained tensors that `build_swin(config)` takes."""
    with torch.device("meta"):
        swin = build_swin(config)
    family: Any = inspect.getmodule(swin)
    state = {name: tensor for name, tensor in file_tensors(base, **hub) if not name.startswith(_UNUSED)}
    yield from family.checkpoint_filter_fn(state, swin).items()  # timm renames them, and resizes them to our windows
