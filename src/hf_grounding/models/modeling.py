"""What every model shares: strict loading, compact checkpoints, and the hooks that the trainer uses."""

import copy
import shutil
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from transformers import PreTrainedConfig, PreTrainedModel

from ..files import PathLike
from .bases import State, Tensors, quiet, weights_file
from .builtin import resolve_name
from .compact import LowRank, expand, shrink
from .shim import ShimMixin

__all__ = ["GroundingModel", "check_inputs", "rows_of"]

_ANY_REPO = ("cache_dir", "force_download", "local_files_only", "proxies", "token")
_THIS_REPO = ("revision", "subfolder")


def check_inputs(pixel_values: Any, input_ids: Any, attention_mask: Any, image_index: Any, features: Any) -> Any:
    """Raise unless every text has a photo. Return the attention mask, which is all ones by default."""
    if input_ids is None or (pixel_values is None and features is None):
        raise ValueError("The model needs pixel_values and input_ids, as its processor returns them.")
    if features is None and image_index is None and len(pixel_values) != len(input_ids):
        raise ValueError(f"Got {len(pixel_values)} photos for {len(input_ids)} texts, and no image_index to pair them.")
    return torch.ones_like(input_ids) if attention_mask is None else attention_mask


def rows_of(per_photo: torch.Tensor, image_index: torch.Tensor | None) -> torch.Tensor:
    """Give each row its photo's entry. Without an index, rows and photos are one to one."""
    return per_photo if image_index is None else per_photo[image_index]


