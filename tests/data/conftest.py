import json

import pytest
from PIL import Image


@pytest.fixture
def picture(tmp_path):
    """Write a plain photo under tmp_path and return its path."""

    def write(name="a.jpg", size=(100, 80), color="gray", **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, color).save(path, **options)
        return path

    return write


@pytest.fixture
def write(tmp_path):
    """Write bytes, text, JSON (a name that ends in .json) or JSON Lines under tmp_path and return the path."""

    def write(name, content):
        if not isinstance(content, str | bytes):
            content = "\n".join(map(json.dumps, [content] if name.endswith(".json") else content))
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
