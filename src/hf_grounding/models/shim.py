"""Lets a saved checkpoint load with `trust_remote_code=True` and no import.

Its `auto_map` points at a one-line file that imports the installed package, so no copy of our code goes stale.
"""

from pathlib import Path
from typing import Any

from ..files import PathLike
from .builtin import refuse_builtin, resolve_name

__all__ = ["SHIM", "ShimMixin"]

SHIM = "auto_grounding"


class ShimMixin:
    """First base of every config, model and processor: knows the built-in names and saves the shim."""

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Do nothing: the stock method makes every later save copy our source files."""

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: PathLike | None, *args: Any, **kwargs: Any) -> Any:
        name = pretrained_model_name_or_path and resolve_name(pretrained_model_name_or_path)
        return super().from_pretrained(name, *args, **kwargs)  # type: ignore[misc]

    def save_pretrained(self, save_directory: PathLike, *args: Any, **kwargs: Any) -> Any:
        refuse_builtin(save_directory)
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        Path(save_directory, f"{SHIM}.py").write_text("from hf_grounding import *  # noqa: F403\n")
        return super().save_pretrained(save_directory, *args, **kwargs)  # type: ignore[misc]

    def _get_files_timestamps(self, working_dir: PathLike) -> dict[str, float]:
        """Count the shim as new, so that `save_pretrained(push_to_hub=True)` uploads it."""
        stamps = super()._get_files_timestamps(working_dir)  # type: ignore[misc]
        return {name: stamp for name, stamp in stamps.items() if name != f"{SHIM}.py"}
