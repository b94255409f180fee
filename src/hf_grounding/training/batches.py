"""Batches, from photos or from the cache. Each is a function of its step, whichever process or worker makes it."""

import os
import random
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from datasets import Dataset
from torch.utils.data import DataLoader

from ..data import annotation
from ..data.augmentation import Augmentation
from ..photos import load_photo
from .cache import Entry, FeatureCache

Batch = dict[str, Any]
# Row numbers and, for training, a seed for each row's augmentation.
Request = tuple[Sequence[int], Sequence[str] | None]

_WORKER_GRACE_SECONDS = 60


@dataclass
class PhotoBatches:
    """Decodes, augments and processes photos as they are asked for."""

    records: Dataset
    processor: Any
    augmentation: Augmentation

    def __getitem__(self, request: Request) -> Batch:
        rows, seeds = request
        records = self.records.__getitems__(list(rows))
        photos = [load_photo(record["image"]) for record in records]
        texts = [record[self.processor.text_field] for record in records]
        if seeds is None:
            return dict(self.processor(images=photos, text=texts))
        inputs: dict[str, list[Any]] = {"images": [], "text": [], "annotations": [], "placements": []}
        for record, photo, text, seed in zip(records, photos, texts, seeds, strict=True):
            labels = annotation(record, photo.size)
            view = self.augmentation.row_view(random.Random(seed), photo.size, text, labels)
            inputs["images"].append(view.photo(photo))
            inputs["text"].append(view.text(text))
            inputs["annotations"].append(view.annotation(labels, photo.size))
            inputs["placements"].append(view.placement)
        return dict(self.processor(**inputs))


class CachedBatches:
    """Gathers one of each row's cached views; validation takes the plain one."""

    def __init__(self, cache: FeatureCache, entries: list[list[Entry]]) -> None:
        self.cache, self.entries = cache, entries

    def __getitem__(self, request: Request) -> Batch:
        rows, seeds = request
        if seeds is None:
            return self.cache.batch([self.entries[row][0] for row in rows], labelled=False)
        views = [random.Random(seed).choice(self.entries[row]) for row, seed in zip(rows, seeds, strict=True)]
        return self.cache.batch(views)


Batches = PhotoBatches | CachedBatches


def load_batches(
    batches: Batches, requests: Iterator[Request], accelerator: Accelerator, workers: int | None
) -> Generator[Batch, None, None]:
    """Make the requested batches, in workers if they come from photos, and move them to the device."""
    if workers is None:
        workers = 0 if accelerator.device.type == "cpu" else min(4, os.cpu_count() or 1)
    loader: DataLoader[Any] = DataLoader(
        batches,  # type: ignore[arg-type]
        batch_size=None,
        sampler=requests,
        num_workers=workers if isinstance(batches, PhotoBatches) else 0,
        pin_memory=accelerator.device.type == "cuda",
        worker_init_fn=_outlive_signals,
        generator=torch.Generator(),  # or starting the loader would draw from the generator that dropout uses
    )
    for batch in loader:
        yield send_to_device(batch, accelerator.device, non_blocking=accelerator.device.type == "cuda")


def _outlive_signals(_worker: int) -> None:
    """Ctrl-C and launchers signal the workers too; a worker that died at once would stop the run before it saves."""

    def leave_later(*_: object) -> None:
        timer = threading.Timer(_WORKER_GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, leave_later)
