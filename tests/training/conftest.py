import json
from pathlib import Path

import pytest

from hf_grounding.data.scenes import scene_rows


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Runs write to relative paths, so each test gets a working directory of its own."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write_rows():
    """Write generated scenes as photos and a JSONL file, passing each row through `change`."""

    def write(name, scenes=4, change=lambda row: row):
        photos, lines = {}, []
        for row in scene_rows(scenes, name):
            photo = photos.setdefault(row["image"]["bytes"], f"{Path(name).stem}-{len(photos)}.png")
            Path(photo).write_bytes(row["image"]["bytes"])
            lines.append(json.dumps(change(row | {"image": photo})) + "\n")
        Path(name).write_text("".join(lines))
        return name

    return write
