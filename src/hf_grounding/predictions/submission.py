"""The VizWiz challenge's zip: one PNG mask for each photo, under the photo's name."""

import zipfile
from pathlib import Path, PureWindowsPath

import datasets

from ..data import iterate
from ..data.readers.text import json_lines
from ..files import atomic_path


def mask_names(records: datasets.Dataset) -> list[str]:
    """Each row's name in the zip. It has no folders, so unpacking it writes nowhere else."""
    origins: dict[str, str] = {}
    for record in iterate(records):
        if record["error"] or not record["image"]["path"]:
            raise ValueError(f"{record['origin']}: {record['error'] or 'the photo has no name for its mask to take'}")
        name = f"{PureWindowsPath(record['image']['path']).stem}.png"  # both kinds of slash end a folder
        if name in origins:
            raise ValueError(f"the zip has one mask for a photo, but {origins[name]} and {record['origin']} are {name}")
        origins[name] = record["origin"]
    return list(origins)


def write_zip(path: Path, names: list[str], predictions: Path) -> None:
    """Pack the masks of a finished file of predictions."""
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, (_, prediction) in zip(names, json_lines(predictions), strict=True):
            archive.write(predictions.parent / prediction["mask"], name)
