"""No output replaces a file that the command reads."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import datasets

from ..data import Source, iterate
from ..files import PathLike, refuse_overwrite
from ..models.builtin import refuse_builtin

# What a dataset's or a checkpoint's folder is made of. Predictions and pictures that were put there may be replaced.
PARTS = {".json", ".p", ".pth", ".parquet", ".arrow", ".txt", ".xml", ".safetensors", ".py", ".md"}


def protect_inputs(output: Path, source: Source, records: datasets.Dataset, others: Iterable[PathLike] = ()) -> None:
    """Raise if `output` is, or is a folder that holds, the data, one of its photos or masks, or one of `others`."""
    refuse_builtin(output)
    if not output.exists():
        return
    folder = output.resolve() if output.is_dir() else None
    previous = None
    for path in _inputs(source, records, others):
        if path != previous:
            refuse_overwrite(output, path)
            if folder and Path(path).resolve().is_relative_to(folder):
                raise ValueError(f"the output folder {output} holds the input {path}: choose another name")
        previous = path


def _inputs(source: Source, records: datasets.Dataset, others: Iterable[PathLike]) -> Iterator[PathLike]:
    for path in (source.location, *map(Path, others)):
        yield path
        if path.is_dir():
            yield from (file for file in path.rglob("*") if file.suffix in PARTS)
    if source.location.suffix == ".p":
        yield source.location.with_name("instances.json")
    yield from {origin.rpartition(", ")[0] for origin in records["origin"]}
    for record in iterate(records):
        for file in (record["image"], record["mask"]):
            if file and not file["bytes"]:
                yield file["path"]
