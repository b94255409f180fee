"""Run a pipeline over records, in one process or shared among those of `accelerate launch`."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, tee
from typing import Any, TypeVar

import datasets
import torch
from tqdm import tqdm

from ..data import Record, iterate, text_field_of
from ..data.checks import check_input
from ..distributed import disconnect_at_exit
from ..pipelines import DEFAULT_MODELS, TASKS, load_pipeline

Result = TypeVar("Result")
COMPILE_FROM, COMPILED_BATCH_SIZE = 32, 8  # rows
CHUNK = 64  # neighbouring rows that go to one process; they tend to share photos


class Processes:
    """This process's place among those that were launched together. Alone, it needs no Accelerate."""

    def __init__(self, device: str | None = None) -> None:
        self.index, self.count, self.device = 0, 1, device
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            from accelerate import PartialState
            from accelerate.utils import parse_flag_from_env

            cpu = device == "cpu" or parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
            disconnect_at_exit()
            state = PartialState(cpu=cpu)
            self.index, self.count, self.device = state.process_index, state.num_processes, str(state.device)
            if self.count == 1:
                raise ValueError("several processes were launched, but Accelerate did not connect them")

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes and prints."""
        return self.index == 0

    def gather(self, items: list[Result]) -> list[Result]:
        """Every process's items, in the order of the processes."""
        if self.count == 1:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)


def pipeline_for(
    records: datasets.Dataset,
    models: list[str] | None,
    device: str | None = None,
    dtype: str | None = None,
    batch_size: int | None = None,
) -> Any:
    """The pipeline of `models`, or the built-in one that suits the rows. One that suits none of them is an error.

    Unless a `dtype` is named, it is compiled if there are rows enough to win that time back.
    """
    field = text_field_of(records)
    pipe = load_pipeline(
        models or DEFAULT_MODELS[TASKS[field]],
        device=device,
        dtype=dtype,
        compile=not dtype and len(records) >= COMPILE_FROM,
        batch_size=batch_size or COMPILED_BATCH_SIZE,
    )
    if records.data[pipe.processor.text_field].null_count == len(records) > records.data[field].null_count:
        raise ValueError(
            f"the model is for {pipe.task} and takes a {pipe.processor.text_field}, but the data's rows have a {field}"
        )
    return pipe


def predict_records(
    pipe: Any, records: Iterable[Record], batch_size: int | None = None
) -> Iterator[tuple[Record, Any]]:
    """Each record with its prediction, lazily and in order. A row that cannot be used gets `{"error": ...}`."""
    field = pipe.processor.text_field
    ahead, behind = tee((record, _problem(record, field)) for record in iterate(records))
    usable = ((record["image"], record[field]) for record, problem in ahead if not problem)
    predictions = pipe.stream(usable, batch_size=batch_size, decode_ahead=True)
    for record, problem in behind:
        prediction = {"error": problem} if problem else next(predictions)
        yield record, {"error": f"{record['origin']}: {prediction['error']}"} if "error" in prediction else prediction


def run_shared(
    pipe: Any,
    records: datasets.Dataset,
    reduce: Callable[[Record, Any], Result],
    processes: Processes,
    start: int = 0,
    batch_size: int | None = None,
) -> Iterator[Result]:
    """`reduce(record, prediction)` for each row from `start` on, in order and exactly once, on every process.

    The processes take chunks in turn and exchange results after each round; no row is repeated to even them out.
    """
    size, total = max(CHUNK, batch_size or 0), len(records)
    rounds = range(start, total, size * processes.count)
    firsts = (first + size * processes.index for first in rounds)
    mine = (row for first in firsts if first < total for row in iterate(records.select(range(total)[first:][:size])))
    results: Iterator[Result] = (reduce(*pair) for pair in predict_records(pipe, mine, batch_size))
    if processes.count > 1:
        own = results
        results = (result for _ in rounds for result in processes.gather(list(islice(own, size))))
    yield from tqdm(results, initial=start, total=total, unit="row", disable=None if processes.is_main else True)


def _problem(record: Record, text_field: str) -> str | None:
    try:
        check_input(record, text_field)
    except ValueError as error:
        return str(error)
    return None
