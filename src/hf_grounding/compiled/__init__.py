"""The fast path on a CPU: the image backbone runs in OpenVINO, and the text models on weights packed for oneDNN.

The graphs are traced from the PyTorch model, whose own code still runs everything around them.
"""

import copy
import ctypes
import math
import platform
import sys
from typing import Any, NoReturn

import torch
from torch import nn

from .cache import cached_graphs
from .packing import pack_linears
from .runtime import CompiledPart, Graph

__all__ = ["cached_graphs", "check_int8", "gains_from_compiling", "run_on_graphs", "twin_of"]

FEWEST_WEIGHTS = 1_000_000  # a smaller image backbone would never win back the time of tracing it


def gains_from_compiling(model: Any) -> bool:
    """Whether `model` has a fast path where it is, and is large enough for it."""
    weights = nn.ModuleList(model.backbones()["vision"]).parameters()
    return _is_supported(model) and sum(each.numel() for each in weights) >= FEWEST_WEIGHTS


def check_int8(model: Any) -> None:
    """Raise unless int8 is right where `model` is: without VNNI, a CPU's sums of 8-bit products overflow."""
    has = torch.cpu.get_capabilities()
    if not (_is_supported(model) and (has.get("avx512_vnni") or has.get("avx_vnni"))):
        raise ValueError(
            "int8 needs a float32 or bfloat16 model on an x86 CPU with VNNI instructions, "
            f"but this one is {model.dtype} on {model.device} ({platform.machine()})."
        )


def twin_of(model: Any) -> Any:
    """Return a model that shares the weights' memory, but whose layers can be changed without touching `model`."""
    shared = {id(each): nn.Parameter(each.data, requires_grad=False) for each in model.parameters()}
    return copy.deepcopy(model, shared).eval()


def run_on_graphs(model: Any, graphs: dict[str, Graph], batch_size: int) -> None:
    """Make `model` fit for inference alone, and at its fastest on batches of `batch_size` rows."""
    dtype = model.dtype
    model.register_state_dict_pre_hook(_refuse_saving)
    model.save_pretrained = _refuse_saving  # it would write the config before it asked for the weights
    for weight in nn.ModuleList(model.backbones()["vision"]).parameters():
        weight.data = torch.empty(0, dtype=dtype)
    pack_linears(model.backbones()["text"])
    _return_freed_memory()
    # Cores that each take a row of their own never wait for one another.
    streams = math.gcd(batch_size, torch.get_num_threads())
    for name, graph in graphs.items():
        setattr(model, name, CompiledPart(graph, dtype, streams))
    _return_freed_memory()


def _is_supported(model: Any) -> bool:
    return model.device.type == "cpu" and platform.machine() in ("x86_64", "AMD64") and model.dtype != torch.float16


def _refuse_saving(*args: Any, **kwargs: Any) -> NoReturn:
    raise ValueError("A compiled model has given up its weights. Load it again to save it.")


def _return_freed_memory() -> None:
    """glibc would keep the 0.3 to 0.5 GB that the weights left."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
