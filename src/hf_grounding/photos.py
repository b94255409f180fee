"""The one place where a photo is decoded and turned upright."""

import io
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

__all__ = ["MAX_PIXELS", "SAMPLES", "File", "Photo", "load_photo", "load_reduced", "opened", "photo_size"]

Photo = str | os.PathLike[str] | Image.Image | np.ndarray | torch.Tensor | Mapping[str, Any]
"""A path, a PIL image, an array, or the `{"path", "bytes"}` of an undecoded `datasets.Image`. Never a URL."""

File = str | os.PathLike | dict
"""The photos that we open ourselves."""

MAX_PIXELS = 250_000_000  # phones make up to 200 megapixels
SAMPLES = Path(__file__).with_name("samples")

_CHANNEL_COUNTS = (1, 3, 4)
_pillow_limit = threading.Lock()
pillow_heif.register_heif_opener()


def load_photo(photo: Photo) -> Image.Image:
    """Return `photo` as a viewer shows it: upright, 8-bit RGB, its first frame, on white where it is transparent."""
    if isinstance(photo, np.ndarray | torch.Tensor):
        return _to_rgb(_from_array(photo))
    with opened(photo) as image:
        return _upright(image)


def load_reduced(photo: Photo, side: int) -> tuple[Image.Image, tuple[int, int]]:
    """Return what `load_photo` does, as an image of our own, and its size. A large JPEG file's image is smaller.

    JPEG can be decoded at a half, a quarter or an eighth of its size for much less. No side goes below `side`.
    """
    if not isinstance(photo, File):
        image = load_photo(photo)  # a video reader may refill its PIL image before we are done
        return image.copy() if image is photo else image, image.size
    with opened(photo) as image:
        size = _upright_size(image) if image.format in ("JPEG", "MPO") else None
        if size:
            image.draft(None, (side, side))
        upright = _upright(image)
        return upright, size or upright.size


def photo_size(photo: Photo) -> tuple[int, int]:
    """Return the `(width, height)` of the upright photo, from its header where the format allows."""
    if isinstance(photo, np.ndarray | torch.Tensor):
        return _from_array(photo).size
    with opened(photo) as image:
        return _upright_size(image)


@contextmanager
def opened(photo: Photo) -> Iterator[Image.Image]:
    """Open a photo without decoding it. Whatever goes wrong in the block is reported under the photo's name."""
    if isinstance(photo, Image.Image):
        with _blaming(getattr(photo, "filename", "") or "the PIL image"):
            yield _within_limit(photo)
        return
    path, content = (photo.get("path"), photo.get("bytes")) if isinstance(photo, Mapping) else (photo, None)
    if content is None and not isinstance(path, str | os.PathLike):
        raise ValueError(f"A photo must be a path, a PIL image, an array or a tensor, not {type(path).__name__}.")
    name = str(path or "the embedded photo")
    with _blaming(name), open(name, "rb") if content is None else io.BytesIO(content) as file:
        with _pillow_limit:  # Pillow's own limit refuses the largest phone photos, so ours stands in for it.
            limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
            try:
                image = Image.open(file)
            finally:
                Image.MAX_IMAGE_PIXELS = limit
        yield _within_limit(image)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        hint = " URLs are not fetched: download the photo first." if name.startswith(("http:", "https:")) else ""
        raise FileNotFoundError(f"No such photo: {name}.{hint}") from None
    except UnidentifiedImageError:
        raise ValueError(f"Cannot read {name}: it is empty or not an image.") from None
    except Image.DecompressionBombError:
        raise ValueError(f"Cannot read {name}: it is over the limit of {MAX_PIXELS // 10**6} megapixels.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:  # what Pillow's decoders raise
        raise ValueError(f"Cannot read {name}: {error}") from error


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return _to_rgb(image if upright else ImageOps.exif_transpose(image))


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow itself reports a TIFF's upright size.
    sideways = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (image.height, image.width) if sideways else image.size


def _within_limit(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if 0 in image.size:
        raise ValueError("it has no pixels.")
    return image


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's own conversion of deep greys clips at 255
        image = _from_array(np.asarray(image).astype(np.uint16))
    elif image.mode in ("I", "F"):
        image = _from_array(np.asarray(image))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(photo: np.ndarray | torch.Tensor) -> Image.Image:
    """Read `[H, W]`, `[H, W, C]` or `[C, H, W]`. Where both fit, a tensor has its channels first and an array last."""
    if isinstance(photo, torch.Tensor):
        array = (photo.float() if photo.is_floating_point() else photo).numpy(force=True)
    else:
        array = photo
    if array.ndim == 3 and array.shape[0] in _CHANNEL_COUNTS:
        channels_first = isinstance(photo, torch.Tensor) or array.shape[2] not in _CHANNEL_COUNTS
        array = array.transpose(1, 2, 0) if channels_first else array
    if array.size == 0 or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in _CHANNEL_COUNTS)):
        raise ValueError(f"An array of shape {tuple(photo.shape)} is not a photo with 1, 3 or 4 channels.")
    if array.dtype != np.uint8:
        array = np.rint(array.astype(np.float32) * (255 / _white_level(array))).clip(0, 255).astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _white_level(array: np.ndarray) -> float:
    low, high = float(array.min()), float(array.max())
    if array.dtype == np.uint16:
        return 65535
    for white in {"b": (1,), "f": (1, 255)}.get(array.dtype.kind, (255, 65535)):
        if -0.2 * white <= low and high <= 1.2 * white:  # resampling overshoots a little
            if low < 0 and high <= 5 < white:  # standardised, not dark
                break
            return white
    raise ValueError(f"A photo's values must lie in 0-1 or 0-255, not {low:g} to {high:g}. Is it already normalised?")
