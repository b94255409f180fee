"""Tables in Arrow's formats: Parquet, a saved dataset and the Hub, with the Hub's two layouts of RefCOCO."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet as pq

from ..parsing import RowParser, numbered
from ..record import Record
from ..source import Source
from ..splits import require_whole, select_split
from .benchmark import coco_folders, counted, parse_layout
from .coco import photo_fields

Rows = Iterator[tuple[str, dict[str, Any]]]
BATCH = 64  # rows may hold whole photos
LMMS_COLUMNS = {"question_id", "image", "answer", "bbox", "iscrowd"}
JXU_COLUMNS = {"ref_id", "sentences", "raw_anns", "raw_image_info"}
BENCHMARKS = {"refcocog": "RefCOCOg (umd)", "refcocoplus": "RefCOCO+", "refcoco+": "RefCOCO+", "refcoco": "RefCOCO"}


def read_parquet(source: Source) -> Iterator[Record]:
    """A file, or a folder of shards named as the Hub names them (`data/testA-00000-of-00001.parquet`)."""
    path = source.location
    if path.is_file():
        return _records(source, _parquet_rows(path), path.parent, [])
    shards: dict[str, list[Path]] = {}
    for shard in sorted((path / (source.subset or "")).rglob("*.parquet")):
        shards.setdefault(_split_of(shard, path), []).append(shard)
    split = _choose(source, list(shards))
    if len({shard.parent for shard in shards[split]}) > 1:
        raise ValueError(f"{path} has the split {split!r} in several folders: choose one with --subset")
    return _records(source, chain.from_iterable(map(_parquet_rows, shards[split])), path, list(shards))


def read_saved(source: Source) -> Iterator[Record]:
    """What `save_to_disk` wrote."""
    dataset = datasets.load_from_disk(str(source.location))
    if isinstance(dataset, datasets.DatasetDict):
        splits = [str(name) for name in dataset]
        dataset = dataset[_choose(source, splits)]
    else:
        splits = [str(dataset.split)] if dataset.split else []
    return _records(source, _dataset_rows(source.path, dataset), source.location, splits)


def read_hub(source: Source) -> Iterator[Record]:
    """A dataset on the Hub. `datasets` downloads it, and keeps it by revision."""
    try:
        builder = datasets.load_dataset_builder(source.path, source.subset)
        files = builder.config.data_files
        splits = [str(name) for name in files or builder.info.splits]
        split = _choose(source, splits)
        dataset = datasets.load_dataset(source.path, source.subset, split=split)
    except (OSError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise OSError(f"{source.path} is no local file, and cannot be loaded from the Hub: {error}") from error
    return _records(source, _dataset_rows(f"{source.path} {split}", dataset), Path(), splits)


def _choose(source: Source, splits: list[str]) -> str:
    """A lone split is read whatever was asked for, since a column may divide it; `_records` checks."""
    return splits[0] if len(splits) == 1 else source.choose_split(splits)


def _split_of(shard: Path, root: Path) -> str:
    if shard.stem.isdecimal() or shard.stem.startswith("part-"):
        return "train" if shard.parent == root else shard.parent.name
    return re.sub(r"-\d{5}-of-\d{5}.*", "", shard.stem)


def _parquet_rows(path: Path) -> Rows:
    try:
        with pq.ParquetFile(path) as file:
            yield from _arrow_rows(path, file.iter_batches(BATCH), file.schema_arrow)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"cannot read {path} as Parquet: {error}") from None


def _dataset_rows(name: str, dataset: datasets.Dataset) -> Rows:
    return _arrow_rows(name, dataset.with_format("arrow").iter(BATCH), dataset.features.arrow_schema)


def _arrow_rows(name: object, batches: Iterable[Any], schema: pa.Schema) -> Rows:
    """Photos stay undecoded; class labels, which are stored as numbers, get their names back."""
    features = datasets.Features.from_arrow_schema(schema)
    classes = {column: kind.names for column, kind in features.items() if isinstance(kind, datasets.ClassLabel)}
    for origin, row in numbered(name, (row for batch in batches for row in batch.to_pylist())):
        for column, names in classes.items():
            row[column] = names[row[column]] if row[column] in range(len(names)) else None
        yield origin, row


def _records(source: Source, rows: Rows, folder: Path, splits: list[str]) -> Iterator[Record]:
    """Records from the rows of the chosen one of `splits`, of which a bare file has none."""
    first = next(rows, None)
    if first is None:
        return iter([])
    rows, columns = chain([first], rows), first[1].keys()
    split = _choose(source, splits) if splits else None
    if columns >= LMMS_COLUMNS:
        records = parse_layout(source, ((origin, _lmms_row(row)) for origin, row in rows), folder, "xywh")
    elif columns >= JXU_COLUMNS:
        photos = source.photo_folder(folder / "coco/train2014", *coco_folders(folder))
        records = parse_layout(source, ((origin, _jxu_row(row)) for origin, row in rows), photos, "xywh")
    else:
        parser = RowParser(source, folder)
        return parser.parse(_not_all_null(parser, rows if len(splits) > 1 else select_split(source, rows, split)))
    require_whole(source, split)
    split = first[1].get("split") or split or _split_of(source.location, folder)  # jxu124's "test" is testA
    return counted(records, next((name for key, name in BENCHMARKS.items() if key in source.path.lower()), None), split)


def _not_all_null(parser: RowParser, rows: Rows) -> Rows:
    """Arrow stores a left-out box as null, so an unlabelled table would read as one of absent things."""
    phrases = labelled = False
    for origin, row in rows:
        if not labelled and isinstance(row, dict):
            columns = parser.columns(tuple(row))
            box = [columns.fields["box"]] if "box" in columns.fields else columns.box_parts
            phrases |= bool(box and row.get(columns.fields.get("text", "")))
            labelled = any(row.get(name) is not None for name in (*box, columns.fields.get("absent", "")))
        yield origin, row
    if phrases and not labelled:
        raise ValueError(
            f"{parser.source.path}: every box is null, as if the rows had no labels. If none of these things is in "
            "its photo, say so in a column called absent"
        )


def _lmms_row(row: dict[str, Any]) -> dict[str, Any]:
    """Its `question` is a captioning prompt; the expressions are the list in `answer`."""
    image = row["image"] | {"path": row.get("file_name")} if row["image"].get("bytes") else row["image"]
    return {"image": image, "text": row["answer"], "box": row["bbox"]}


def _jxu_row(row: dict[str, Any]) -> dict[str, Any]:
    """Read from the COCO records that each row carries, whose conventions are certain."""
    photo, texts = json.loads(row["raw_image_info"]), [sentence["sent"] for sentence in row["sentences"]]
    return photo_fields(photo) | {"text": texts, "box": json.loads(row["raw_anns"])["bbox"]}
