"""The one record that every reader yields, and the dataset that holds them."""

import hashlib
import mmap
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import datasets
import pyarrow as pa
from datasets import Features, Image, List, Value

Record = dict[str, Any]

FEATURES = Features(
    image=Image(decode=False),
    text=Value("string"),
    question=Value("string"),
    box=List(Value("float64")),  # [x0, y0, x1, y1] in pixels of the upright photo
    absent=Value("bool"),  # the phrase's thing is not in the photo
    answers=List(Value("string")),
    polygons=List(List(Value("float64"))),
    mask=Image(decode=False),
    size=List(Value("int64")),  # the width and height that the labels were made for, where the data says
    origin=Value("string"),  # "file, row N"
    error=Value("string"),  # why the row cannot be used
)
_BLANK = dict.fromkeys(FEATURES) | {"absent": False}
_BATCH_ROWS, _BATCH_BYTES = 4096, 16 << 20


def new_record(origin: str, **fields: Any) -> Record:
    """A record with every column."""
    return {**_BLANK, "origin": origin.encode(errors="replace").decode(), **fields}


def photo_key(image: Mapping[str, Any]) -> str:
    """What identifies a record's photo: its path, or a digest of the bytes that the record holds."""
    return hashlib.sha256(image["bytes"]).hexdigest() if image.get("bytes") else image["path"]


def to_dataset(records: Iterable[Record]) -> datasets.Dataset:
    """Spool records to a nameless temporary file and map it.

    Memory does not grow with the rows, there is no cache to go stale, and a killed process leaves nothing behind.
    """
    schema = FEATURES.arrow_schema
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for batch in _batches(records):
                writer.write_batch(pa.RecordBatch.from_pylist(batch, schema))
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return from_table(pa.ipc.open_stream(pa.py_buffer(mapped)).read_all())


def from_table(table: pa.Table) -> datasets.Dataset:
    """Wrap a table of records. Left to make its own fingerprint, `datasets` would copy and hash the whole table."""
    return datasets.Dataset(table, info=datasets.DatasetInfo(features=FEATURES), fingerprint=uuid.uuid4().hex)


def iterate(records: Iterable[Record]) -> Iterator[Record]:
    """The rows of a dataset, several times faster than its own iterator gives them; any other iterable as it is."""
    if isinstance(records, datasets.Dataset):
        for table in records.with_format("arrow").iter(128):
            yield from table.to_pylist()
    else:
        yield from records


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, held = [], 0
    for record in records:
        batch.append(record)
        for file in (record["image"], record["mask"]):
            held += len(file["bytes"] or b"") if file else 0
        if len(batch) == _BATCH_ROWS or held > _BATCH_BYTES:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch


def text_field_of(records: datasets.Dataset) -> str:
    """Return "text" or "question", whichever more rows have."""
    return min(("text", "question"), key=lambda field: records.data[field].null_count)
