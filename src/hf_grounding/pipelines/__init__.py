"""The `visual-grounding` and `answer-grounding` pipelines."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers.pipelines import PIPELINE_REGISTRY

from ..files import PathLike
from ..hardware import best_device, fastest_dtype
from ..models import family_of
from ..models.builtin import BUILTIN
from .base import GroundingPipeline, PipelineModel, Prediction
from .ensemble import EnsemblePipeline

__all__ = [
    "ABSENT_BELOW",
    "DEFAULT_MODELS",
    "TASKS",
    "AnswerGroundingPipeline",
    "GroundingPipeline",
    "Prediction",
    "VisualGroundingPipeline",
    "load_pipeline",
]

ABSENT_BELOW = 0.3  # a phrase that scores less is probably not in the photo
TASKS = {"text": "visual-grounding", "question": "answer-grounding"}  # by what a row's text is called
DEFAULT_MODELS = {"visual-grounding": "qmvg-swin-s", "answer-grounding": "davi-base"}


class VisualGroundingPipeline(GroundingPipeline):
    """`pipe(photo, text="the dog")` gives `{"box": {"xmin", "ymin", "xmax", "ymax"}, "score"}`."""

    task_name = "visual-grounding"


class AnswerGroundingPipeline(GroundingPipeline):
    """`pipe(photo, question="What is it?")` gives `{"answer", "score", "mask", "box"}`."""

    task_name = "answer-grounding"


_PIPELINES = {each.task_name: each for each in (VisualGroundingPipeline, AnswerGroundingPipeline)}
for _task, _pipeline in _PIPELINES.items():
    _default = {"model": (str(BUILTIN[DEFAULT_MODELS[_task]]), "main")}
    PIPELINE_REGISTRY.register_pipeline(_task, _pipeline, pt_model=PipelineModel, default=_default, type="multimodal")


def load_pipeline(
    model: PathLike | Sequence[PathLike],
    task: str | None = None,
    device: torch.device | str | None = None,
    dtype: torch.dtype | str | None = None,
    compile: bool = False,
    batch_size: int | None = None,
) -> Any:
    """Return the pipeline of a checkpoint: a built-in name, a folder or a Hub id.

    Args:
        model: The checkpoint, or several DaVI checkpoints to run as an ensemble.
        task: If given, a checkpoint for another task is an error.
        device: By default the accelerator, if there is one.
        dtype: The backbones' precision; by default the fastest that the device runs natively. "int8" compiles.
        compile: Whether to call the pipeline's `compile`.
        batch_size: What to pass to that.
    """
    names = [model] if isinstance(model, str) or not isinstance(model, Sequence) else list(model)
    families = [family_of(name) for name in names]
    task = task or families[0].processor.task
    for name, family in zip(names, families, strict=True):
        if family.processor.task != task:
            raise ValueError(f"{name} is a model for {family.processor.task}, but this needs one for {task}.")
    device = _usable(device)
    dtype = getattr(torch, dtype) if isinstance(dtype, str) else dtype
    int8 = dtype == torch.int8
    precision = fastest_dtype(device) if int8 or not dtype else dtype
    members = [
        _PIPELINES[task](
            family.model.from_pretrained(name, dtype=precision), family.processor.from_pretrained(name), device=device
        )
        for name, family in zip(names, families, strict=True)
    ]
    pipe = members[0] if len(members) == 1 else EnsemblePipeline(members)
    return pipe.compile(batch_size, int8) if compile or int8 else pipe


def _usable(device: torch.device | str | None) -> torch.device:
    try:
        return torch.empty(0, device=device or best_device()).device
    except (RuntimeError, AssertionError) as error:  # torch asserts when it was built without that backend
        raise ValueError(f"The device {device} cannot be used: {str(error).splitlines()[0]}") from error
