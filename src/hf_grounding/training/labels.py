"""Make sure that the data's labels reach weights that train."""

from dataclasses import replace
from typing import Any

import torch
from datasets import Dataset
from PIL import Image

from ..data import iterate
from .recipe import Recipe


def learns_answers(processor: Any) -> bool:
    """Whether an answer makes any difference to the labels that the processor gives its model."""
    photo = Image.new("RGB", (8, 8))
    plain, answered = (
        processor(images=photo, text="it", annotations=[{"box": [1, 1, 5, 5], **more}])
        for more in ({}, {"answer": "a"})
    )
    return not all(torch.equal(tensor, plain[key]) for key, tensor in answered.items())


def fit_to_labels(recipe: Recipe, records: Dataset, processor: Any) -> tuple[Recipe, list[str]]:
    """Settle an unset `text`, and return the recipe with what the user should be told.

    Answers come from the text backbone, so only training it can change them.
    """
    regions = answers = False
    for row in iterate(records):
        regions |= any(row[key] for key in ("box", "absent", "polygons", "mask"))
        answers |= bool(row["answers"])
    answers = answers and learns_answers(processor)
    notes = []
    if recipe.text is None and answers:
        cache = recipe.vision == "frozen" if recipe.cache is None else recipe.cache
        recipe = replace(recipe, text="lora", cache=cache)
        notes.append("The rows have answers, so the text backbone trains by LoRA; `--text frozen` keeps its answers.")
    elif recipe.text is None:
        recipe = replace(recipe, text="frozen")
    if not regions and not (answers and recipe.text != "frozen"):
        reason = "the text backbone that gives them is frozen" if answers else "this model gives none"
        raise ValueError(f"Nothing would be learnt: the rows have answers but no regions, and {reason}.")
    if answers and recipe.text == "frozen":
        notes.append("The text backbone is frozen, so the rows' answers do not train it.")
    return recipe, notes
