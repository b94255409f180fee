import random

import numpy as np
import pytest
from PIL import Image, ImageColor, ImageDraw

from hf_grounding import drawing
from hf_grounding.pipelines import ABSENT_BELOW

GREY = (90, 90, 90)


def blank(width=400, height=300):
    return Image.new("RGB", (width, height), GREY)


def painted(picture, index=0):
    return (np.array(picture) == ImageColor.getrgb(drawing.color(index))).all(-1)


def extent(pixels):
    return Image.fromarray(pixels).getbbox()


def test_an_outline_lies_exactly_on_its_box_and_leaves_the_photo_alone():
    rng = random.Random(0)
    for _ in range(60):
        photo = blank(rng.randint(2, 900), rng.randint(2, 900))
        (x0, x1), (y0, y1) = (sorted(rng.sample(range(side + 1), 2)) for side in photo.size)
        assert extent(painted(drawing.draw_boxes(photo, [[x0, y0, x1, y1]]))) == (x0, y0, x1, y1)
        assert photo.getcolors() == [(photo.width * photo.height, GREY)]


@pytest.mark.parametrize("size", [(1, 1), (4000, 10), (10, 4000), (30, 30)])
@pytest.mark.parametrize("text", ["", "a\nb\0", "café 猫 🐕", "word " * 600])
def test_any_text_on_any_photo(size, text):
    picture = drawing.draw_boxes(blank(*size), [[-5, -5, 9000, 9000]], [text])
    assert picture.size == size
    assert painted(picture).any()


@pytest.mark.parametrize("width", [320, 1000, 4000])
def test_letters_grow_with_the_photo(width):
    picture = drawing.draw_boxes(blank(width, width * 3 // 4), [None], ["Hello"])
    _, top, _, bottom = extent(np.array(picture.convert("L")) < 60)
    assert 1 / 70 < (bottom - top) / width < 1 / 25


def test_labels_of_equal_boxes_do_not_hide_each_other():
    box = [100, 100, 300, 250]
    together = drawing.draw_boxes(blank(), [box] * 3, ["same"] * 3)
    rows = [set(np.flatnonzero(painted(together, index)[:, 110])) for index in range(3)]
    assert all(len(seen) >= 10 for seen in rows)


def test_a_mask_tints_its_own_pixels_only():
    mask = Image.new("L", (400, 300))
    ImageDraw.Draw(mask).ellipse((50, 60, 200, 220), 1)
    changed = (np.array(drawing.draw_mask(blank(), mask)) != GREY).any(-1)
    assert (changed == np.array(mask).astype(bool)).all()
    with pytest.raises(ValueError, match=r"\(400, 300\).*\(40, 30\)"):
        drawing.draw_mask(blank(40, 30), mask)


def test_only_what_no_answer_rests_on_is_dimmed():
    left, right, empty = (Image.new("L", (400, 300)) for _ in range(3))
    left.paste(255, (0, 150, 100, 300))
    right.paste(255, (300, 150, 400, 300))

    def brightness(*masks):
        predictions = [{"mask": mask, "box": mask.getbbox(), "answer": "it", "score": 0.1} for mask in masks]
        picture = drawing.draw_predictions(blank(), ["What?"] * len(masks), predictions).convert("L")
        return [np.sign(picture.getpixel((x, 250)) - GREY[0]) for x in (50, 200, 350)]

    assert brightness(left, right) == [1, -1, 1]
    assert brightness(empty) == [0, 0, 0]


def test_an_absent_thing_is_dashed():
    def bottom_edge(score):
        picture = drawing.draw_predictions(blank(), ["a cat"], [{"box": [100, 100, 300, 250], "score": score}])
        return painted(picture)[249, 100:300].mean()

    assert bottom_edge(ABSENT_BELOW) == 1
    assert 0.3 < bottom_edge(ABSENT_BELOW / 2) < 0.7


def test_boxes_and_masks_follow_a_resized_picture():
    mask = Image.new("L", (400, 300))
    mask.paste(255, (100, 100, 300, 250))
    for extra in ({}, {"mask": mask, "answer": "cat"}):
        picture = drawing.draw_predictions(
            blank(), ["cat"], [{"box": [100, 100, 300, 250], "score": 0.9, **extra}], 800
        )
        left, _, right, bottom = extent(painted(picture))
        assert picture.size == (800, 600)
        assert (left, right, bottom) == pytest.approx((200, 600, 500), abs=1)


def test_a_contact_sheet_fills_rows_in_order():
    images = [Image.new("RGB", (40, 30), drawing.color(index)) for index in range(3)]
    sheet = drawing.contact_sheet(images, ["one", "two " * 200, ""], columns=2)
    first, second, third = (extent(painted(sheet, index)) for index in range(3))
    assert first[2] < second[0] and first[1] == second[1]
    assert first[3] < third[1] and first[0] == third[0]
