"""The training and validation records of a run, checked before the first step."""

import random
from dataclasses import dataclass

from datasets import Dataset, concatenate_datasets

from ..data import check_records, load_records, photo_key, shared_photos
from ..data.scenes import generate_scenes
from .recipe import Recipe, Sources, as_sources

_HELD_OUT_PHOTOS = (10, 1000)  # fewer say nothing, and more only cost time
_VALIDATION_SCENES = 150


@dataclass
class Part:
    """One source's records, under a name that reveals no local path."""

    name: str
    records: Dataset
    weight: float | None = None


@dataclass
class Corpus:
    """What a run trains and validates on."""

    train: list[Part]
    validation: list[Part]

    @classmethod
    def load(cls, recipe: Recipe) -> "Corpus":
        """Read the recipe's sources, without checking their rows yet."""
        train = _parts(recipe.train_data)
        try:
            validation = _parts(recipe.validation_data)
        except ValueError as error:
            raise ValueError(str(error).replace("--split", "--validation_split")) from error
        if recipe.scenes:
            train.append(Part("generated scenes", generate_scenes(recipe.scenes, "train")))
            count = min(recipe.scenes, _VALIDATION_SCENES)
            validation.append(Part("unseen scenes", generate_scenes(count, "validation")))
        weights = [part.weight for part in train if part.weight is not None]
        if 0 < len(weights) < len(train):
            given = ", ".join(f"{part.name}: {part.weight}" for part in train)
            raise ValueError(f"Give every training source a weight, or none of them; got {given}.")
        return cls(train, validation)

    @property
    def records(self) -> Dataset:
        """All training records, source after source."""
        return concatenate_datasets([part.records for part in self.train])

    def prepare(self, recipe: Recipe, text_field: str) -> list[str]:
        """Check every row, apply `photo_fraction` and `holdout`, and return what the user should be told."""
        for part in self.train + self.validation:
            part.records = check_records(part.records, text_field)
        notes = []
        if recipe.photo_fraction < 1 or not self.validation:
            self._divide_photos(recipe.photo_fraction, 0 if self.validation else recipe.holdout)
        if not self.validation:
            notes.append("No validation data, and no photos are held out: the last weights will be kept.")
        for part in self.validation:
            if shared := shared_photos(self.records, part.records):
                notes.append(f"Warning: {len(shared)} photos of {part.name} are in the training data too.")
        return notes

    def _divide_photos(self, fraction: float, holdout: float) -> None:
        """Split by photo, across sources, so that no held-out photo is seen in training."""
        keys = [[photo_key(image) for image in part.records["image"][:]] for part in self.train]
        photos = list(dict.fromkeys(key for source in keys for key in source))
        random.Random(0).shuffle(photos)
        photos = photos[: round(fraction * len(photos))]
        count = min(round(holdout * len(photos)), _HELD_OUT_PHOTOS[1])
        held = set(photos[:count] if count >= _HELD_OUT_PHOTOS[0] else ())
        kept = set(photos) - held
        held_out = []
        for part, source in zip(self.train, keys, strict=True):
            if rows := [row for row, key in enumerate(source) if key in held]:
                held_out.append(part.records.select(rows))
            if not (rows := [row for row, key in enumerate(source) if key in kept]):
                raise ValueError(f"photo_fraction and holdout leave no row of {part.name} to train on.")
            part.records = part.records.select(rows)
        if held_out:
            self.validation.append(Part("held-out photos", concatenate_datasets(held_out)))


def _parts(sources: Sources) -> list[Part]:
    parts: list[Part] = []
    for source in as_sources(sources):
        name = source.name
        if any(part.name == name for part in parts):
            name = f"{name} ({len(parts) + 1})"
        parts.append(Part(name, load_records(source), source.weight))
    return parts
