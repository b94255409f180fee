"""Writing files without losing any."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import constants

__all__ = ["PathLike", "atomic_path", "cache_folder", "refuse_overwrite"]

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, with the same suffix, that replaces it if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def cache_folder(kind: str) -> Path:
    """Where we keep things of one kind that can be made again."""
    return Path(os.environ.get("HF_GROUNDING_CACHE") or Path(constants.HF_HOME, "hf_grounding")).expanduser() / kind


def refuse_overwrite(output: PathLike, *inputs: PathLike) -> None:
    """Raise if `output` is one of `inputs`, under any name or link."""
    for source in inputs:
        if os.path.exists(output) and os.path.exists(source) and os.path.samefile(output, source):
            raise ValueError(f"The output {output} would overwrite the input {source}. Choose another name.")
