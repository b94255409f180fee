"""Tensors on disk, found by a digest of whatever they were computed from."""

import os
import pickle
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from ..files import atomic_path

Tensors = dict[str, Tensor]

_SHARD_BYTES = 256 * 2**20
_SHARD_SECONDS = 60  # the most work that a killed run loses


def write_tensors(content: Any, path: Path) -> None:
    """`torch.save`, so that `path` is always whole: the old content or the new."""
    try:
        with atomic_path(path) as temporary, open(temporary, "wb") as file:
            torch.save(content, file)
            file.flush()
            os.fsync(file.fileno())
    except (OSError, RuntimeError) as error:  # torch answers a failed write with a RuntimeError
        cause = error.__context__ if isinstance(error.__context__, OSError) else error
        raise OSError(f"Could not write {path}: {cause}. What was saved before is unchanged.") from error


def read_tensors(path: Path, mmap: bool = False) -> Any:
    """Read what `write_tensors` wrote, running no code from the file."""
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except (RuntimeError, OSError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is cut short or damaged ({type(error).__name__}).") from error


def matching_folder(root: Path, key: int, probe: Mapping[str, Tensor]) -> Path:
    """The folder for `key` whose stored probe equals this one, made if there is none.

    The probe is what the present code computes for a fixed input. It catches any change of settings or code that
    the key misses, and is compared with a tolerance because its last bits vary with the number of threads.
    """
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        for path in sorted(root.glob(f"{key:032x}-*/probe.pt")):
            try:
                torch.testing.assert_close(read_tensors(path), dict(probe), rtol=1e-3, atol=1e-3)
            except (AssertionError, ValueError):
                continue
            return path.parent
        folder = root / f"{key:032x}-{uuid.uuid4().hex[:8]}"
        folder.mkdir()
        write_tensors(dict(probe), folder / "probe.pt")
        return folder


class Store:
    """Entries of fixed shapes in memory-mapped shards. Shards are only ever added, so runs can share a store."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self._entries: dict[int, tuple[Tensors, int]] = {}
        self._shards: set[Path] = set()
        self._pending: dict[int, Tensors] = {}
        self._pending_bytes, self._flushed = 0, time.monotonic()
        self.refresh()

    def __reduce__(self) -> tuple[type["Store"], tuple[Path]]:
        """A spawned worker maps the files itself, instead of being sent their content."""
        return Store, (self.folder,)

    def __contains__(self, key: int) -> bool:
        return key in self._entries or key in self._pending

    def refresh(self) -> None:
        """Map the shards that are new. A damaged one is removed, and its entries are computed again."""
        # The pattern leaves out the shards that other processes are still writing.
        for path in sorted(set(self.folder.glob("[0-9]*.shard")) - self._shards):
            try:
                shard = read_tensors(path, mmap=True)
            except ValueError:
                path.unlink(missing_ok=True)
                continue
            self._shards.add(path)
            for row, key in enumerate(shard["keys"].split()):
                self._entries.setdefault(int(key, 16), (shard["tensors"], row))

    def add(self, keys: Sequence[int], tensors: Tensors) -> None:
        """Add an entry for each key, from the tensors' first dimension."""
        tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
        for row, key in enumerate(keys):
            self._pending[key] = {name: tensor[row] for name, tensor in tensors.items()}
        self._pending_bytes += sum(tensor.nbytes for tensor in tensors.values())
        if self._pending_bytes > _SHARD_BYTES or time.monotonic() - self._flushed > _SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write the added entries as one shard."""
        if self._pending:
            entries = list(self._pending.values())
            tensors = {name: torch.stack([entry[name] for entry in entries]) for name in entries[0]}
            keys = " ".join(f"{key:x}" for key in self._pending)
            write_tensors({"keys": keys, "tensors": tensors}, self.folder / f"{time.time_ns()}-{os.getpid()}.shard")
            self._pending, self._pending_bytes = {}, 0
            self.refresh()
        self._flushed = time.monotonic()

    def gather(self, keys: Sequence[int]) -> Tensors:
        """Stack the entries of these keys."""
        entries = [self._entries[key] for key in keys]
        return {name: torch.stack([shard[name][row] for shard, row in entries]) for name in entries[0][0]}
