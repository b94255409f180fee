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
        self.shapes = [list(output.shape)[1:] for output in compiled.outputs]
        self.queue = import_openvino().AsyncInferQueue(compiled, streams)
        self.lock, self.process, self.input_count = threading.Lock(), os.getpid(), len(compiled.inputs)

    def __call__(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if os.getpid() != self.process:  # OpenVINO's threads stayed behind, so it would wait for ever
            raise RuntimeError(
                "A compiled pipeline does not survive a fork. Start workers by spawning, and load it there."
            )
        if len(inputs) != self.input_count:  # a missing one would be read from the last call's memory
            raise TypeError(f"This graph takes {self.input_count} inputs, not {len(inputs)}.")
        tensor = import_openvino().Tensor
        arrays = [each.detach().float().contiguous().numpy() for each in inputs]
        outputs = [torch.empty(len(inputs[0]), *shape, dtype=torch.float32) for shape in self.shapes]
        with self.lock:
            try:
                for row in range(len(inputs[0])):
                    request = self.queue[self.queue.get_idle_request_id()]
                    for index, output in enumerate(outputs):
                        request.set_output_tensor(index, tensor(output[row : row + 1].numpy(), shared_memory=True))
                    self.queue.start_async([array[row : row + 1] for array in arrays], share_inputs=True)
            finally:
                self.queue.wait_all()  # even after Ctrl-C, since the running rows write into `outputs`
        return tuple(outputs)
