"""The checkpoints that ship inside the package."""

import os
from pathlib import Path

from ..files import PathLike

__all__ = ["BUILTIN", "refuse_builtin", "resolve_name"]

_FOLDER = Path(__file__).resolve().parents[1] / "checkpoints"
BUILTIN = {name: _FOLDER / name for name in ("qmvg-swin-s", "davi-base")}


def resolve_name(name: PathLike) -> str:
    """Turn a built-in name into its folder. A local folder of that name wins, as it does in transformers."""
    name = os.fspath(name)
    return str(BUILTIN[name]) if name in BUILTIN and not os.path.isdir(name) else name


def refuse_builtin(folder: PathLike) -> None:
    """Raise if writing to `folder` would change a built-in checkpoint."""
    if Path(folder).resolve().is_relative_to(_FOLDER):
        raise ValueError(f"{folder} is part of a built-in checkpoint, which is read-only. Choose another folder.")
