"""Read rows in full before training. `check_records` sees only headers, so a photo that is cut short passes it."""

from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from typing import Any

from datasets import Dataset
from tqdm.auto import tqdm

from ..data import Record, annotation, check_records, iterate, photo_key
from ..data.record import to_dataset
from ..photos import load_photo

_PHOTOS_AT_ONCE = 8


def rehearse(records: Dataset, processor: Any, quiet: bool) -> None:
    """Decode the photos and masks and tokenise the texts. Raise one ValueError that lists the rows that fail."""
    errors: dict[int, str] = {}
    decoded: set[str] = set()

    def decode(key: str, rows: list[tuple[int, Record]]) -> None:
        masked = [(number, record) for number, record in rows if record["mask"]]
        if key in decoded and not masked:
            return
        blamed = [number for number, _ in rows]
        try:
            size = load_photo(rows[0][1]["image"]).size
            decoded.add(key)
            for number, record in masked:
                blamed = [number]
                annotation(record, size)
        except (ValueError, OSError) as error:
            errors.update(dict.fromkeys(blamed, str(error)))

    rows = enumerate(tqdm(iterate(records), "Checking photos", len(records), disable=quiet, mininterval=2, delay=2))
    photos = ((key, list(group)) for key, group in groupby(rows, lambda row: photo_key(row[1]["image"])))
    with ThreadPoolExecutor(_PHOTOS_AT_ONCE) as pool:
        while some := list(islice(photos, _PHOTOS_AT_ONCE)):
            list(pool.map(decode, *zip(*some, strict=True)))

    read: set[str] = set()
    for number, text in enumerate(records[processor.text_field][:]):
        try:
            if text not in read:
                processor.tokenize(text)
                read.add(text)
        except ValueError as error:
            errors[number] = str(error)
    if errors:
        marked = (record | {"error": errors.get(number)} for number, record in enumerate(iterate(records)))
        check_records(to_dataset(marked), processor.text_field)
