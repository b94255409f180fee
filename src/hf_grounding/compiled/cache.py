"""Graphs on disk, under a digest of all that they depend on, so that a checkpoint is traced once."""

import hashlib
import logging
import os
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash
from filelock import FileLock

from ..digests import digest
from ..files import cache_folder
from .runtime import Graph
from .tracing import write_graphs

__all__ = ["cached_graphs"]

KEPT = 8  # entries; the least recently used go first
_SEAL = "digest"  # of an entry's graphs, written last
_FOLDERS = [Path(__file__).parents[1] / name for name in ("models", "compiled")]
_SOURCE = digest([file.read_bytes() for folder in _FOLDERS for file in sorted(folder.rglob("*.py"))])  # as imported

logger = logging.getLogger(__name__)


def cached_graphs(model: Any, processor: Any, int8: bool, model_digest: int) -> dict[str, Graph]:
    """Return the graph of each of the model's `compiled_parts`. A missing or damaged entry is made anew.

    `model_digest` is its `digest_model`, which reads every weight, and which the caller needs too.
    """
    entry = cache_folder("compiled") / f"{_key(model_digest, processor, int8):032x}"
    if not _is_whole(entry):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.parent / "lock"):
            if not _is_whole(entry):  # another process may have made it meanwhile
                _make(entry, model, processor, int8)
    with suppress(OSError):  # a read-only cache serves too
        os.utime(entry)
    return {name: Graph(entry / f"{name}.xml") for name in model.compiled_parts}


def _make(entry: Path, model: Any, processor: Any, int8: bool) -> None:
    logger.warning("Compiling the model for this CPU. That takes some seconds, and is needed only once.")
    shutil.rmtree(entry, ignore_errors=True)
    others = sorted(entry.parent.glob("[0-9a-f]" * 32), key=lambda other: other.stat().st_mtime, reverse=True)
    for other in others[KEPT - 1 :]:
        shutil.rmtree(other, ignore_errors=True)
    entry.mkdir()
    try:
        write_graphs(model, processor, int8, entry)
        (entry / _SEAL).write_bytes(_seal(entry))
    except BaseException:
        shutil.rmtree(entry, ignore_errors=True)
        raise


def _key(model_digest: int, processor: Any, int8: bool) -> int:
    libraries = [version(name) for name in ("torch", "timm", "transformers", "openvino")]
    return digest(model_digest, processor.image_size, int8, _SOURCE, libraries)


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _SEAL).read_bytes() == _seal(entry)
    except OSError:
        return False


def _seal(entry: Path) -> bytes:
    state: Any = xxhash.xxh3_128()
    for path in sorted([*entry.glob("*.xml"), *entry.glob("*.bin")]):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: state)
    return state.hexdigest().encode()
