"""What every processor shares: pairing photos with texts, and turning texts into tokens."""

import warnings
from collections.abc import Sequence
from json import JSONDecodeError
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as vision
from transformers import AutoTokenizer, BatchFeature, ProcessorMixin

from ..photos import Photo, load_photo
from .bases import fetching
from .builtin import resolve_name
from .shim import SHIM, ShimMixin

__all__ = ["IMAGENET", "Annotation", "GroundingProcessor", "Placement", "TextCutWarning", "pair", "to_pixels"]

Annotation = dict[str, Any]
"""A row's labels, each optional: "box" (pixels; None if the thing is absent), "mask" (PIL) and "answer"."""
Placement = tuple[float, float, float]
"""The photo's long side as a share of the canvas, and its x and y as shares of the room that is left."""
IMAGENET = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


class TextCutWarning(UserWarning):
    """A text was longer than the model reads."""


def pair(images: Any, text: Any) -> tuple[list[Photo], list[str], list[int]]:
    """Return the photos, one text per row, and each row's photo index.

    Lists go one to one; a single photo or text goes with each of the others; a list of texts may stand for a text.
    """
    if images is None or text is None:
        raise ValueError("Both a photo and a text are needed.")
    many = isinstance(images, list | tuple) or (isinstance(images, np.ndarray | torch.Tensor) and images.ndim == 4)
    photos = list(images) if many else [images]
    entries = list(text) if isinstance(text, list | tuple) else [text] * len(photos)
    groups = [list(entry) if isinstance(entry, list | tuple) else [entry] for entry in entries]
    if len(photos) == 1:
        groups = [[text for group in groups for text in group]]
    if len(groups) != len(photos):
        raise ValueError(f"Got {len(photos)} photos and {len(groups)} texts. Give one text, or one list, per photo.")
    if not photos or not all(groups):
        raise ValueError("Both a photo and a text are needed, but a list is empty.")
    return photos, [text for group in groups for text in group], [i for i, group in enumerate(groups) for _ in group]


def to_pixels(
    photo: Image.Image, size: tuple[int, int], statistics: tuple[list[float], list[float]], interpolation: Any
) -> torch.Tensor:
    """Resize to `(height, width)` with antialiasing, and normalise by a mean and a deviation."""
    pixels = vision.resize(vision.pil_to_tensor(photo), list(size), interpolation, antialias=True)
    return vision.normalize(pixels.float() / 255, *statistics)


