"""Find the rows that would spoil a training run or a score, before either starts."""

import math
import os
from collections.abc import Sequence

import datasets
import pyarrow as pa

from ..photos import photo_size
from .labels import Size, check_mask_size
from .record import Record, from_table, iterate, photo_key
from .units import Thousandths

OVERSHOOT = 0.05  # of the photo's side; a label may stick out this far, or two pixels
SHOWN = 20


def check_records(
    dataset: datasets.Dataset, text_field: str, labelled: bool = True, need_photos: bool = True
) -> datasets.Dataset:
    """Return the records with their boxes clipped to the photos, or raise one ValueError that lists the bad rows.

    Only the headers of photos and masks are read.

    Args:
        dataset: Records.
        text_field: "text" or "question", whichever every row must have.
        labelled: Whether every row must have a label.
        need_photos: If false, a row whose photo is not on disk passes, with the checks that need no photo.
    """
    sizes = _Sizes(need_photos)
    thousandths = Thousandths()
    problems: list[str] = []
    bad = 0
    clipped: dict[int, list[float]] = {}
    for index, record in enumerate(iterate(dataset)):
        try:
            check_input(record, text_field)
            size = sizes.of(record)
            _check_labels(record, text_field, labelled, size)
            if record["box"]:
                thousandths.see(record, None if record["size"] else size)  # the parser judged those with a size
                if (box := clip_box(record["box"], size)) != record["box"]:
                    clipped[index] = box
        except (ValueError, OSError) as error:
            bad += 1
            problems += [f"  {record['origin']}: {error}"] if bad <= SHOWN else []
    if bad:
        problems += [f"  and {bad - SHOWN} more"] if bad > SHOWN else []
        raise ValueError("\n".join([f"{bad} of {len(dataset)} rows cannot be used:", *problems]))
    thousandths.conclude()
    return _with_boxes(dataset, clipped) if clipped else dataset


def check_input(record: Record, text_field: str) -> None:
    """Raise ValueError unless the row was read and has the words that the model takes."""
    if record["error"]:
        raise ValueError(record["error"])
    if not record[text_field]:
        other = "question" if text_field == "text" else "text"
        raise ValueError(f"the row has a {other} but no {text_field}: is this the right model for the data?")


def clip_box(box: Sequence[float], size: Size | None) -> list[float]:
    """Clip a box that sticks out a little. One that cannot be `[x0, y0, x1, y1]` in pixels is a ValueError."""
    x0, y0, x1, y1 = box
    if not math.isfinite(x0 + y0 + x1 + y1):
        raise _bad_box(box, "is not finite")
    if x1 < x0 or y1 < y0:
        raise _bad_box(box, "is reversed; if these are x, y, width, height, give --box-format xywh")
    if x1 == x0 or y1 == y0:
        raise _bad_box(box, "is empty")
    if max(x1, y1) <= 1 + OVERSHOOT and (size is None or max(size) > 2):
        raise _bad_box(box, "is within one pixel; if these are fractions of the photo, give --box-units fractions")
    if size is None or (x0 >= 0 and y0 >= 0 and x1 <= size[0] and y1 <= size[1]):
        return list(box)
    inside = [min(max(value, 0.0), float(side)) for value, side in zip(box, size * 2, strict=True)]
    if _sticks_out(box, size) or inside[0] == inside[2] or inside[1] == inside[3]:
        hints = ["labels made before the photo was resized or turned upright by EXIF", "another --box-format"]
        hints += ["0-1000 units (--box-units thousandths)"] if min(box) >= 0 and max(box) <= 1000 else []
        raise _bad_box(box, f"lies outside the {size[0]} x {size[1]} photo; causes: {', '.join(hints)}")
    return inside


def _bad_box(box: Sequence[float], problem: str) -> ValueError:
    return ValueError(f"the box [{', '.join(f'{value:g}' for value in box)}] {problem}")


def _sticks_out(points: Sequence[float], size: Size) -> bool:
    for values, side in zip((points[::2], points[1::2]), size, strict=True):
        slack = max(2, OVERSHOOT * side)
        if min(values) < -slack or max(values) > side + slack:
            return True
    return False


def _check_labels(record: Record, text_field: str, labelled: bool, size: Size | None) -> None:
    if text_field == "text":
        if labelled and not (record["box"] or record["absent"]):
            raise ValueError("the row has no box (write null for a thing that is not in the photo)")
        return
    if labelled and not any(record[name] for name in ("answers", "mask", "polygons", "box")):
        raise ValueError("the row has no answers, polygons, mask or box")
    if record["mask"]:
        found = photo_size(record["mask"])
        check_mask_size(found, size or found)
    for points in record["polygons"] or []:
        if not math.isfinite(sum(points)):
            raise ValueError("a polygon is not finite")
        if size is None:
            raise ValueError("polygons need the photo, or its width and height in the data")
        if _sticks_out(points, size):
            raise ValueError(f"a polygon lies outside the {size[0]} x {size[1]} photo, after its EXIF rotation")
    if record["polygons"] and max(map(max, record["polygons"])) <= 1 + OVERSHOOT:
        raise ValueError("the polygons are within one pixel; give them in pixels, not in fractions of the photo")


class _Sizes:
    """Each photo's upright size, read once and compared with the one that the data states."""

    def __init__(self, need_photos: bool) -> None:
        self.need_photos = need_photos
        self.known: dict[str, Size] = {}

    def of(self, record: Record) -> Size | None:
        image, stated = record["image"], record["size"] and tuple(record["size"])
        key = photo_key(image)
        if key not in self.known:
            if not (self.need_photos or image["bytes"] or os.path.exists(key)):
                return stated
            self.known[key] = photo_size(image)
        size = self.known[key]
        if stated and stated != size:
            cause = "before its EXIF rotation" if stated == size[::-1] else "at another size"
            raise ValueError(
                f"the data says {stated[0]} x {stated[1]} but {image['path'] or 'the photo'} is {size[0]} x {size[1]}: "
                f"it was labelled {cause}"
            )
        return size


def _with_boxes(dataset: datasets.Dataset, boxes: dict[int, list[float]]) -> datasets.Dataset:
    table = dataset.with_format("arrow")[:]
    chunks, start = [], 0
    for chunk in table["box"].chunks:
        chunks.append(pa.array([boxes.get(row, box) for row, box in enumerate(chunk.to_pylist(), start)], chunk.type))
        start += len(chunk)
    return from_table(table.set_column(table.column_names.index("box"), "box", pa.chunked_array(chunks)))
