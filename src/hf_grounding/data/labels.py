"""A record's labels, as the processors and the metrics take them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pycocotools.mask
from PIL import Image, ImageOps

from ..photos import opened, photo_size

Size = tuple[int, int]  # width, height
VOID = 255  # in a label map such as Pascal VOC's, the pixels that belong to nothing
MOST_LABELS = 32  # more levels than this are shades


def annotation(record: Mapping[str, Any], size: Size) -> dict[str, Any]:
    """The `box`, `mask` and `answer` that a record has, for a photo of this upright width and height.

    A phrase has a box, which is None if the thing is absent. A question has a mask, from a file or polygons, or
    else a box, and the commonest of its answers.
    """
    labels: dict[str, Any] = {}
    if record["box"] or record["absent"]:
        labels["box"] = record["box"]
    if record["question"]:
        if (mask := true_mask(record, size)) is not None:
            labels["mask"] = Image.fromarray(mask.astype(np.uint8) * 255)
        if record["answers"]:
            labels["answer"] = Counter(record["answers"]).most_common(1)[0][0]
    return labels


def true_mask(record: Mapping[str, Any], size: Size) -> np.ndarray | None:
    """The record's region as booleans [height, width], from its mask or else its polygons, if it has either."""
    if record["mask"]:
        return read_mask(record["mask"], size)
    if record["polygons"]:
        parts = pycocotools.mask.frPyObjects(record["polygons"], size[1], size[0])
        return np.ascontiguousarray(pycocotools.mask.decode(pycocotools.mask.merge(parts)), dtype=bool)
    return None


def fill_box(box: Sequence[float], size: Size) -> np.ndarray:
    """The pixels whose centres lie in the box, as booleans [height, width]."""
    x, y = np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5
    return np.outer((box[1] <= y) & (y <= box[3]), (box[0] <= x) & (x <= box[2]))


def read_mask(file: Mapping[str, Any], size: Size | None = None) -> np.ndarray:
    """Decode a `{"path", "bytes"}` mask to booleans. Its size, if given, is checked first."""
    found = photo_size(dict(file))
    if size is not None:
        check_mask_size(found, size)
    with opened(file) as image:
        return binarise(ImageOps.exif_transpose(image))


def check_mask_size(found: Size, size: Size) -> None:
    """A mask is never resized or turned to fit: that would hide labels made for another frame."""
    if found != size:
        turned = " (masks go with the photo after its EXIF rotation)" if found == size[::-1] else ""
        raise ValueError(f"the mask is {found[0]} x {found[1]} but the photo is {size[0]} x {size[1]}{turned}")


def binarise(mask: Any) -> np.ndarray:
    """What is over half as bright as the brightest pixel, a label map's one object, or a cut-out's opaque part."""
    if isinstance(mask, Image.Image) and (len(mask.getbands()) > 1 or mask.mode == "P"):
        mask = _one_channel(mask)
    values = np.asarray(mask)
    if values.ndim != 2 or values.dtype.kind not in "buif":
        raise ValueError(f"a mask is a picture or a [height, width] array of numbers, not {values.dtype}{values.shape}")
    if values.dtype.kind in "bf":
        return values > 0.5
    if labels := _labels(values):
        region = values == labels[0]
        if len(labels) > 1 or region.sum() <= (values == VOID).sum():
            found = ", ".join(map(str, np.unique(values)))
            raise ValueError(f"the mask has the values {found}, so its region is unclear: save it as 0 and 255")
        return region
    return values > values.max() / 2


def _labels(values: np.ndarray) -> list[int]:
    """The classes of a label map that has more than a background and one other value. A picture has none."""
    low, high = values.min(), values.max()
    between = np.unique(values[(low < values) & (values < high)]).tolist()
    labels = between if high == VOID or not between else [*between, int(high)]
    return labels if labels and len(labels) <= MOST_LABELS and labels[-1] < VOID / 2 else []


def _one_channel(mask: Image.Image) -> np.ndarray:
    if mask.mode == "P" and (indices := np.asarray(mask)).max() == VOID and _labels(indices):
        return indices
    pixels = np.asarray(mask.convert("RGBA"))
    brightness, opaque = pixels[..., :3].max(-1), pixels[..., 3] >= 128
    if opaque.all():
        return brightness
    # Two flat tones are a mask on black, whatever else is transparent. One tone, or a photo's many, are a cut-out.
    seen = brightness[opaque]
    top = seen.max(initial=0)
    two_tones = top > 0 and seen.min() == 0 and np.mean((seen == 0) | (seen == top)) > 0.9
    return brightness * opaque if two_tones and (top >= 64 or opaque.mean() > 0.99) else opaque
