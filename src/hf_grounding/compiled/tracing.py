"""From a model's `compiled_parts` to OpenVINO graphs of one row."""

import copy
import gc
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image, ImageOps
from torch import nn

from ..photos import SAMPLES, load_photo
from .int8 import quantise
from .runtime import CompiledPart, Graph, core, import_openvino

__all__ = ["image_backbone", "write_graphs"]

_MOST_ERROR = {False: 0.1, True: 0.3}  # without and with int8: several times what rounding causes


class _Call(NamedTuple):
    inputs: tuple[torch.Tensor, ...]
    outputs: tuple[torch.Tensor, ...]


class _Part(nn.Module):
    """One of a model's methods, as a module."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__()
        self.model, self.name = model, name

    def forward(self, *inputs: torch.Tensor) -> Any:
        return getattr(self.model, self.name)(*inputs)


def image_backbone(model: Any) -> nn.Module:
    """The modules whose place the graphs take."""
    return nn.ModuleList(model.backbones()["vision"])


@torch.no_grad()
def write_graphs(model: Any, processor: Any, int8: bool, folder: Path) -> None:
    """Write `NAME.xml` and `NAME.bin` for each part. A graph that disagrees with the model is an error."""
    with warnings.catch_warnings(action="ignore"):
        calls = _record(model, [processor(*row) for row in islice(_example_rows(), None if int8 else 1)])
        dtype, vision = model.dtype, image_backbone(model)
        try:
            vision.to(torch.float32 if int8 else dtype)
            for name, (first, *_) in calls.items():
                inputs = tuple(each.float() if int8 else each for each in first.inputs)
                _trace(_Part(model, name), inputs, folder / f"{name}.onnx")
        finally:
            vision.to(dtype)
    for name, examples in calls.items():
        gc.collect()
        _convert(folder / f"{name}.onnx", examples if int8 else [], model.most_int8_noise)
        _check(folder / f"{name}.xml", dtype, examples[0], _MOST_ERROR[int8])
    for traced in folder.glob("*.onnx*"):
        traced.unlink()


def _trace(part: nn.Module, inputs: tuple[torch.Tensor, ...], path: Path) -> None:
    program: Any = torch.onnx.export(part.eval(), inputs, optimize=False, verbose=False)  # OpenVINO optimises sooner
    program.save(path, external_data=True)


def _convert(path: Path, calibration: list[_Call], most_noise: float) -> None:
    graph = core().read_model(path)  # `convert_model` reports its use if the host program has loaded the telemetry
    if calibration:
        quantise(
            graph, [[each.float().contiguous().numpy() for each in call.inputs] for call in calibration], most_noise
        )
    import_openvino().save_model(graph, path.with_suffix(".xml"), compress_to_fp16=False)


def _check(path: Path, dtype: torch.dtype, call: _Call, most_error: float) -> None:
    outputs = CompiledPart(Graph(path), dtype, 1)(*call.inputs)
    for found, wanted in zip(outputs, call.outputs, strict=True):
        if not (found.float() - wanted).norm() <= most_error * wanted.float().norm():
            raise RuntimeError(f"the graph of {path.stem} does not compute what the model does")


def _record(model: Any, batches: list[Any]) -> dict[str, list[_Call]]:
    """Run the model, and return what went into and came out of each part."""
    spy, calls = copy.copy(model), {name: list[_Call]() for name in model.compiled_parts}
    for name in calls:

        def record(*inputs: torch.Tensor, name: str = name) -> Any:
            calls[name].append(_Call(inputs, getattr(model, name)(*inputs)))
            return calls[name][-1].outputs

        setattr(spy, name, record)
    for batch in batches:
        spy(**batch)
    return calls


def _example_rows() -> Iterator[tuple[Image.Image, str]]:
    """The bundled photos, varied in shape, scale and colour."""
    for photo in map(load_photo, sorted(SAMPLES.glob("*.jpg"))):
        yield photo, "the cup"
        yield ImageOps.mirror(ImageOps.fit(photo, (300, 600))), "a man on the left"
        mosaic, tile = Image.new("RGB", (448, 448)), photo.resize((112, 112))
        for index in range(16):
            mosaic.paste(tile.rotate(90 * index), (index % 4 * 112, index // 4 * 112))
        yield mosaic, "dog"
        yield ImageOps.invert(photo), "red"
