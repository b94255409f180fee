"""Which column of a table holds which field of the record."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

# The field's own name wins. Failing that, exactly one of the others may be there.
NAMES = {
    "image": ("image", "photo", "img", "picture", "imagepath", "imagefile", "filename", "filepath", "file", "path"),
    "text": ("text", "phrase", "expression", "sentence", "query", "caption", "description"),
    "question": ("question",),
    "box": ("box", "bbox", "boundingbox"),
    "absent": ("absent",),
    "answers": ("answers", "answer"),
    "polygons": ("polygons", "polygon"),
    "mask": ("mask", "maskpath", "maskfile", "maskfilename"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
    "split": ("split",),
}
# Unread without labels. A mask's path is always kept, so that no output can replace the file.
LABELS = ("box", "absent", "answers", "polygons", "width", "height")
BOX_COLUMNS: dict[tuple[str, ...], str | None] = {
    ("x0", "y0", "x1", "y1"): "xyxy",
    ("x1", "y1", "x2", "y2"): "xyxy",
    ("xmin", "ymin", "xmax", "ymax"): "xyxy",
    ("left", "top", "right", "bottom"): "xyxy",
    ("x", "y", "w", "h"): "xywh",
    ("x", "y", "width", "height"): "xywh",
    ("left", "top", "width", "height"): "xywh",
    ("cx", "cy", "w", "h"): "cxcywh",
    ("xcenter", "ycenter", "width", "height"): "cxcywh",
}
_KNOWN = {name for names in (*NAMES.values(), *BOX_COLUMNS) for name in names}
_REGION_WORD = re.compile(
    r"(min|max|c)?[xy](min|max|c|center|centre)?|left|top|right|bottom|[wh]|width|height"
    r"|(b|bounding)?box(es)?|rect|coord(inate)?s?|masks?|polygons?|segmentation|rle"
)


def plain(name: Any) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def header_rank(cells: Iterable[str], given: Mapping[str, str]) -> tuple[bool, int] | None:
    """Whether a line of a sheet names the words' column, and how many known columns; None if not the photos'."""
    names = {plain(cell) for cell in cells} - {""}
    photos, texts, questions = (
        {plain(given[field])} if field in given else set(NAMES[field]) for field in ("image", "text", "question")
    )
    if len(names) < 2 or not names & photos:
        return None
    chosen = {plain(part) for name in given.values() for part in name.split(",")}
    return bool(names & (texts | questions)), len(names & (_KNOWN | chosen))


@dataclass
class Columns:
    """A table's column for each field that it has. The box is in `fields`, or spread over `box_parts`."""

    fields: dict[str, str]
    box_parts: tuple[str, ...] = ()
    box_format: str | None = "xyxy"  # None where the column's name leaves it open
    suspects: tuple[str, ...] = ()  # in a table with no region, the unread columns that are named like one

    @classmethod
    def find(cls, header: Iterable[str], given: Mapping[str, str], labels: bool = True) -> "Columns":
        """Match a header to the fields. `given` names columns that the user chose; those absent here are skipped."""
        if unknown := given.keys() - NAMES.keys():
            raise ValueError(f"columns can be given for {', '.join(NAMES)}, but not for {', '.join(sorted(unknown))}")
        header = list(header)
        taken = {plain(part) for name in given.values() for part in name.split(",")}
        free = [name for name in header if plain(name) not in taken]
        columns = cls({})
        for field, names in NAMES.items():
            if field in LABELS and not labels:
                continue
            if field in given:
                found = _named(header, [given[field]], field)
            elif field == "text" and ("question" in given or _named(free, ["question"], "question")):
                found = _named(free, names[:1], field)  # a caption beside a question is not a phrase to find
            else:
                found = _named(free, names[:1], field) or _named(free, names[1:], field)
            if found:
                columns.fields[field] = found
        if "box" in columns.fields:
            columns.box_format = None if plain(columns.fields["box"]) == "bbox" else "xyxy"
        elif labels:
            columns._find_box_parts(header, given.get("box"))
        if labels and not columns.box_parts and {"box", "mask", "polygons"}.isdisjoint([*columns.fields, *given]):
            columns.suspects = tuple(name for name in free if name not in columns.fields.values() and _is_region(name))
        return columns

    def _find_box_parts(self, header: list[str], given: str | None) -> None:
        candidates = BOX_COLUMNS
        if given:
            names = tuple(plain(name) for name in given.split(","))
            candidates = {names: candidates.get(names)}
        for names, box_format in candidates.items():
            parts = tuple(found for name in names if (found := _named(header, [name], "box")))
            if len(parts) == 4:
                self.box_parts, self.box_format = parts, box_format
                self.fields = {field: name for field, name in self.fields.items() if name not in parts}
                return


def _is_region(name: Any) -> bool:
    return any(_REGION_WORD.fullmatch(word.lower()) for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name)))


def _named(header: list[str], names: Iterable[str], field: str) -> str | None:
    wanted = {plain(name) for name in names}
    found = [name for name in header if plain(name) in wanted]
    if len(found) > 1:
        raise ValueError(f"the {field} may be in {' or '.join(map(repr, found))}: keep one, or choose with --columns")
    return found[0] if found else None
