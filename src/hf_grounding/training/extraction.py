"""What the frozen part of a model makes of photos, rows and texts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from accelerate import Accelerator
from PIL import Image
from torch import nn

from ..data.augmentation import View
from ..models.processing import Annotation
from .store import Tensors

_PROBE_PHOTO = Image.merge(
    "RGB", [Image.linear_gradient("L"), Image.radial_gradient("L"), Image.linear_gradient("L").rotate(90)]
).resize((90, 60))
_PROBE_TEXTS = ["The red Café on the left?", "it"]
_PROBE_ANNOTATION = {"box": [9, 6, 50, 40], "mask": _PROBE_PHOTO.getchannel("G").point([0] * 128 + [255] * 128)}


class Extractor:
    """Calls the processor and the model's `extract_*` methods, and sorts what they return.

    Attributes:
        label_keys: The processor's outputs that only labelled rows have.
    """

    def __init__(self, model: Any, processor: Any, accelerator: Accelerator) -> None:
        self.model, self.processor, self.accelerator = model, processor, accelerator
        self._autocast: Callable[[], AbstractContextManager[Any]] = nullcontext
        self._probe = self.encode(_PROBE_PHOTO, _PROBE_TEXTS, [_PROBE_ANNOTATION | {"answer": "two words"}] * 2, View())
        unlabelled = processor(images=_PROBE_PHOTO, text=_PROBE_TEXTS, padding="max_length")
        self.label_keys = set(self._probe) - set(unlabelled)

    def encode(
        self, photo: Image.Image, texts: Sequence[str], annotations: Sequence[Annotation], view: View
    ) -> Tensors:
        """The processor's batch for one photo's rows in a view, with fixed shapes."""
        batch = self.processor(
            images=view.photo(photo),
            text=[view.text(text) for text in texts],
            annotations=[view.annotation(annotation, photo.size) for annotation in annotations],
            placements=[view.placement],
            padding="max_length",
        )
        return dict(batch)

    def row_inputs(self, batch: Tensors) -> Tensors:
        """The part of a batch that the model still needs beside the features: token ids and labels."""
        return {key: value for key, value in batch.items() if key not in (*self.processor.photo_keys, "image_index")}

    @torch.no_grad()
    def features(self, batch: Tensors) -> tuple[Tensors, Tensors]:
        """The features of the photo, and those of its rows."""
        inputs = {key: value.to(self.accelerator.device) for key, value in batch.items() if key not in self.label_keys}
        with self._autocast():
            return self.model.extract_features(**inputs)

    @torch.no_grad()
    def text_features(self, batch: Tensors) -> Tensors:
        """The features that depend on the text alone."""
        ids, mask = (batch[key].to(self.accelerator.device) for key in ("input_ids", "attention_mask"))
        with self._autocast():
            return self.model.extract_text_features(input_ids=ids, attention_mask=mask)

    def probe(self) -> dict[str, Tensors]:
        """The inputs and the photo and row features of a fixed example."""
        photos, rows = self.features(self._probe)
        return {"inputs": self.row_inputs(self._probe), "photos": photos, "rows": rows}

    def text_probe(self) -> Tensors:
        """The text features of that example."""
        return self.text_features(self._probe)

    @contextmanager
    def mixed_precision(self, modules: list[nn.Module]) -> Iterator[None]:
        """Let extraction autocast, with the frozen linear layers cast once and not again for each photo."""
        dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self.accelerator.mixed_precision)
        layers = {layer for module in modules for layer in module.modules() if isinstance(layer, nn.Linear)}
        originals = {layer.weight: layer.weight.data for layer in layers}
        try:
            for weight, original in originals.items():
                weight.data = original.to(dtype or original.dtype)
            self._autocast = self.accelerator.autocast
            yield
        finally:
            self._autocast = nullcontext
            for weight, original in originals.items():
                weight.data = original


def to_16_bits(features: Tensors) -> Tensors:
    """Halve the size of floating features."""
    halved = {name: tensor.half() if tensor.dtype == torch.float32 else tensor for name, tensor in features.items()}
    for name, tensor in halved.items():
        if tensor.is_floating_point() and not tensor.isfinite().all():
            raise ValueError(f"The feature {name} is not finite in 16 bits; train with `--cache false`.")
    return halved
