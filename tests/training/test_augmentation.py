import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from hf_grounding.data.augmentation import Augmentation, View, can_flip, names_position, swap_sides

PAPER = Augmentation().for_field("text")
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@st.composite
def photos_with_boxes(draw):
    """A black photo of any shape with a white box anywhere in it."""
    size = draw(st.integers(1, 90)), draw(st.integers(1, 90))
    x0, y0 = (draw(st.integers(0, side - 1)) for side in size)
    box = [x0, y0, draw(st.integers(x0 + 1, size[0])), draw(st.integers(y0 + 1, size[1]))]
    photo = Image.new("RGB", size)
    photo.paste("white", box)
    return photo, box


@seeded
@given(photos_with_boxes(), st.integers(0, 10**6), st.sampled_from(["box", "mask"]))
def test_a_label_covers_the_same_pixels_in_every_view(example, seed, kind):
    photo, box = example
    labels = {kind: box if kind == "box" else photo.convert("L")}
    augmentation = Augmentation(flip=0.5, crop=0.9, jitter=0.2)
    view = augmentation.row_view(random.Random(seed), photo.size, "the thing", labels)
    white = view.photo(photo).convert("L").point(lambda value: 255 * (value > 127))
    moved = view.annotation(labels, photo.size)[kind]
    assert np.count_nonzero(white) == (box[2] - box[0]) * (box[3] - box[1])
    assert moved == (list(white.getbbox()) if kind == "box" else white)


def test_a_fractional_box_is_cropped_and_then_mirrored():
    view = View(window=(10, 20, 70, 60), flip=True)
    assert view.annotation({"box": [12.5, 21.25, 30.0, 59.5]}, (100, 80)) == {"box": [40.0, 1.25, 57.5, 39.5]}


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("left of the right dog", "right of the left dog"),
        ("Left man, RIGHT hand", "Right man, LEFT hand"),
        ("leftmost righthand top-left topright", "rightmost lefthand top-right topleft"),
        ("bright upright leftover copyright cleft", "bright upright leftover copyright cleft"),
    ],
)
def test_sides_are_swapped_as_whole_words(text, swapped):
    assert swap_sides(text) == swapped
    assert swap_sides(swapped) == text


@pytest.mark.parametrize("word", ["on", "at", "near", "between", "in", "over", "across", "outside", "inside"])
def test_right_as_an_adverb_is_not_a_side(word):
    assert not can_flip(f"girl right {word} the hill", {})
    assert can_flip(f"girl on the right {word} the hill", {})


def test_left_as_a_verb_is_not_a_side():
    verbs = ["who left the room", "the man has left", "a bag left lying there", "How many slices left?"]
    sides = ["left man", "man on left", "the cup that is left of the plate", "How many cups are on the left?"]
    assert [text for text in verbs + sides if can_flip(text, {})] == sides


def test_a_flip_swaps_the_question_and_the_answer():
    view = View(flip=True)
    assert view.text("Is the cup left of the plate?") == "Is the cup right of the plate?"
    assert view.annotation({"answer": "on the right", "box": None}, (9, 9)) == {"answer": "on the left", "box": None}


@pytest.mark.parametrize("text", ["the man right next to the car", "pizza at 3 o'clock", "food left over", "rt guy"])
def test_text_that_a_swap_cannot_repair_is_never_flipped(text):
    always = Augmentation(flip=1)
    assert not always.row_view(random.Random(0), (9, 9), text, {}).flip
    assert always.row_view(random.Random(0), (9, 9), "the man on the right", {}).flip
    assert not can_flip("Which way?", {"answer": "clockwise"})


@pytest.mark.parametrize(
    ("text", "placed"),
    [("laptop", False), ("stop sign", False), ("bright cup", False), ("2nd cow", True), ("Leftmost cup", True)],
)
def test_no_crop_when_the_text_names_a_position(text, placed):
    assert names_position(text) == placed
    views = [PAPER.row_view(random.Random(seed), (90, 60), text, {"box": [5, 5, 20, 20]}) for seed in range(40)]
    assert any(view.window not in (None, (0, 0, 90, 60)) for view in views) != placed


def test_questions_keep_their_writing_and_colours_unless_asked():
    def views(augmentation):
        labels = {"box": [5, 5, 20, 20]}
        chosen = augmentation.for_field("question")
        return [chosen.row_view(random.Random(seed), (90, 60), "What is it?", labels) for seed in range(40)]

    assert not any(view.flip or view.jitter or view.window for view in views(Augmentation()))
    flipped = views(Augmentation(flip=0.5))
    assert any(view.flip for view in flipped)
    assert not any(view.jitter for view in flipped)


def test_placements_span_the_asked_range():
    scales, xs, ys = zip(*(PAPER.photo_view(random.Random(seed)).placement for seed in range(300)), strict=True)
    assert 0.7 <= min(scales) < 0.72 < 0.98 < max(scales) <= 1
    assert 0 <= min(xs + ys) < 0.02 < 0.98 < max(xs + ys) <= 1
    assert Augmentation(min_scale=1, translate=False).photo_view(random.Random(0)) == View()


@pytest.mark.parametrize("fields", [{"flip": 2}, {"jitter": -1}, {"min_scale": 0}])
def test_impossible_settings_are_named(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Augmentation(**fields)
