"""The models, their registration with the Auto classes, and loading by name."""

import os
from typing import Any, NamedTuple

from transformers import AutoConfig, AutoModel, AutoProcessor, PreTrainedConfig

from ..files import PathLike
from .builtin import BUILTIN, resolve_name
from .davi import (
    DaVIConfig,
    DaVIModel,
    DaVIProcessor,
    GuidedSegmenterConfig,
    GuidedSegmenterModel,
    GuidedSegmenterProcessor,
)
from .qmvg import QMVGConfig, QMVGModel, QMVGProcessor

__all__ = ["FAMILIES", "Family", "family_of", "load_model", "load_processor"]


class Family(NamedTuple):
    """The classes of one architecture."""

    config: Any
    model: Any
    processor: Any


FAMILIES = {
    family.config.model_type: family
    for family in (
        Family(QMVGConfig, QMVGModel, QMVGProcessor),
        Family(DaVIConfig, DaVIModel, DaVIProcessor),
        Family(GuidedSegmenterConfig, GuidedSegmenterModel, GuidedSegmenterProcessor),
    )
}

for _model_type, _family in FAMILIES.items():
    AutoConfig.register(_model_type, _family.config)
    AutoModel.register(_family.config, _family.model)
    AutoProcessor.register(_family.config, _family.processor)


def family_of(name: PathLike) -> Family:
    """Return the classes of a checkpoint: a built-in name, a folder or a Hub id."""
    name = resolve_name(name)
    if os.path.exists(name) and not os.path.isfile(os.path.join(name, "config.json")):
        raise ValueError(f"{name} is not a checkpoint: that is a folder with a config.json.")
    try:
        model_type = PreTrainedConfig.get_config_dict(name)[0].get("model_type")
    except OSError as error:
        raise OSError(
            f"Cannot load {name} as a checkpoint folder, a Hub model or a built-in name ({', '.join(BUILTIN)}): "
            + str(error).splitlines()[0]
        ) from error
    if model_type not in FAMILIES:
        raise ValueError(f"{name} holds a {model_type!r} model, not one of ours ({', '.join(FAMILIES)}).")
    return FAMILIES[model_type]


def load_model(name: PathLike, **kwargs: Any) -> Any:
    """Like `AutoModel.from_pretrained`, but the built-in names work in any folder."""
    return family_of(name).model.from_pretrained(name, **kwargs)


def load_processor(name: PathLike, **kwargs: Any) -> Any:
    """Like `AutoProcessor.from_pretrained`, but the built-in names work in any folder."""
    return family_of(name).processor.from_pretrained(name, **kwargs)
