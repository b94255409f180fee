"""ONNX and OpenVINO models, traced from the PyTorch ones. They take what the processor returns, at any batch size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import torch
from PIL import Image
from torch import nn

from .compiled.runtime import core, import_openvino
from .files import PathLike
from .models import load_model, load_processor
from .models.bases import State
from .models.builtin import refuse_builtin
from .models.davi import DaVIModel
from .models.davi.blip import AnswerDecoder

__all__ = ["export"]

_AXES = {  # the dimensions that may differ from the traced ones
    "pixel_values": ["photos"],
    "pixel_mask": ["photos"],
    "image_index": ["rows"],
    "input_ids": ["rows", "tokens"],
    "attention_mask": ["rows", "tokens"],
    "evidence": ["rows", "tokens"],
    "answer_ids": ["rows", "answer_tokens"],
}


class _Graph(nn.Module):
    """A model's whole pass, with named outputs."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: State) -> State:
        return dict(self.model(**inputs))


class _EvidenceGraph(_Graph):
    """DaVI without the loop that decodes its answer."""

    def forward(self, inputs: State) -> State:
        features = self.model.row_features(**inputs)
        logits = self.model.decode_mask(features, inputs["attention_mask"].bool())
        return {"mask_logits": logits, "evidence": features["evidence"]}


class _AnswerGraph(_Graph):
    """One turn of that loop."""

    def forward(self, inputs: State) -> State:
        decoder = AnswerDecoder(self.model.blip, inputs["evidence"], inputs["attention_mask"].bool())
        return {"logits": decoder.step(inputs["answer_ids"])[:, -1]}


def export(checkpoint: PathLike, folder: PathLike, format: Literal["onnx", "openvino"] = "onnx") -> list[Path]:
    """Write a checkpoint's float32 graphs, config and processor into a new folder, and return the graphs' files."""
    folder = Path(folder)
    refuse_builtin(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Choose another folder.")
    openvino = import_openvino() if format == "openvino" else None
    model, processor = load_model(checkpoint, dtype=torch.float32), load_processor(checkpoint)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
        staged = Path(scratch, "export")
        model.config.save_pretrained(staged)
        processor.save_pretrained(staged)
        files = []
        for name, graph, inputs in _graphs(model, processor):
            files.append(f"{name}.xml" if openvino else f"{name}.onnx")
            _trace(graph, inputs, traced := Path(scratch if openvino else staged, f"{name}.onnx"))
            if openvino:
                openvino.save_model(core().read_model(traced), staged / files[-1], compress_to_fp16=False)
        staged.replace(folder)
    return [folder / file for file in files]


def _graphs(model: Any, processor: Any) -> Iterator[tuple[str, nn.Module, State]]:
    # The tracer would take dimensions that are equal, or 1, for fixed.
    inputs = dict(processor([Image.new("RGB", (60, 40))] * 2, [["a", "a a a"], "a"]))
    if not isinstance(model, DaVIModel):
        yield "model", _Graph(model), inputs
        return
    yield "model", _EvidenceGraph(model), inputs
    mask = inputs["attention_mask"]
    evidence = torch.zeros(*mask.shape, model.blip.config.text_config.hidden_size)
    yield (
        "answer",
        _AnswerGraph(model),
        {"evidence": evidence, "attention_mask": mask, "answer_ids": mask[:, :4].clone()},
    )


@torch.no_grad()
def _trace(graph: nn.Module, inputs: State, path: Path) -> None:
    program: Any = torch.onnx.export(
        graph.eval(),
        kwargs={"inputs": inputs},
        input_names=list(inputs),
        output_names=list(graph(inputs)),
        dynamic_shapes={"inputs": {name: dict(enumerate(_AXES[name])) for name in inputs}},
        verbose=False,
    )
    program.save(path)
