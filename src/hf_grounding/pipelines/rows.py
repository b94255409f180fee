"""From what a pipeline is given to rows that are ready to run: each text checked, and each photo decoded once."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from PIL import Image

from ..models.processing import pair
from ..photos import File, Photo, load_reduced

__all__ = ["Groups", "Row", "by_file", "by_photo", "read_rows"]

Groups = Iterator[tuple[Photo, Iterator[str]]]
_Read = Callable[..., tuple[Image.Image, tuple[int, int]]]

_ROWS_AHEAD = 16  # an accelerator's batch
_SMALLEST_SIDE = 700


class Row(NamedTuple):
    photo: Image.Image
    size: tuple[int, int]  # the width and height before any reduction
    text: str
    truncated: bool


@dataclass(eq=False)
class _InMemory:
    """A key that equals no other."""

    photo: Photo


def by_photo(images: Any, text: Any) -> Groups:
    photos, texts, index = pair(images, text)
    for number, rows in itertools.groupby(zip(index, texts, strict=True), lambda row: row[0]):
        yield photos[number], (text for _, text in rows)


def by_file(pairs: Iterable[tuple[Photo, str]]) -> Groups:
    """Join neighbouring rows that name the same file. Pixels in memory may have changed, so they are never joined."""
    for key, rows in itertools.groupby(pairs, lambda row: row[0] if isinstance(row[0], File) else _InMemory(row[0])):
        yield key.photo if isinstance(key, _InMemory) else key, (text for _, text in rows)


def read_rows(groups: Groups, processor: Any, strict: bool, ahead: bool = False) -> Iterator[Row | dict[str, Any]]:
    """Yield a row for each text. One that cannot be read is an error if `strict`, else `{"error": why}`."""
    read = partial(load_reduced, side=max(processor.image_size * 3 // 2, _SMALLEST_SIDE))
    for load, texts in _ahead(groups, read) if ahead else ((partial(read, source), texts) for source, texts in groups):
        photo = None
        for text in texts:
            try:
                truncated = processor.is_too_long(text)
                photo = photo or load()
                yield Row(*photo, text, truncated)
            except (OSError, ValueError) as error:
                if strict:
                    raise
                yield {"error": str(error)}


def _ahead(groups: Groups, read: _Read) -> Iterator[tuple[_Read, list[str]]]:
    """Decode the next few photos in threads."""
    waiting: deque[tuple[_Read, list[str]]] = deque()
    pool = ThreadPoolExecutor(torch.get_num_threads())
    try:
        for source, texts in groups:
            load = pool.submit(read, source).result
            for text in texts:
                waiting.append((load, [text]))
                if len(waiting) > _ROWS_AHEAD:
                    yield waiting.popleft()
        yield from waiting
    except Exception:  # the rows before a fault of the source are still answered
        yield from waiting
        raise
    finally:
        pool.shutdown(cancel_futures=True)
