"""Fast 128-bit digests, the same in every process, that tell whether something has changed."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
import xxhash

__all__ = ["FileDigests", "digest", "digest_model", "digest_tensors"]


def digest(*parts: object) -> int:
    """The digest of plain values."""
    return xxhash.xxh3_128_intdigest(repr(parts).encode())


def digest_tensors(tensors: Iterable[torch.Tensor]) -> int:
    """The digest of shapes and values."""
    state = xxhash.xxh3_128()
    for tensor in tensors:
        state.update(repr(tuple(tensor.shape)).encode())
        state.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return state.intdigest()


def digest_model(model: Any) -> int:
    """The digest of a model's config and weights."""
    return digest(model.config.to_json_string(), digest_tensors(model.state_dict().values()))


class FileDigests:
    """Digests the bytes of a record's `{"path", "bytes"}` photo or mask, reading each file once."""

    def __init__(self) -> None:
        self._known: dict[str, int] = {}

    def __call__(self, file: Mapping[str, Any]) -> int:
        if file["bytes"]:
            return xxhash.xxh3_128_intdigest(file["bytes"])
        if file["path"] not in self._known:
            self._known[file["path"]] = xxhash.xxh3_128_intdigest(Path(file["path"]).read_bytes())
        return self._known[file["path"]]
