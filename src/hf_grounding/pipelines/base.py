"""Running a model over photos and texts, in batches."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, Self

import torch
from transformers import AutoModel, Pipeline

from .. import compiled
from ..digests import digest, digest_model
from ..files import PathLike
from ..hardware import best_device, check_int8, fastest_dtype
from ..models.processing import pair
from ..photos import Photo
from .rows import Row, by_file, by_photo, read_rows

__all__ = ["GroundingPipeline", "PipelineModel", "Prediction", "plain"]

Prediction = dict[str, Any]
"""A "box" `[x0, y0, x1, y1]` and a "score"; for questions also a "mask" and an "answer"; "truncated" for a cut text."""

_CPU_BATCH_SIZE = 4
_ACCELERATOR_BATCH_SIZE = 16

logger = logging.getLogger(__name__)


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
    model: Any
    _batch_size: int | None
    _compiled_as: int | None = None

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
            groups = by_file(map(self._unpack, [image] if single else image))
        else:
            single = isinstance(text, str) and pair(image, text)[0][0] is image
            groups = by_photo(image, text)
        rows = read_rows(groups, self.processor, strict=True)
        results = [self._as_transformers(each) for each in self._run(rows, batch_size)]
        return results[0] if single else results

    def predict(self, photo: Photo, texts: Sequence[str]) -> list[Prediction]:
        """Return a prediction for each text about one photo."""
        return list(self._run(read_rows(by_photo(photo, texts), self.processor, strict=True)))

    def stream(
        self, pairs: Iterable[tuple[Photo, str]], batch_size: int | None = None, decode_ahead: bool = False
    ) -> Iterator[Prediction]:
        """Yield a prediction for each photo and text, in order, or `{"error": why}` where one cannot be read.

        With `decode_ahead`, threads read the next photos meanwhile, so a photo must not change once it is handed over.
        """
        return self._run(read_rows(by_file(pairs), self.processor, strict=False, ahead=decode_ahead), batch_size)

    def compile(self, batch_size: int | None = None, int8: bool = False) -> Self:
        """Switch to the fast path of an x86 CPU, and return the pipeline. Anywhere else, nothing changes.

        `self.model` becomes a copy for inference alone, which cannot be saved or moved. The original stays as it is.
        As with `torch.export`, no other thread may run a model meanwhile.

        Args:
            batch_size: For bulk work, the batch size to tune for and to use. By default, single calls are fastest.
            int8: Also round the image backbone's linear layers to 8 bits, which is faster and less exact.
        """
        if self._compiled_as:
            raise ValueError("This pipeline is already compiled. Load it again to compile it in another way.")
        _check_batch_size(batch_size)
        if int8:
            check_int8(self.model.device)
        elif not compiled.gains_from_compiling(self.model):
            return self
        try:
            twin, model_digest = compiled.twin_of(self.model), self.digest()
            graphs = compiled.cached_graphs(twin, self.processor, int8, model_digest)
        except Exception as error:  # The tracer's and the compiler's errors have no narrower class in common.
            lines = (line for line in str(error).splitlines() if line.strip() and "Exception from" not in line)
            cause = next(lines, type(error).__name__)
            if int8:
                raise ValueError(f"The model cannot be compiled to int8: {cause}") from error
            logger.warning("The model cannot be compiled, so it runs more slowly, in PyTorch: %s", cause)
            return self
        self._compiled_as = digest(model_digest, "int8") if int8 else model_digest
        self.model, self._batch_size = twin, batch_size or self._batch_size
        compiled.run_on_graphs(twin, graphs, batch_size or 1)
        return self

    def digest(self) -> int:
        """A digest of the config, and of the weights in their precision."""
        return self._compiled_as or digest_model(self.model)

    def save_pretrained(self, save_directory: PathLike, **kwargs: Any) -> None:
        """Save the model and the processor. The stock method would copy our source and omit the processor."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory)

    def _unpack(self, record: Any) -> tuple[Photo, str]:
        field = self.processor.text_field
        if not (isinstance(record, dict) and {"image", field} <= record.keys()):
            raise ValueError(f"Give a photo and `{field}=...`, or records with the keys 'image' and {field!r}.")
        return record["image"], record[field]

    def _run(self, rows: Iterator[Row | Prediction], batch_size: int | None = None) -> Iterator[Prediction]:
        size = (
            batch_size
            or self._batch_size
            or (_CPU_BATCH_SIZE if self.device.type == "cpu" else _ACCELERATOR_BATCH_SIZE)
        )
        _check_batch_size(size)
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
        return {"inputs": dict(inputs), "rows": [(row.size[::-1], row.truncated) for row in rows]}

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


def _check_batch_size(size: int | None) -> None:
    if size is not None and size < 1:
        raise ValueError(f"batch_size must be at least 1, not {size}.")
