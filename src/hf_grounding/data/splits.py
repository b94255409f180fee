"""Take one split of a table. A split that is ignored would put test rows into training."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from .columns import plain
from .source import Source, split_key

Rows = Iterable[tuple[str, Any]]


def select_split(source: Source, rows: Rows, known_as: str | None = None) -> Iterator[tuple[str, Any]]:
    """The rows whose `split` column says `source.split`, which is needed if the column has several values.

    A table without that column is one split: `known_as`, or a word of its file's name.
    """
    wanted, name = split_key(source.split or ""), plain(source.columns.get("split", "split"))
    column_in = lru_cache(64)(lambda header: next((cell for cell in header if plain(cell) == name), None))
    whole = _is_whole(source, known_as)
    found: dict[str, str] = {}
    for origin, row in rows:
        if not isinstance(row, Mapping):
            yield origin, row
            continue
        cell = row.get(column_in(tuple(row)))
        if value := "" if cell is None else str(cell).strip():
            found.setdefault(split_key(value), value)
            if not wanted or split_key(value) == wanted:
                yield origin, row
        else:
            yield origin, ValueError("the split is blank") if wanted and (found or not whole) else row
    if not found:
        require_whole(source, known_as)
    elif wanted not in found:
        source.choose_split(list(found.values()))


def require_whole(source: Source, known_as: str | None = None) -> Source:
    """Refuse a split that the name of undivided data does not bear out."""
    if not _is_whole(source, known_as):
        raise ValueError(
            f"{source.path} is one table and has no split {source.split!r}: keep a file for each split, "
            "or give a table a split column"
        )
    return source


def _is_whole(source: Source, known_as: str | None) -> bool:
    names = [known_as] if known_as else re.split(r"[\W_]+", source.location.name)
    return not source.split or split_key(source.split) in map(split_key, names)
