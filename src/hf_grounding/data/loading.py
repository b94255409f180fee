"""Choose the reader for a source."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import datasets

from .readers import arrow, coco, flickr, refer, text, transvg, vizwiz
from .record import Record, to_dataset
from .source import Source
from .splits import require_whole

READERS: dict[str, Callable[[Source], Iterator[Record]]] = {
    "jsonl": text.read_jsonl,
    "csv": text.read_csv,
    "parquet": arrow.read_parquet,
    "saved": arrow.read_saved,
    "hub": arrow.read_hub,
    "refer": refer.read_refer,
    "transvg": transvg.read_transvg,
    "flickr30k": flickr.read_flickr,
}
JSON_READERS: dict[str, Callable[[Source, Any], Iterator[Record]]] = {
    "json": text.read_json,
    "coco": coco.read_coco,
    "vizwiz": vizwiz.read_vizwiz,
    "answertherapy": vizwiz.read_answertherapy,
}
SUFFIXES = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".p": "refer",
    ".pth": "transvg",
}
# A folder's format, by the files that it has all of.
FOLDERS = {
    ("refs(*).p",): "refer",
    ("Sentences",): "flickr30k",
    ("*_grounding.json",): "vizwiz",
    ("dataset_dict.json",): "saved",
    ("state.json", "*.arrow"): "saved",
}


def load_records(source: str | os.PathLike[str] | Source) -> datasets.Dataset:
    """Read a dataset of any supported format into records, afresh each time. Photos are not decoded.

    A row that cannot be read becomes a record with an `error`; `check_records` reports those. What is wrong with
    the file as a whole raises ValueError or OSError.
    """
    if not isinstance(source, Source):
        source = Source(os.fspath(source))
    records = to_dataset(_read(source))
    if not len(records):
        raise ValueError(f"{source.path} has no rows")
    return records


def _read(source: Source) -> Iterator[Record]:
    path = source.location
    kind: str | None = source.format
    if kind == "hub" or (kind is None and not path.exists() and _looks_like_hub_name(source)):
        return arrow.read_hub(source)
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {source.path}")
    if path.is_dir():
        kind = kind or next((name for marks, name in FOLDERS.items() if all(any(path.glob(m)) for m in marks)), None)
        if kind == "vizwiz":
            return _read(vizwiz.split_file(source))
        if kind is None:
            return _read_plain_folder(source)
    else:
        suffix = os.path.splitext(path.name.lower().removesuffix(".gz"))[1]
        if kind in JSON_READERS or (kind is None and suffix == ".json"):
            return _read_json(source)
        kind = kind or SUFFIXES.get(suffix)
        if kind is None:
            advice = 'save the sheet as "CSV UTF-8"' if suffix in (".xlsx", ".xls", ".ods") else "give --format"
            raise ValueError(f"cannot tell from its name how to read {source.path}: {advice}")
    if kind not in READERS:
        raise ValueError(f"{source.path} is a folder, but {kind} data is a file")
    return READERS[kind](source)


def _looks_like_hub_name(source: Source) -> bool:
    """`owner/name`. A mistyped local path, with a suffix or under a folder that exists, is not sent to the Hub."""
    path = source.location
    local = path.parent.exists() or path.suffix.lower() in (*SUFFIXES, ".json", ".gz", ".xlsx")
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source.path)) and not local


def _read_json(source: Source) -> Iterator[Record]:
    if source.format is None and text.has_json_lines(source.location):
        return text.read_jsonl(source)
    document = text.load_json(source.location)
    first = document[0] if isinstance(document, list) and document else None
    if source.format:
        kind: str = source.format
    elif isinstance(document, dict) and "annotations" in document:
        kind = "coco"
    elif isinstance(document, dict) and all(isinstance(entry, dict) for entry in document.values()):
        kind = "vizwiz"
    else:
        kind = "answertherapy" if isinstance(first, dict) and {"image_id", "question"} <= first.keys() else "json"
    return JSON_READERS[kind](source if kind == "json" else require_whole(source), document)


def _read_plain_folder(source: Source) -> Iterator[Record]:
    """A folder of photos with a `metadata` table, as `datasets` lays them out, or one of Parquet or `.pth` files."""
    folder = source.location
    tables = [path for path in sorted(folder.glob("metadata.*")) if path.suffix in SUFFIXES]
    splits = {path.parent.name for path in folder.glob("*/metadata.*") if path.suffix in SUFFIXES}
    if len(tables) > 1:
        raise ValueError(f"{folder} has {' and '.join(table.name for table in tables)}: give the file that you mean")
    if tables:
        return _read(replace(source, path=str(tables[0])))
    if splits:
        return _read(replace(source, path=str(folder / source.choose_split(list(splits))), split=None))
    if any(folder.rglob("*.parquet")):
        return arrow.read_parquet(source)
    if any(folder.glob("*_*.pth")):  # last, since weights have this suffix too
        return transvg.read_transvg(source)
    raise ValueError(f"{folder} is not a dataset of a known layout: give the file that lists the photos")
