"""A record's labels, as the processors and the metrics take them."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pycocotools.mask
from PIL import Image, ImageOps

from ..photos import photo_size

Size = tuple[int, int]  # width, height


def annotation(record: Mapping[str, Any], size: Size) -> dict[str, Any]:
    """The `box`, `mask` and `answer` that a record has, for a photo of this upright width and height.

    A phrase has a box, which is None if the thing is absent. A question has a mask, from a file or polygons, or
    else a box, and the commonest of its answers.
    """
    labels: dict[str, Any] = {}
    if record["box"] or record["absent"]:
        labels["box"] = record["box"]
    if record["question"]:
        if (record["mask"] or record["polygons"]) and (mask := true_mask(record, size)) is not None:
            labels["mask"] = Image.fromarray(mask.astype(np.uint8) * 255)
        if record["answers"]:
            labels["answer"] = Counter(record["answers"]).most_common(1)[0][0]
    return labels


def true_mask(record: Mapping[str, Any], size: Size) -> np.ndarray | None:
    """The record's region as booleans [height, width], from the most exact label that it has."""
    if record["mask"]:
        return read_mask(record["mask"], size)
    if record["polygons"]:
        parts = pycocotools.mask.frPyObjects(record["polygons"], size[1], size[0])
        return np.ascontiguousarray(pycocotools.mask.decode(pycocotools.mask.merge(parts)), dtype=bool)
    return fill_box(record["box"], size) if record["box"] else None


def fill_box(box: Sequence[float], size: Size) -> np.ndarray:
    """The pixels whose centres lie in the box, as booleans [height, width]."""
    x, y = np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5
    return np.outer((box[1] <= y) & (y <= box[3]), (box[0] <= x) & (x <= box[2]))


def read_mask(file: Mapping[str, Any], size: Size | None = None) -> np.ndarray:
    """Decode a `{"path", "bytes"}` mask to booleans. Its size, if given, is checked first."""
    found = photo_size(dict(file))
    if size is not None:
        check_mask_size(found, size)
    try:
        with Image.open(io.BytesIO(file["bytes"]) if file.get("bytes") else file["path"]) as image:
            return binarise(ImageOps.exif_transpose(image))
    except (OSError, SyntaxError) as error:
        raise ValueError(f"cannot read the mask {file.get('path') or ''}: {error}") from error


def check_mask_size(found: Size, size: Size) -> None:
    """A mask is never resized or turned to fit: that would hide labels made for another frame."""
    if found != size:
        turned = " (masks go with the photo after its EXIF rotation)" if found == size[::-1] else ""
        raise ValueError(f"the mask is {found[0]} x {found[1]} but the photo is {size[0]} x {size[1]}{turned}")


def binarise(mask: Any) -> np.ndarray:
    """What is over half as bright as the brightest pixel; or, in a picture with transparent parts, what is opaque."""
    if isinstance(mask, Image.Image) and (len(mask.getbands()) > 1 or mask.mode == "P"):
        pixels = np.asarray(mask.convert("RGBA"))
        mask = pixels[..., 3] if pixels[..., 3].min() < 128 else pixels[..., :3].max(-1)
    values = np.asarray(mask)
    if values.ndim != 2 or values.dtype.kind not in "buif":
        raise ValueError(f"a mask is a picture or a [height, width] array of numbers, not {values.dtype}{values.shape}")
    return values > (0.5 if values.dtype.kind == "f" else values.max() / 2)
