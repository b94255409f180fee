"""Running a graph in OpenVINO."""

import mmap
import os
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

__all__ = ["CompiledPart", "Graph", "compile_graph", "core", "import_openvino"]

_DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def import_openvino() -> Any:
    """Import OpenVINO without its telemetry, which otherwise reports the import itself."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # OpenVINO then uses a stub
    import openvino.passes

    return openvino


@cache
def core() -> Any:
    """The process's one `Core`. Freeing one that has run a model makes a later Ctrl-C crash."""
    return import_openvino().Core()


def compile_graph(graph: Any, dtype: torch.dtype, streams: int = 1) -> Any:
    """Compile for as many threads as PyTorch has, shared among `streams` calls at a time."""
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "NUM_STREAMS": streams,
        "ENABLE_CPU_PINNING": False,  # several processes would all take the first cores
    }
    return core().compile_model(graph, "CPU", settings)


class Graph:
    """A saved graph, whose weights stay in their file until they are read."""

    def __init__(self, path: Path) -> None:
        with path.with_suffix(".bin").open("rb") as file:
            self.weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        weights = import_openvino().Tensor(np.frombuffer(self.weights, np.uint8), shared_memory=True)
        self.model = core().read_model(path.read_bytes(), weights)


class CompiledPart:
    """Stands in for one of a model's `compiled_parts`. The graph takes one row, so a batch never changes a result."""

    def __init__(self, graph: Graph, dtype: torch.dtype, streams: int) -> None:
        self.graph, compiled = graph, compile_graph(graph.model, dtype, streams)
        if hasattr(mmap, "MADV_DONTNEED"):  # OpenVINO has packed its own copy, and Windows lacks this
            graph.weights.madvise(mmap.MADV_DONTNEED)
        self.inputs, self.outputs = compiled.inputs, compiled.outputs
        self.queue = import_openvino().AsyncInferQueue(compiled, streams)
        self.lock, self.process = threading.Lock(), os.getpid()

    def __call__(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if os.getpid() != self.process:  # OpenVINO's threads stayed behind, so it would wait for ever
            raise RuntimeError(
                "A compiled pipeline does not survive a fork. Start workers by spawning, and load it there."
            )
        if len(inputs) != len(self.inputs):  # a missing one would be read from the last call's memory
            raise TypeError(f"This graph takes {len(self.inputs)} inputs, not {len(inputs)}.")
        ready = [each.detach().to(_dtype(port)).contiguous() for each, port in zip(inputs, self.inputs, strict=True)]
        outputs = [torch.empty(len(ready[0]), *list(port.shape)[1:], dtype=_dtype(port)) for port in self.outputs]
        ports = [*zip(self.inputs, ready, strict=True), *zip(self.outputs, outputs, strict=True)]
        with self.lock:
            try:
                for row in range(len(ready[0])):
                    request = self.queue[self.queue.get_idle_request_id()]
                    for port, tensor in ports:
                        request.set_tensor(port, _share(tensor[row : row + 1], port))
                    self.queue.start_async()
            finally:
                self.queue.wait_all()  # even after Ctrl-C, since the running rows write into `outputs`
        return tuple(outputs)


def _dtype(port: Any) -> torch.dtype:
    return _DTYPES[port.get_element_type().get_type_name()]


def _share(tensor: torch.Tensor, port: Any) -> Any:
    """OpenVINO's view of a tensor's memory. It goes as bytes, since NumPy has no bfloat16."""
    openvino = import_openvino()
    return openvino.Tensor(tensor.view(torch.uint8).numpy(), openvino.Shape(tensor.shape), port.get_element_type())
