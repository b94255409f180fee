"""What every model's config holds."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self

from huggingface_hub.errors import StrictDataclassError
from transformers import PreTrainedConfig

from .shim import SHIM, ShimMixin

__all__ = ["FORMAT_VERSION", "GroundingConfig"]

FORMAT_VERSION = 1


@contextmanager
def _typed() -> Iterator[None]:
    try:
        yield
    except StrictDataclassError as error:
        raise ValueError(f"The model's config is not valid: {' '.join(str(error).split())}") from error


class GroundingConfig(ShimMixin, PreTrainedConfig):
    """Base of our configs.

    Args:
        format_version: The checkpoint format. A newer one than this release knows is refused.
        base_models: The pretrained backbones, as `{attribute: {"name", "revision"}}`; empty if they began random.
        origin: The built-in checkpoint that these weights descend from, if any. Its data's terms carry over.
        compact_tensors: How many tensors a compact checkpoint's file holds; 0 in a full checkpoint.
        image_size: The side of the square that the model sees.
        max_text_length: Longer texts are cut to this many tokens, the two special ones included.
    """

    format_version: int = FORMAT_VERSION
    base_models: dict | None = None
    origin: str | None = None
    compact_tensors: int = 0
    image_size: int = 640
    max_text_length: int = 40

    def __post_init__(self, **kwargs: Any) -> None:
        self.require_positive("image_size", "max_text_length")
        self.base_models = self.base_models or {}
        family = type(self).__name__.removesuffix("Config")
        kwargs["auto_map"] = {f"Auto{part}": f"{SHIM}.{family}{part}" for part in ("Config", "Model", "Processor")}
        super().__post_init__(**kwargs)

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        if (version := config_dict.get("format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(
                f"This checkpoint has format version {version}, and this hf_grounding reads up to {FORMAT_VERSION}. "
                "Upgrade hf_grounding."
            )
        if (found := config_dict.get("model_type", cls.model_type)) != cls.model_type:
            raise ValueError(f"This checkpoint holds a {found!r} model, not a {cls.model_type!r} one.")
        with _typed():
            return super().from_dict(config_dict, **kwargs)

    @classmethod
    def from_fields(cls, **fields: Any) -> Self:
        """Build a config. A misspelt field, which transformers would ignore, is an error."""
        cls.check_fields(fields)
        with _typed():
            return cls(**fields)

    @classmethod
    def check_fields(cls, names: Iterable[str]) -> None:
        if unknown := sorted(set(names) - cls.__dataclass_fields__.keys()):
            raise ValueError(f"{cls.__name__} has no field {', '.join(unknown)}.")

    def require_positive(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field) < 1:
                raise ValueError(f"{field} must be at least 1, not {getattr(self, field)}.")
