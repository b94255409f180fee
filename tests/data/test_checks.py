"""Bad labels are named, good ones agree with the upright photo, and leaks are found."""

import io
import random
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

from hf_grounding.data import annotation, check_records, load_records, photo_key, records_from, shared_photos
from hf_grounding.data.checks import clip_box
from hf_grounding.data.labels import binarise, read_mask
from hf_grounding.photos import load_photo

PHRASE = {"image": "a.jpg", "text": "dog", "box": [10, 20, 50, 60]}
QUESTION = {"image": "a.jpg", "question": "What?", "answers": ["dog"]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"box": [50, 20, 10, 60]}, "is reversed.*xywh"),
        ({"box": [10, 20, 10, 60]}, "is empty"),
        ({"box": [10, 20, float("nan"), 60]}, "not finite"),
        ({"box": [float("-inf"), 20, float("inf"), 60]}, "not finite"),
        ({"box": [0.1, 0.2, 0.5, 1.0]}, "--box-units fractions"),
        ({"box": [100, 200, 500, 600]}, "outside the 100 x 80 photo.*0-1000"),
        ({"box": [-30, 20, 50, 60]}, "outside"),
        ({"box": [101, 20, 103, 60]}, "outside"),
        ({"box": [1, 2, 3]}, "four numbers"),
        ({"box": ""}, "has no box"),
        ({"absent": "yes"}, "marked absent but has a box"),
        ({"image": "gone.jpg"}, "gone.jpg"),
        ({"image": "rows.jsonl"}, "not an image"),
        ({"width": 80, "height": 100}, "before its EXIF rotation"),
        ({"width": 200, "height": 160}, "at another size"),
        ({"text": None, "question": "Why?"}, "has a question but no text"),
        (QUESTION | {"mask": "turned.png"}, "the mask is 80 x 100 but the photo is 100 x 80"),
        (QUESTION | {"mask": "gone.png"}, "gone.png"),
        (QUESTION | {"polygons": [[0, 0, 1e9, 0, 5, 5]]}, "polygon lies outside"),
        (QUESTION | {"polygons": [[0, 0, 0.5, 0, 0.5, 0.5]]}, "fractions"),
        (QUESTION | {"polygons": [[0, 0, 5, 5]]}, "three or more"),
        (QUESTION | {"answers": [], "box": None}, "has no answers, polygons, mask or box"),
    ],
)
def test_a_bad_row_is_reported_with_its_file_and_number(change, message, write, picture):
    picture(), picture("turned.png", (80, 100))
    field = "question" if "answers" in change else "text"
    records = load_records(write("rows.jsonl", [PHRASE | QUESTION, PHRASE | change]))
    with pytest.raises(ValueError, match=rf"^1 of 2 rows cannot be used:\n.*rows\.jsonl, row 2: .*{message}"):
        check_records(records, field)


def test_many_bad_rows_give_one_short_message(tmp_path):
    with pytest.raises(ValueError, match=r"(?s)^500 of 500.*row 20:.*and 480 more$"):
        check_records(records_from([PHRASE] * 500, tmp_path), "text")


def test_a_slight_overshoot_is_clipped_in_the_right_row(picture):
    rows = [PHRASE] * 5000 + [PHRASE | {"box": [-1.5, 3, 104, 81]}, PHRASE | {"box": None}]
    records = records_from(rows, picture().parent)
    expected = [PHRASE["box"], [0, 3, 100, 80], None]
    assert check_records(records, "text")["box"][-3:] == expected
    assert check_records(records.select([5001, 5000, 0]), "text")["box"][:] == expected[::-1]


def test_a_box_that_passes_is_inside_the_photo_and_stays_put():
    rng, passed = random.Random(0), 0
    for _ in range(3000):
        size = rng.choice([(1, 1), (4000, 10), (7, 300), (640, 480)])
        box = [rng.uniform(-0.1, 1.1) * side for side in size * 2]
        try:
            x0, y0, x1, y1 = clipped = clip_box(box, size)
        except ValueError:
            continue
        passed += 1
        assert 0 <= x0 < x1 <= size[0] and 0 <= y0 < y1 <= size[1]
        assert all(abs(a - b) <= max(2, 0.05 * side) for a, b, side in zip(box, clipped, size * 2, strict=True))
    assert passed > 300


def test_thousandths_are_noticed_on_photos_large_enough_to_hold_them(picture):
    rows = [{"image": picture(f"{n}.jpg", (3000, 2000)), "text": "dog", "box": [100, 200, 900, 800]} for n in range(4)]
    with pytest.raises(ValueError, match=r"row 1 and the rows after it.*0-1000"):
        check_records(records_from(rows), "text")
    for units, box in (("pixels", [100, 200, 900, 800]), ("thousandths", [300, 400, 2700, 1600])):
        assert check_records(records_from(rows, box_units=units), "text")[0]["box"] == box
    assert len(check_records(records_from([*rows, rows[0] | {"box": [0, 0, 1500, 900]}]), "text")) == 5


@pytest.mark.parametrize("stated", [{}, {"width": 3000, "height": 2000}])
def test_thousandths_are_noticed_on_one_photo_and_beside_a_stated_size(stated, picture):
    photo = picture(size=(3000, 2000))
    rows = [{"image": photo, "text": "dog", "box": [n, n, 900 + n, 950 + n]} | stated for n in range(30)]
    with pytest.raises(ValueError, match="0-1000"):
        check_records(records_from(rows), "text")
    for units, box in (("pixels", [0, 0, 900, 950]), ("thousandths", [0, 0, 2700, 1900])):
        assert check_records(records_from(rows, box_units=units), "text")[0]["box"] == box
    assert len(check_records(records_from(rows[:5] * 20), "text")) == 100  # a few things in one corner


