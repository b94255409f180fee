import io
from itertools import groupby

import numpy as np
from PIL import Image

from hf_grounding.data.scenes import COLOURS, scene_rows


def words_from_pixels(pixels, box):
    """What the photo itself says about the shape in a box."""
    x0, y0, x1, y1 = box
    patch = pixels[y0:y1, x0:x1]
    colour = next(name for name, rgb in COLOURS.items() if tuple(patch[len(patch) // 2, len(patch) // 2]) == rgb)
    painted = (patch == COLOURS[colour]).all(-1)
    assert painted.any(0).all() and painted.any(1).all(), "the box is tight"
    shape = "square" if painted.mean() == 1 else "circle" if painted.mean() > 0.68 else "triangle"
    return {colour, shape, "left" if x1 <= 32 else "right", "top" if y1 <= 32 else "bottom"}


def test_each_phrase_fits_its_own_shape_and_no_other():
    scenes = [list(rows) for _, rows in groupby(scene_rows(60), lambda row: row["image"]["bytes"])]
    assert len(scenes) == 60
    for rows in scenes:
        pixels = np.asarray(Image.open(io.BytesIO(rows[0]["image"]["bytes"])))
        assert len(rows) >= 3
        for row in rows:
            words = set(row["text"].split()) - {"the", "shape", "at", "on"}
            assert [other for other in rows if words <= words_from_pixels(pixels, other["box"])] == [row]


def test_a_seed_gives_the_same_scenes_and_another_gives_new_ones():
    def photos(seed):
        return {row["image"]["bytes"] for row in scene_rows(30, seed)}

    assert photos("train") == photos("train")
    assert not photos("train") & photos("validation")
