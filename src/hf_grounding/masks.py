"""From a mask to a box."""

import numpy as np
from PIL import Image
from scipy import ndimage

__all__ = ["mask_to_box"]

SPECK = 0.25  # an island smaller than this share of the largest one is a speck


def mask_to_box(mask: Image.Image | np.ndarray) -> list[float] | None:
    """Return `[x0, y0, x1, y1]` around a mask's islands, specks aside, or None if the mask is empty."""
    pixels = np.asarray(mask)
    rows, columns = (np.flatnonzero(pixels.any(axis)) for axis in (1, 0))
    if not len(rows):
        return None
    islands, _ = ndimage.label(pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], np.ones((3, 3)))
    extents = ndimage.find_objects(islands)
    areas = np.array([np.count_nonzero(islands[extent] == label) for label, extent in enumerate(extents, 1)])
    boxes = np.array([[x.start, y.start, x.stop, y.stop] for y, x in extents], float)[areas >= SPECK * areas.max()]
    boxes += [columns[0], rows[0]] * 2
    return [*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()]