def test_ordinary_pixels_are_not_taken_for_thousandths(picture):
    rng = random.Random(0)
    photos = {size: picture(f"{size[0]}.jpg", size) for size in [(1280, 720), (1920, 1080), (2400, 1600)]}
    for _ in range(100):
        size, rows = rng.choice(list(photos)), []
        for _ in range(rng.randint(1, 30)):
            (x0, x1), (y0, y1) = (sorted(rng.sample(range(side), 2)) for side in size)
            rows.append({"image": photos[size], "text": "dog", "box": [x0, y0, x1, y1]})
        assert len(check_records(records_from(rows), "text")) == len(rows)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("embedded", [False, True])
def test_labels_cover_the_same_pixels_as_the_upright_photo(orientation, embedded, tmp_path):
    stored, exif = Image.new("L", (60, 40)), Image.Exif()
    stored.paste(255, (5, 10, 25, 18))
    exif[0x0112] = orientation
    path = tmp_path / "a.png"
    stored.save(path, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(path))
    x0, y0, x1, y1 = upright.getbbox()
    labels = [{"box": [x0, y0, x1, y1]}, {"polygons": [x0, y0, x1, y0, x1, y1, x0, y1]}, {"mask": upright}]
    row = QUESTION | {
        "image": path.read_bytes() if embedded else path,
        "width": upright.width,
        "height": upright.height,
    }
    for record in check_records(records_from(row | label for label in labels), "question"):
        photo = load_photo(record["image"])
        found = annotation(record, photo.size)
        if record["box"]:
            assert found == {"box": list(photo.getbbox()), "answer": "dog"}
        else:
            assert np.array_equal(found["mask"], photo.convert("L"))


@pytest.mark.parametrize("kind", ["1", "L", "ones", "I;16", "palette", "RGB", "cutout", "JPEG"])
def test_masks_are_read_however_they_were_painted(kind):
    region = np.zeros((32, 48), bool)
    region[8:24, 16:40] = True
    image = Image.fromarray(region.astype(np.uint8) * (1 if kind in ("ones", "palette") else 255))
    if kind == "palette":
        image.putpalette([0, 0, 0, 128, 0, 0])
    elif kind == "cutout":
        image = Image.merge("LA", [Image.new("L", image.size), image])
    elif kind in ("1", "I;16", "RGB"):
        image = image.convert(kind)
    file = io.BytesIO()
    image.save(file, "JPEG" if kind == "JPEG" else "PNG")
    assert np.array_equal(read_mask({"bytes": file.getvalue()}, (48, 32)), region)


@pytest.mark.parametrize("kind", ["clear pixel", "clear margin", "photo cutout", "void", "palette void", "soft edge"])
def test_transparency_and_void_do_not_become_the_region(kind):
    region = np.zeros((32, 48), bool)
    region[8:24, 16:40] = True
    values = region.astype(np.uint8) * (1 if "void" in kind else 255)
    if kind.startswith("clear"):
        alpha = np.full_like(values, 255)
        alpha[np.s_[0, 0] if kind == "clear pixel" else np.s_[:, :12]] = 0
        values = np.dstack([values, values, values, alpha])
    elif kind == "photo cutout":
        values = np.dstack([np.random.default_rng(0).integers(0, 256, values.shape, np.uint8), values])
    elif kind == "soft edge":
        values[7, 16:40], values[8, 16:40] = 60, 200
    else:
        values[7, 16:40] = 255
    image = Image.fromarray(values)
    if kind == "palette void":
        image.putpalette([0, 0, 0, 128, 0, 0] + [224, 224, 192] * 254)
    image.save(file := io.BytesIO(), "PNG")
    assert np.array_equal(read_mask({"bytes": file.getvalue()}), region)


@pytest.mark.parametrize("values", [[0, 1, 2, 3], [0, 1, 1, 2, 255], [0, 1, 255, 255]])
def test_a_label_map_with_no_clear_object_is_refused(values):
    with pytest.raises(ValueError, match="region is unclear"):
        binarise(np.array([values], np.uint8))


def test_a_mask_may_be_as_large_as_a_photo(picture, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_mask({"path": str(picture("a.png", color="white"))}).sum() == 8000


def test_an_annotation_has_only_what_the_row_has():
    overlapping = [[0, 0, 4, 0, 4, 4, 0, 4], [2, 0, 6, 0, 6, 4, 2, 4]]
    rows = [PHRASE, PHRASE | {"box": None}, {"image": "a.jpg", "text": "dog"}, QUESTION | {"answers": ["a", "b", "b"]}]
    *labels, last = (annotation(r, (100, 80)) for r in records_from([*rows, QUESTION | {"polygons": overlapping}]))
    assert labels == [{"box": PHRASE["box"]}, {"box": None}, {}, {"answer": "b"}]
    assert np.asarray(last["mask"]).sum() == 24 * 255


def test_shared_photos_are_found_under_other_names(picture, tmp_path):
    train = [picture("a.png", color="red"), picture("b.png", color="blue"), picture("c.png", color="green")]
    train.append(tmp_path / "train2017/000000000009.jpg")
    leaked = [train[0], shutil.copy(train[1], tmp_path / "copy.png"), train[2].read_bytes()]
    leaked.append(tmp_path / "COCO_train2014_000000000009.jpg")
    clean = [picture("other/a.png", color="yellow"), tmp_path / "COCO_train2014_000000000010.jpg"]
    train, validation = (records_from(PHRASE | {"image": p} for p in photos) for photos in (train, leaked + clean))
    assert shared_photos(train, validation) == [photo_key(image) for image in validation["image"][:4]]
