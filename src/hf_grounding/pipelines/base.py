"""Running a model over photos and texts, in batches."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from PIL import Image
from transformers import AutoModel, Pipeline

from ..files import PathLike
from ..hardware import best_device, fastest_dtype
from ..models.processing import pair
from ..photos import Photo, load_photo

__all__ = ["GroundingPipeline", "PipelineModel", "Prediction", "plain"]

Prediction = dict[str, Any]
"""A "box" `[x0, y0, x1, y1]` and a "score"; for questions also a "mask" and an "answer"; "truncated" for a cut text."""

Groups = Iterator[tuple[Photo, Iterator[str]]]

_FILES = str | os.PathLike | dict
_CPU_BATCH_SIZE = 4
_ACCELERATOR_BATCH_SIZE = 16


class Row(NamedTuple):
    photo: Image.Image
    text: str
    truncated: bool


@dataclass(eq=False)
class _InMemory:
    """A key that equals no other."""

    photo: Photo


class PipelineModel(AutoModel):
    """Loads a model that belongs to its pipeline, which may therefore lower its precision."""

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        is_open = kwargs.get("dtype", "auto") == "auto"
        # Loading in the likely precision needs less memory than casting once the device is known.
        model = AutoModel.from_pretrained(
            *args, **kwargs | ({"dtype": fastest_dtype(best_device())} if is_open else {})
        )
        model.precision_is_open = is_open
        return model


class GroundingPipeline(Pipeline):
    """Base of our pipelines. A model loaded by name runs in the fastest precision; a model object runs as it is."""

    _load_processor = True
    _load_tokenizer = _load_image_processor = _load_feature_extractor = _load_video_processor = False
    task_name: str

    def __init__(self, model: Any, processor: Any = None, **kwargs: Any) -> None:
        if getattr(processor, "task", None) != self.task_name:
            found = getattr(processor, "task", "another task")
            raise ValueError(f"{model.name_or_path or 'This model'} is a model for {found}, not {self.task_name}.")
        super().__init__(model, processor=processor, **kwargs | {"task": self.task_name})
        if vars(model).pop("precision_is_open", False):
            model.set_precision(fastest_dtype(self.device))

    def __call__(self, image: Any = None, text: Any = None, *, batch_size: int | None = None, **named: Any) -> Any:
        """Ground texts in photos.

        Takes what the processor takes, or records with an "image" and the text: one, or any iterable of them.
        One photo and one text give one result; all else gives a list, with a result per text.
        """
        field = self.processor.text_field
        image, text = named.pop("images", image), named.pop(field, text)
        if named:
            raise TypeError(f"Unknown arguments {sorted(named)}: this pipeline takes a photo and `{field}`.")
        if text is None:
            single = isinstance(image, dict) or not isinstance(image, Iterable)
            groups = _by_file(map(self._unpack, [image] if single else image))
        else:
            single = isinstance(text, str) and pair(image, text)[0][0] is image
            groups = _by_photo(image, text)
        results = [self._as_transformers(each) for each in self._run(self._rows(groups, strict=True), batch_size)]
        return results[0] if single else results

    def predict(self, photo: Photo, texts: Sequence[str]) -> list[Prediction]:
        """Return a prediction for each text about one photo."""
        return list(self._run(self._rows(_by_photo(photo, texts), strict=True)))

    def stream(self, pairs: Iterable[tuple[Photo, str]], batch_size: int | None = None) -> Iterator[Prediction]:
        """Yield a prediction for each photo and text, in order, or `{"error": why}` where one cannot be read."""
        return self._run(self._rows(_by_file(pairs), strict=False), batch_size)

    def save_pretrained(self, save_directory: PathLike, **kwargs: Any) -> None:
        """Save the model and the processor. The stock method would copy our source and omit the processor."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _unpack(self, record: Any) -> tuple[Photo, str]:
        field = self.processor.text_field
        if not (isinstance(record, dict) and {"image", field} <= record.keys()):
            raise ValueError(f"Give a photo and `{field}=...`, or records with the keys 'image' and {field!r}.")
        return record["image"], record[field]

    def _rows(self, groups: Groups, strict: bool) -> Iterator[Row | Prediction]:
        """Check each text, and decode each photo once."""
        for source, texts in groups:
            photo = None
            for text in texts:
                try:
                    truncated = self.processor.is_too_long(text)
                    if photo is None:  # a video reader may refill the same PIL image before the batch has run
                        photo = load_photo(source)
                        photo = photo.copy() if photo is source else photo
                    yield Row(photo, text, truncated)
                except (OSError, ValueError) as error:
                    if strict:
                        raise
                    yield {"error": str(error)}

    def _run(self, rows: Iterator[Row | Prediction], batch_size: int | None = None) -> Iterator[Prediction]:
        size = (
            batch_size
            or self._batch_size
            or (_CPU_BATCH_SIZE if self.device.type == "cpu" else _ACCELERATOR_BATCH_SIZE)
        )
        if size < 1:
            raise ValueError(f"batch_size must be at least 1, not {size}.")
        while batch := list(itertools.islice(rows, size)):
            readable = [row for row in batch if isinstance(row, Row)]
            results = iter(self.run_single(readable, {}, {}, {}) if readable else ())
            yield from (next(results) if isinstance(row, Row) else row for row in batch)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        return {}, {}, {}

    def get_inference_context(self) -> Any:
        return torch.inference_mode

    def preprocess(self, rows: list[Row]) -> dict[str, Any]:
        groups = [list(group) for _, group in itertools.groupby(rows, lambda row: id(row.photo))]
        inputs = self.processor([group[0].photo for group in groups], [[row.text for row in each] for each in groups])
        return {"inputs": dict(inputs), "rows": [(row.photo.size[::-1], row.truncated) for row in rows]}

    def _forward(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {"outputs": dict(self.model(**batch["inputs"])), "rows": batch["rows"]}

    def postprocess(self, batch: dict[str, Any]) -> list[Prediction]:
        sizes, cut = zip(*batch["rows"], strict=True)
        results = self.processor.post_process_grounding(SimpleNamespace(**batch["outputs"]), sizes)
        return [plain(each) | ({"truncated": True} if was else {}) for each, was in zip(results, cut, strict=True)]

    @staticmethod
    def _as_transformers(prediction: Prediction) -> dict[str, Any]:
        return prediction | {"box": dict(zip(("xmin", "ymin", "xmax", "ymax"), prediction["box"], strict=True))}


def plain(result: dict[str, Any]) -> Prediction:
    """Turn the tensors in one of a processor's results into numbers and lists."""
    return {key: value.tolist() if isinstance(value, torch.Tensor) else value for key, value in result.items()}


def _by_photo(images: Any, text: Any) -> Groups:
    photos, texts, index = pair(images, text)
    for number, rows in itertools.groupby(zip(index, texts, strict=True), lambda row: row[0]):
        yield photos[number], (text for _, text in rows)


def _by_file(pairs: Iterable[tuple[Photo, str]]) -> Groups:
    """Join neighbouring rows that name the same file. Pixels in memory may have changed, so they are never joined."""
    for key, rows in itertools.groupby(pairs, lambda row: row[0] if isinstance(row[0], _FILES) else _InMemory(row[0])):
        yield key.photo if isinstance(key, _InMemory) else key, (text for _, text in rows)
