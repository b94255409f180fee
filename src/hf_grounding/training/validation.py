"""Scores of the model in training, counting each row once however many processes there are."""

import random
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from datasets import Dataset

from .. import metrics
from ..photos import photo_size
from ..pipelines.base import plain
from .batches import Batches, load_batches
from .recipe import Recipe

Scores = dict[str, dict[str, Any]]  # the metrics of each validation set


@dataclass
class Validator:
    """Scores a model on named sets of records."""

    sets: dict[str, tuple[Dataset, Batches]]
    processor: Any
    recipe: Recipe
    accelerator: Accelerator

    def __call__(self, model: Any) -> Scores:
        """The metrics of each set. This leaves the model in evaluation mode."""
        model.eval()
        return {name: self._score(model, records, batches) for name, (records, batches) in self.sets.items()}

    @torch.no_grad()
    def _score(self, model: Any, records: Dataset, batches: Batches) -> dict[str, Any]:
        processes = self.accelerator.num_processes
        mine = range(self.accelerator.process_index, len(records), processes)
        size = self.recipe.batch_size // (processes * self.recipe.accumulation)
        chunks = [mine[start : start + size] for start in range(0, len(mine), size)]
        loaded = load_batches(batches, ((rows, None) for rows in chunks), self.accelerator, self.recipe.workers)
        comparisons = []
        for rows, batch in zip(chunks, loaded, strict=True):
            truths = records.__getitems__(list(rows))
            sizes = [photo_size(truth["image"])[::-1] for truth in truths]
            predictions = self.processor.post_process_grounding(model(**batch), target_sizes=sizes)
            for row, truth, prediction in zip(rows, truths, predictions, strict=True):
                comparisons.append((row, metrics.compare(truth, plain(prediction))))
        ordered = sorted(gather_object(comparisons), key=lambda pair: pair[0])
        return metrics.summarise([comparison for _, comparison in ordered])


def check_metrics(sets: list[Dataset], wanted: tuple[str, ...], answers: bool) -> None:
    """Raise now what `overall` would raise at the first validation: which scores exist depends only on the labels."""
    guess = {"box": [0, 0, 1, 1], "score": 1.0, "answer": "" if answers else None}
    if sets:
        overall({str(n): metrics.score(each, [guess] * len(each)) for n, each in enumerate(sets)}, wanted)


def overall(scores: Scores, wanted: tuple[str, ...]) -> float:
    """The mean of the wanted metrics, over the validation sets that have them."""
    values = [value for result in scores.values() for name in wanted if isinstance(value := result.get(name), float)]
    if not values:
        known = sorted({key for result in scores.values() for key, value in result.items() if isinstance(value, float)})
        raise ValueError(
            f"The validation data gives no {' or '.join(wanted)}; --metric can be {', '.join(known) or 'nothing'}."
        )
    return sum(values) / len(values)


def describe(scores: Scores) -> str:
    """One line for each set."""
    lines = []
    for name, result in scores.items():
        shown = [key for key in result if key.endswith(("accuracy", "mean_iou")) and isinstance(result[key], float)]
        figures = ", ".join(f"{key} {result[key]:.3f}" for key in shown)
        lines.append(f"  {name}: {figures} ({result['count'] or result['rows']} rows)")
    return "\n".join(lines)


def with_shuffled_text(records: Dataset, text_field: str) -> Dataset:
    """The same photos and labels with the texts dealt at random: a model that ignores the words loses nothing."""
    texts = list(records[text_field][:])
    random.Random(0).shuffle(texts)
    return records.remove_columns(text_field).add_column(text_field, texts)