class GroundingProcessor(ShimMixin, ProcessorMixin):
    """Base of our processors."""

    task: str  # the pipeline's name
    text_field: str  # what records and pipelines call the text
    photo_keys: tuple[str, ...]  # the outputs that have an entry per photo; all others have one per row

    def __init__(self, tokenizer: Any, image_size: int | None = None, max_text_length: int = 40) -> None:
        if image_size is None:
            raise ValueError(f"No image_size was given. Does {tokenizer.name_or_path} lack its processor_config.json?")
        if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers builds when the files are missing
            raise ValueError(f"The tokenizer of {tokenizer.name_or_path} has no vocabulary: is tokenizer.json there?")
        super().__init__(tokenizer)
        self.image_size: int = image_size
        self.max_text_length = max_text_length

    @classmethod
    def from_config(cls, config: Any, tokenizer: Any = None) -> Self:
        """Build the processor of a model, by default with the tokenizer of its base model."""
        if tokenizer is None:
            base = config.base_models.get("text_encoder") or config.base_models.get("blip")
            if base is None:
                raise ValueError("This config names no base model, so pass a tokenizer.")
            with fetching(base):
                tokenizer = AutoTokenizer.from_pretrained(base["name"], revision=base["revision"])
        return cls(tokenizer, config.image_size, config.max_text_length)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        folder = Path(resolve_name(pretrained_model_name_or_path), kwargs.get("subfolder") or "")
        for name in ("processor_config.json", "tokenizer_config.json") if folder.is_dir() else ():
            if not (folder / name).exists():
                raise FileNotFoundError(f"{folder} has no {name}. Save the processor beside the model.")
        try:
            return super().from_pretrained(pretrained_model_name_or_path, *args, **kwargs)
        except JSONDecodeError as error:
            raise ValueError(f"A tokenizer file of {pretrained_model_name_or_path} is cut or damaged.") from error

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"auto_map": {"AutoProcessor": f"{SHIM}.{type(self).__name__}"}}

    @property
    def model_input_names(self) -> list[str]:
        return [*self.photo_keys, "input_ids", "attention_mask", "image_index"]

    def __call__(
        self,
        images: Photo | Sequence[Photo] | None = None,
        text: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
        annotations: Sequence[Annotation] | None = None,
        placements: Sequence[Placement] | None = None,
        padding: bool | str = "longest",
        return_tensors: str | None = "pt",
        question: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
    ) -> BatchFeature:
        """Prepare a batch with one row per text.

        Args:
            images: Paths, PIL images, arrays or tensors: one, or a list.
            text: A text, or a list with a text or a list of texts for each photo. One photo takes any number.
                Where photos have several texts, the batch holds each photo once, and `image_index` maps rows to them.
            annotations: Each row's labels. With them, the model returns a loss.
            placements: Where each photo lies on the canvas, for augmentation.
            padding: "max_length" gives every batch the same shape.
            return_tensors: "pt" or "np".
            question: Another name for `text`.
        """
        sources, texts, index = pair(images, question if text is None else text)
        data = self._encode_texts([self.tokenize(text) for text in texts], padding)
        photos = [load_photo(source) for source in sources]
        placements = placements or [(1.0, 0.0, 0.0)] * len(photos)
        encoded = [self._encode_photo(*each) for each in zip(photos, placements, strict=True)]
        data |= {key: torch.stack([each[key] for each in encoded]) for key in self.photo_keys}
        if len(texts) != len(photos):
            data["image_index"] = torch.tensor(index)
        if annotations is not None:
            if len(annotations) != len(texts):
                raise ValueError(f"Got {len(texts)} texts and {len(annotations)} annotations.")
            data |= self._encode_labels(annotations, [photos[i].size for i in index])
        return BatchFeature(data, tensor_type=return_tensors)

    def tokenize(self, text: str) -> list[int]:
        """Return all of a text's token ids. A "[SEP]" or the like in it is spelt out, as any other text."""
        if not isinstance(text, str):
            raise ValueError(f"The {self.text_field} must be a string, not {text!r}.")
        valid = text.encode(errors="replace").decode()  # half an emoji is no valid Unicode
        valid = valid.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")  # the apostrophe as phones type it
        ids = self.tokenizer(valid, split_special_tokens=True, verbose=False)["input_ids"]
        if not text.strip() or len(ids) <= self.tokenizer.num_special_tokens_to_add():
            raise ValueError(f"The {self.text_field} is empty or blank.")
        return ids

    def is_too_long(self, text: str) -> bool:
        """Whether a text will be cut. One that `tokenize` refuses is an error here too."""
        return len(self.tokenize(text)) > self.max_text_length

    def _encode_texts(self, rows: list[list[int]], padding: bool | str) -> dict[str, torch.Tensor]:
        limit = self.max_text_length
        if max(map(len, rows)) > limit:
            warnings.warn(f"A {self.text_field} was cut to its first {limit} tokens.", TextCutWarning, stacklevel=3)
            rows = [ids if len(ids) <= limit else ids[: limit - 1] + ids[-1:] for ids in rows]
        length = limit if padding == "max_length" else max(map(len, rows))
        return {
            "input_ids": torch.tensor([ids + [self.tokenizer.pad_token_id] * (length - len(ids)) for ids in rows]),
            "attention_mask": torch.tensor([[1] * len(ids) + [0] * (length - len(ids)) for ids in rows]),
        }

    def _encode_photo(self, photo: Image.Image, placement: Placement) -> dict[str, torch.Tensor]:
        raise NotImplementedError

    def _encode_labels(
        self, annotations: Sequence[Annotation], sizes: list[tuple[int, int]]
    ) -> dict[str, torch.Tensor]:
        raise NotImplementedError

    def _decode_row(self, outputs: Any, row: int, height: int, width: int) -> dict[str, Any]:
        raise NotImplementedError

    def post_process_grounding(self, outputs: Any, target_sizes: Any) -> list[dict[str, Any]]:
        """Return one result per row, in pixels of the upright photo.

        Args:
            outputs: What the model returned.
            target_sizes: The upright photo's `(height, width)` for each row, or a list of one for all rows.
        """
        rows, sizes = len(outputs.scores), torch.as_tensor(target_sizes)
        if sizes.shape not in ((1, 2), (rows, 2)):
            raise ValueError(f"target_sizes needs a (height, width) for each of {rows} rows, not {target_sizes}.")
        return [self._decode_row(outputs, row, *size) for row, size in enumerate(sizes.int().expand(rows, 2).tolist())]