class GroundingModel(ShimMixin, PreTrainedModel):
    """Base of our models. Modules initialise themselves when built; a load must fill every tensor."""

    main_input_name = "pixel_values"
    supports_gradient_checkpointing = True
    compiled_parts: tuple[str, ...]
    """The methods that run the image backbone. Each maps batches of tensors of fixed sizes to a tuple of such."""
    most_int8_noise = 0.03
    """The share by which int8 may move a layer's output. More would change masks and answers."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.low_rank: LowRank = {}

    @classmethod
    def base_tensors(cls, config: Any, **hub: Any) -> Tensors:
        """Yield the tensors of `config.base_models`, under this model's names."""
        raise NotImplementedError

    def backbones(self) -> dict[str, list[nn.Module]]:
        """Return the pretrained parts, under "vision" and "text"."""
        raise NotImplementedError

    def cached_modules(self) -> list[nn.Module]:
        """Return every module on which the result of `extract_features` depends."""
        raise NotImplementedError

    def extract_features(self, *args: Any, **inputs: Any) -> tuple[State, State]:
        """Return what `forward(features=...)` needs in place of the pixels: tensors per photo, and tensors per row."""
        raise NotImplementedError

    @property
    def dtype(self) -> torch.dtype:
        """The backbones' precision. The heads' may be higher."""
        return next(self.backbones()["vision"][0].parameters()).dtype

    def set_precision(self, dtype: torch.dtype) -> Self:
        """Cast the backbones, where the time goes, to `dtype`. The heads stay as they are."""
        for modules in self.backbones().values():
            nn.ModuleList(modules).to(dtype)
        return self

    def record_low_rank(self, name: str, up: torch.Tensor, down: torch.Tensor) -> None:
        """Note that `up @ down` was added to the weight `name`, so that a compact save can store the factors."""
        up, down = up.detach().float().cpu(), down.detach().float().cpu()
        if name in self.low_rank:
            up, down = torch.cat([self.low_rank[name][0], up], 1), torch.cat([self.low_rank[name][1], down])
        self.low_rank[name] = up, down

    def _init_weights(self, module: nn.Module) -> None:
        if restore_buffers := getattr(module, "init_non_persistent_buffers", None):  # timm's; empty after a load
            restore_buffers()

    def _untied_state(self) -> State:
        return {name: tensor for name, tensor in self.state_dict().items() if name not in self.all_tied_weights_keys}

    @classmethod
    def _on_bases(cls, config_fields: dict[str, Any], **fixed: Any) -> Self:
        """Build an untrained model and load its base models into it."""
        model = cls(cls.config_class.from_fields(**config_fields | fixed))
        base = dict(cls.base_tensors(model.config))
        wanted = {name for name in model._untied_state() if name.split(".")[0] in model.config.base_models}
        shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
        if odd := sorted(wanted ^ base.keys()) or [name for name in base if base[name].shape != shapes[name]]:
            raise ValueError(f"The base models do not fit this config, as in {odd[:3]}.")
        model.load_state_dict(base, strict=False)
        return model.eval()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: PathLike | None, *args: Any, **kwargs: Any) -> Any:
        """Load a full or a compact checkpoint. A tensor that is missing, unknown or of the wrong shape is an error."""
        name = pretrained_model_name_or_path and resolve_name(pretrained_model_name_or_path)
        wants_report = kwargs.pop("output_loading_info", False)
        hub = {key: kwargs.pop(key) for key in _ANY_REPO + _THIS_REPO if key in kwargs}
        config = kwargs.pop("config", None)
        if not isinstance(config, PreTrainedConfig):
            dtypes = {key: kwargs.pop(key) for key in ("dtype", "torch_dtype") if key in kwargs}
            config, kwargs = cls.config_class.from_pretrained(config or name, return_unused_kwargs=True, **hub | kwargs)
            kwargs |= dtypes

        source, low_rank = name, LowRank()
        try:
            if name and config.compact_tensors:
                source, config = None, copy.deepcopy(config)
                kwargs["state_dict"], low_rank = cls._read_compact(name, config, hub, kwargs.get("dtype"))
                config.compact_tensors = 0
            kwargs |= {"config": config, "output_loading_info": True, "ignore_mismatched_sizes": True}
            with quiet():
                model, report = super().from_pretrained(source, *args, **hub | kwargs)
        except SafetensorError as error:
            raise ValueError(f"The weights of {name} are cut or damaged: {error}") from error

        for fault in ("missing", "unexpected", "mismatched"):
            if keys := sorted(map(str, report[f"{fault}_keys"])):
                raise ValueError(f"The weights of {name} do not fit its config: {len(keys)} {fault}, as {keys[:3]}.")
        model.low_rank = low_rank
        model.name_or_path = model.config.name_or_path = name or ""
        return (model, report) if wants_report else model

    @classmethod
    def _read_compact(cls, name: PathLike, config: Any, hub: dict[str, Any], dtype: Any) -> tuple[State, LowRank]:
        stored = load_file(weights_file(name, **hub), backend="pread")
        if len(stored) != config.compact_tensors:  # else a lost update would quietly leave the base's weight
            raise ValueError(
                f"The weights of {name} do not fit its config: {len(stored)} tensors in place of "
                f"{config.compact_tensors}, so some are missing or unexpected."
            )
        base = cls.base_tensors(config, **{key: hub[key] for key in _ANY_REPO if key in hub})
        return expand(stored, base, dtype if isinstance(dtype, torch.dtype) else torch.float32)

    def save_pretrained(
        self,
        save_directory: PathLike,
        *args: Any,
        compact: bool = False,
        compact_dtype: torch.dtype | None = None,
        **kwargs: Any,
    ) -> None:
        """Save a full checkpoint or, with `compact`, only what differs from the base models, in `compact_dtype`."""
        if compact:
            if not self.config.base_models:
                raise ValueError("This model was not built from pretrained backbones, so it has no compact form.")
            state = kwargs.get("state_dict") or self._untied_state()
            kwargs["state_dict"] = shrink(state, dict(self.base_tensors(self.config)), self.low_rank, compact_dtype)
            self.config.compact_tensors = len(kwargs["state_dict"])
        try:
            super().save_pretrained(save_directory, *args, **kwargs | {"save_original_format": False})
        finally:
            self.config.compact_tensors = 0
        for file in Path(save_directory).glob("model*.safetensors"):  # safetensors lets only their owner read them
            shutil.copymode(Path(save_directory, "config.json"), file)
