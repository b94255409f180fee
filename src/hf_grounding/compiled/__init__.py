"""The fast path on a CPU: the image backbone runs in OpenVINO, and the text models on weights packed for oneDNN.

The graphs are traced from the PyTorch model, whose own code still runs everything around them.
"""

import copy
import ctypes
import math
import sys
from typing import Any, NoReturn

import torch
from torch import nn

from ..hardware import fastest_dtype, is_x86
from .cache import cached_graphs
from .packing import pack_linears
from .runtime import CompiledPart, Graph
from .tracing import image_backbone

__all__ = ["cached_graphs", "gains_from_compiling", "run_on_graphs", "twin_of"]

FEWEST_WEIGHTS = 1_000_000  # a smaller image backbone would never win back the time of tracing it
_LIBRARIES = ("hf_grounding", "timm", "torch", "transformers")


def gains_from_compiling(model: Any) -> bool:
    """Whether `model` is on an x86 CPU, and is large enough."""
    return is_x86(model.device) and sum(each.numel() for each in image_backbone(model).parameters()) >= FEWEST_WEIGHTS


def twin_of(model: Any) -> Any:
    """Return a model that shares the weights' memory, but whose layers can be changed without touching `model`.

    One that its config and weights do not describe in full is refused, since those name its graphs in the cache.
    """
    if model.dtype not in (torch.float32, fastest_dtype("cpu")):
        raise ValueError(f"this CPU has no instructions for {model.dtype}")
    for kind in map(type, model.modules()):
        if kind.__module__.partition(".")[0] not in _LIBRARIES:
            raise ValueError(f"it holds a {kind.__module__}.{kind.__name__}; if that is an adapter, merge it first")
    if any(each._forward_hooks or each._forward_pre_hooks for each in image_backbone(model).modules()):
        raise ValueError("its image backbone has hooks")
    shared = {id(each): nn.Parameter(each.data, requires_grad=False) for each in model.parameters()}
    return copy.deepcopy(model, shared).eval()


def run_on_graphs(model: Any, graphs: dict[str, Graph], batch_size: int) -> None:
    """Make `model` fit for inference alone, and at its fastest on batches of `batch_size` rows."""
    dtype, model.forward = model.dtype, _refuse_running  # until it is whole again
    model.register_state_dict_pre_hook(_refuse)
    model.save_pretrained = model.set_precision = model._apply = _refuse  # the last is behind every cast and move
    model.train = lambda mode=True: _refuse() if mode else model
    for weight in image_backbone(model).parameters():
        weight.data = torch.empty(0, dtype=dtype)
    pack_linears(model.backbones()["text"])
    for weight in model.parameters():  # the original may go on training
        weight.data = weight.data.clone()
    _return_freed_memory()
    # Cores that each take a row of their own never wait for one another.
    streams = math.gcd(batch_size, torch.get_num_threads())
    for name, graph in graphs.items():
        setattr(model, name, CompiledPart(graph, dtype, streams))
    del model.forward
    _return_freed_memory()


def _refuse_running(*args: Any, **kwargs: Any) -> NoReturn:
    raise ValueError("Compiling this model was cut short. Load it again.")


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise ValueError("A compiled model is for inference alone. Load it again to save, train, cast or move it.")


def _return_freed_memory() -> None:
    """glibc would keep the 0.3 to 0.5 GB that the weights left."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
