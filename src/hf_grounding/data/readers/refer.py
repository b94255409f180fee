"""RefCOCO, RefCOCO+, RefCOCOg and ReferItGame (refclef) in the `refer` layout."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..record import Record
from ..source import Source
from .benchmark import coco_folders, counted, parse_layout
from .coco import photo_fields
from .pickles import load_pickle
from .text import load_json

BENCHMARKS = {
    ("refcoco", "unc"): "RefCOCO",
    ("refcoco+", "unc"): "RefCOCO+",
    ("refcocog", "umd"): "RefCOCOg (umd)",
    ("refcocog", "google"): "RefCOCOg (google)",
    ("refclef", "berkeley"): "ReferItGame",
}


def read_refer(source: Source) -> Iterator[Record]:
    """One record for each sentence. The source is a `refs(...).p` file, or its folder with `instances.json`."""
    path = _refs_file(source)
    folder = path.absolute().parent
    refs = load_pickle(path)
    if not isinstance(refs, list) or not all(isinstance(ref, dict) and "split" in ref for ref in refs):
        raise ValueError(f"{path} is not a list of refs")
    split = source.choose_split(list({part for ref in refs for part in _splits(str(ref["split"]))}))
    usual = [folder.parent / "images/saiapr_tc-12"] if "refclef" in folder.name else coco_folders(folder.parent)
    rows = _rows(path, refs, split, load_json(folder / "instances.json"))
    records = parse_layout(source, rows, source.photo_folder(*usual), "xywh")
    return counted(records, BENCHMARKS.get((folder.name.lower(), _splitter(path))), split)


def _refs_file(source: Source) -> Path:
    if source.location.is_file():
        return source.location
    files = {_splitter(path): path for path in sorted(source.location.glob("refs(*).p"))}
    usual = [name for name in files if (source.location.absolute().name.lower(), name) in BENCHMARKS] or list(files)
    chosen = source.subset or (usual[0] if len(usual) == 1 else "")
    if chosen not in files:
        raise ValueError(f"{source.path} was split by {', '.join(files) or 'nobody'}: choose one with --subset")
    return files[chosen]


def _splitter(path: Path) -> str:
    return path.stem.removeprefix("refs(").removesuffix(")")


def _splits(tag: str) -> list[str]:
    """RefClef tags a ref of both testA and testB as testAB."""
    letters = tag.removeprefix("test")
    return [f"test{letter}" for letter in letters] if tag.startswith("test") and letters.isupper() else [tag]


def _rows(path: Path, refs: list[dict[str, Any]], split: str, instances: Any) -> Iterator[tuple[str, Any]]:
    photos = {photo["id"]: photo for photo in instances["images"]}  # a ref's own file_name names no real file
    boxes = {annotation["id"]: annotation["bbox"] for annotation in instances["annotations"]}
    for ref in refs:
        if split in _splits(ref["split"]):
            origin = f"{path}, ref {ref['ref_id']}"
            if ref["image_id"] not in photos or ref["ann_id"] not in boxes:
                yield origin, ValueError("its photo or its object is not in instances.json")
                continue
            texts = [sentence["sent"] for sentence in ref["sentences"]]
            yield origin, photo_fields(photos[ref["image_id"]]) | {"text": texts, "box": boxes[ref["ann_id"]]}
