import io
import struct

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from hf_grounding.photos import load_photo, photo_size

QUADRANTS = np.array([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [120, 120, 120]]], np.uint8)
UPRIGHT = QUADRANTS.repeat(32, 0).repeat(48, 1)
GREY = np.linspace(0, 255, 64 * 96).round().astype(np.uint8).reshape(64, 96)
TURN = Image.Transpose
STORED = {
    2: TURN.FLIP_LEFT_RIGHT,
    3: TURN.ROTATE_180,
    4: TURN.FLIP_TOP_BOTTOM,
    5: TURN.TRANSPOSE,
    6: TURN.ROTATE_90,
    7: TURN.TRANSVERSE,
    8: TURN.ROTATE_270,
}


def assert_shows(photo, wanted, tolerance=0):
    assert photo_size(photo) == wanted.shape[1::-1]
    found = load_photo(photo)
    assert found.mode == "RGB"
    assert np.abs(np.asarray(found, float) - np.atleast_3d(wanted)).mean() <= tolerance


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_upright_however_the_photo_comes(tmp_path, orientation, suffix):
    image, exif, path = Image.fromarray(UPRIGHT), Image.Exif(), tmp_path / f"mon café.{suffix.upper()}"
    exif[ExifTags.Base.Orientation] = orientation
    (image.transpose(STORED[orientation]) if orientation > 1 else image).save(path, exif=exif.tobytes())
    with Image.open(io.BytesIO(path.read_bytes())) as opened:
        for photo in (path, str(path), opened, opened, {"path": None, "bytes": path.read_bytes()}, load_photo(path)):
            assert_shows(photo, UPRIGHT, 6)


@pytest.mark.parametrize(
    ("image", "suffix", "wanted"),
    [
        (Image.fromarray(GREY), "png", GREY),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "png", GREY),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "pgm", GREY),
        (Image.fromarray(GREY.astype(">u2") * 257), "tiff", GREY),
        (Image.fromarray(GREY.astype(np.float32) / 255), "tiff", GREY),
        (Image.fromarray(GREY > 99), "png", (GREY > 99) * 255),
        (Image.fromarray(UPRIGHT).quantize(), "gif", UPRIGHT),
        (Image.fromarray(UPRIGHT).convert("CMYK"), "tiff", UPRIGHT),
        (Image.new("RGBA", (3, 2), (9, 9, 9, 0)), "png", np.full((2, 3), 255)),
        (Image.new("LA", (1, 1), (0, 128)), "png", np.full((1, 1), 127)),
    ],
)
def test_every_mode_shows_what_a_viewer_shows(tmp_path, image, suffix, wanted):
    image.save(tmp_path / f"photo.{suffix}")
    assert_shows(tmp_path / f"photo.{suffix}", wanted)


def test_an_animation_gives_its_first_frame(tmp_path):
    Image.fromarray(UPRIGHT).save(tmp_path / "a.gif", save_all=True, append_images=[Image.fromarray(GREY)])
    assert_shows(tmp_path / "a.gif", UPRIGHT)


@pytest.mark.parametrize(
    "array",
    [
        UPRIGHT,
        UPRIGHT / 255,
        UPRIGHT.astype(np.float32),
        UPRIGHT.astype(int),
        UPRIGHT.astype(np.uint16) * 257,
        UPRIGHT.transpose(2, 0, 1),
        UPRIGHT[..., ::-1].copy()[..., ::-1],
        np.dstack([UPRIGHT, np.full_like(GREY, 255)]),
        torch.tensor(UPRIGHT),
        (torch.tensor(UPRIGHT).permute(2, 0, 1) / 255).requires_grad_(),
        torch.tensor(UPRIGHT).bfloat16(),
    ],
)
def test_arrays(array):
    assert_shows(array, UPRIGHT)


@pytest.mark.parametrize(
    ("photo", "message"),
    [
        ((UPRIGHT / 255 - 0.45) / 0.22, "normalised"),
        (UPRIGHT / 127.5 - 1, "normalised"),
        (np.full((9, 9), np.nan), "nan"),
        (np.zeros((9, 9, 2)), "shape"),
        (np.zeros((0, 9, 3)), "shape"),
        (Image.new("RGB", (0, 5)), "no pixels"),
        (5, "not int"),
    ],
)
def test_what_is_no_photo_is_refused(photo, message):
    with pytest.raises(ValueError, match=message):
        load_photo(photo)


def test_bad_files_are_named(photo, tmp_path):
    for name, content in {"empty.jpg": b"", "text.png": b"hello", "cut.jpg": photo.read_bytes()[:9000]}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=name):
            load_photo(tmp_path / name)
    with pytest.raises(FileNotFoundError, match=r"gone\.jpg"):
        load_photo(tmp_path / "gone.jpg")
    with pytest.raises(FileNotFoundError, match="not fetched"):
        load_photo("http://127.0.0.1/photo.jpg")


def claiming(width, height):
    """A tiny file whose header states this size."""
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "BMP")
    return {"path": "big.bmp", "bytes": file.getvalue()[:18] + struct.pack("<ii", width, height) + file.getvalue()[26:]}


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_lies_above_phones_and_comes_before_decoding():
    before = Image.MAX_IMAGE_PIXELS
    assert photo_size(claiming(16320, 12240)) == (16320, 12240)
    for side in (16000, 60000):
        with pytest.raises(ValueError, match=r"big\.bmp.*250 megapixels"):
            load_photo(claiming(side, side))
    assert before == Image.MAX_IMAGE_PIXELS


def test_real_phone_photos_are_turned(shared):
    paths = sorted((shared / "data/formats/exif").iterdir())
    assert paths
    for path in paths:
        with Image.open(path) as stored:
            assert_shows(path, np.asarray(stored.transpose(TURN.ROTATE_270)))
