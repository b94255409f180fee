"""What the readers of published layouts share."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..parsing import RowParser
from ..record import Record
from ..source import BoxFormat, Source, split_key

logger = logging.getLogger(__name__)

# Sentences or questions in each split.
PUBLISHED = {
    "RefCOCO": {"train": 120_624, "val": 10_834, "testA": 5_657, "testB": 5_095},
    "RefCOCO+": {"train": 120_191, "val": 10_758, "testA": 5_726, "testB": 4_889},
    "RefCOCOg (umd)": {"train": 80_512, "val": 4_896, "test": 9_602},
    "RefCOCOg (google)": {"train": 85_474, "val": 9_536},
    "ReferItGame": {"train": 54_127, "val": 5_842, "test": 60_103},
    "VizWiz grounding": {"train": 6_494, "val": 1_131, "test": 2_373},
    "Flickr30k Entities": {"train": 29_783, "val": 1_000, "test": 1_000},  # photos
}


def report_size(benchmark: str | None, split: str | None, found: int, unit: str = "rows") -> None:
    """Warn if a split is not as large as the one that the literature scores on."""
    sizes = {split_key(name): size for name, size in PUBLISHED.get(benchmark or "", {}).items()}
    expected = sizes.get(split_key(split or ""))
    if expected and found != expected:
        logger.warning(
            f"{benchmark} {split} has {found:,} {unit} here but {expected:,} as published, "
            "so scores on it are not comparable with published ones"
        )


def counted(records: Iterable[Record], benchmark: str | None, split: str | None) -> Iterator[Record]:
    """Pass the records on, and report their number if it is not the published one."""
    count = 0
    for record in records:
        count += 1
        yield record
    report_size(benchmark, split, count)


def parse_layout(
    source: Source, rows: Iterable[tuple[str, Any]], folder: Path, box_format: BoxFormat = "xyxy"
) -> Iterator[Record]:
    """Records from rows that a reader has put into the record's own field names, with photos under `folder`."""
    if source.columns or source.box_units not in (None, "pixels") or source.box_format not in (None, box_format):
        raise ValueError(f"{source.path} has a fixed layout, with {box_format} boxes in pixels; it takes no others")
    try:
        yield from RowParser(replace(source, box_format=box_format), folder).parse(rows)
    except (KeyError, IndexError, TypeError, AttributeError) as error:  # from `rows`, as it walks a foreign structure
        raise ValueError(f"{source.path} is not laid out as expected ({type(error).__name__}: {error})") from error


def coco_folders(root: Path) -> list[Path]:
    """Where instructions for the RefCOCO datasets put COCO's photos."""
    places = ("images/mscoco/images/train2014", "other/images/mscoco/images/train2014", "images/train2014", "train2014")
    return [root / place for place in places]
