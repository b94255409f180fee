"""Tables in text files: JSON Lines, a JSON list, and CSV as spreadsheets save it."""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from ..columns import header_rank
from ..parsing import RowParser, numbered
from ..record import Record
from ..source import Source

DELIMITERS = ",;\t|"
TITLE_LINES = 50  # how far down the header may be


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open UTF-8 text, gzipped or not, so that a failure to read it names the file."""
    try:
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text: save it as UTF-8 (in Excel, "CSV UTF-8")') from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is cut short or is not gzip: {error}") from None


def load_json(path: Path) -> Any:
    """A whole JSON file."""
    with open_text(path) as file:
        document = _from_json(file.read())
    if isinstance(document, ValueError):
        raise ValueError(f"{path}: {document}")
    return document


def has_json_lines(path: Path) -> bool:
    """Whether a whole JSON value on the first line is followed by more: JSON Lines are often named `.json`."""
    with open_text(path) as file:
        lines = list(islice(filter(str.strip, file), 2))
    return len(lines) == 2 and isinstance(_from_json(lines[0]), dict)


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """The origin and value of each line that is not blank; a ValueError in place of one that is not JSON."""
    with open_text(path) as file:
        for origin, line in numbered(path, file):
            if line.strip() == "[":
                raise ValueError(f"{origin}: this is one JSON list, not JSON Lines with an object on each line")
            if line := line.strip().lstrip("\ufeff"):  # files joined end to end keep their byte-order marks
                yield origin, _from_json(line)


def read_jsonl(source: Source) -> Iterator[Record]:
    """One JSON object on each line."""
    return RowParser(source, source.location.parent).parse_table(json_lines(source.location))


def read_json(source: Source, document: Any) -> Iterator[Record]:
    """A JSON list of the objects that a JSONL file would have."""
    rows = document if isinstance(document, list) else [document]
    return RowParser(source, source.location.parent).parse_table(numbered(source.location, rows))


def read_csv(source: Source) -> Iterator[Record]:
    """A sheet. Its header names a column of photos, and shows the delimiter."""
    with open_text(source.location) as file:
        top = list(islice(file, TITLE_LINES))
        skipped, delimiter, header = _find_header(top, source)
        parser = RowParser(source, source.location.parent, decimal="," if delimiter == ";" else ".")
        parser.columns(tuple(header))  # a row's dict would hide a column that is there twice
        cells = csv.reader(chain(top[skipped:], file), delimiter=delimiter, skipinitialspace=True, strict=True)
        yield from parser.parse_table(_sheet_rows(cells, header, source.location, skipped))


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        hint = "; write paths with / or \\\\" if "escape" in str(error) else ""
        where = str(error).replace("line 1 column", "column")
        return ValueError(f"not valid JSON ({re.sub(r' [(]char .*', '', where)}){hint}")


def _find_header(lines: list[str], source: Source) -> tuple[int, str, list[str]]:
    """A title may say "Photo" too, so the line that names most columns wins, up to where the rows begin."""
    best, best_rank = None, (False, 0)
    for number, line in enumerate(lines, 1):
        splits = {mark: next(csv.reader([line[:50_000]], delimiter=mark, skipinitialspace=True)) for mark in DELIMITERS}
        ranks = {mark: rank for mark, cells in splits.items() if (rank := header_rank(cells, source.columns))}
        if ranks:
            mark = max(ranks, key=lambda mark: (ranks[mark], len(splits[mark])))
            if ranks[mark] > best_rank:
                best, best_rank = (number, mark, [name.strip() for name in splits[mark]]), ranks[mark]
        elif best_rank[0] and re.search(r"\w", line):
            break
    if best:
        return best
    raise ValueError(
        f"{source.path} has no header with the column {source.columns.get('image', 'image')!r}. Begin with a line such "
        "as image,text,x0,y0,x1,y1, or name your own columns with --columns"
    )


def _sheet_rows(rows: Iterator[list[str]], header: list[str], path: Path, number: int) -> Iterator[tuple[str, Any]]:
    """Rows are numbered as a spreadsheet shows them."""
    width = max(index for index, name in enumerate(header, 1) if name)
    try:
        for row in rows:
            number += 1
            origin, cells = f"{path}, row {number}", [cell.strip() for cell in row]
            if not any(cells) or [cells[0].lstrip("\ufeff"), *cells[1:]] == header:
                continue
            if any(cells[width:]):
                yield origin, ValueError("more cells than the header has: quote texts and numbers that hold a comma")
            else:
                yield origin, dict(zip(header, cells + [""] * len(header), strict=False))
    except csv.Error as error:
        raise ValueError(f"{path}, row {number + 1}: a quote is misplaced or never closed ({error})") from None
