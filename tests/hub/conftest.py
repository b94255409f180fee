import json
import os
import shutil

import pytest
from huggingface_hub import constants

from .stand_in import TOKEN, StandIn


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """An empty stand-in, at which this process's Hub client points. `hub.env` does the same for a new process."""
    server = StandIn()
    server.env = os.environ | server.environment(tmp_path / "hf-home")
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def run(tiny_qmvg, tmp_path):
    """A checkpoint as training leaves it, among things that must stay at home."""
    folder = shutil.copytree(tiny_qmvg, tmp_path / "secret-project" / "run")
    summary = {
        "data": ["birds_train.jsonl"],
        "rows": 1200,
        "steps": 300,
        "validation": {"birds_val.jsonl": {"count": 80, "accuracy": 0.625, "mean_iou": 0.51234}},
    }
    (folder / "training_summary.json").write_text(json.dumps(summary))
    for name in (
        "training/model.safetensors",
        "training/recipe.yaml",
        "optimizer.safetensors",
        "labels.json",
        ".env",
        "notes.py",
    ):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("secret-project")
    return folder


@pytest.fixture
def edit():
    """Change fields of a JSON file."""
    return lambda path, **fields: path.write_text(json.dumps(json.loads(path.read_text()) | fields))
