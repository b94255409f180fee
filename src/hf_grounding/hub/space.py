"""The folder of a Space: the files in `space_files/`, pointed at one model, and this package beside them."""

import json
import re
import shutil
from pathlib import Path

from huggingface_hub import SpaceCard

PACKAGE = Path(__file__).parents[1]
TEMPLATE = Path(__file__).with_name("space_files")


def write_space(folder: Path, repo_id: str, task: str) -> None:
    """Write a Space that demonstrates the model `repo_id`, whose pipeline is `task`."""
    # A Space installs its requirements before its files are there, so the package travels as a plain folder.
    left_out = shutil.ignore_patterns(".*", "__pycache__", "*.pyc", "checkpoints", TEMPLATE.name)
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=left_out)
    shutil.copyfile(TEMPLATE / "requirements.txt", folder / "requirements.txt")

    app = (TEMPLATE / "app.py").read_text(encoding="utf-8")
    app = re.sub(r"(?m)^MODELS = .*$", lambda _: f"MODELS = {json.dumps({task: repo_id})}", app)
    (folder / "app.py").write_text(app, encoding="utf-8")

    card = SpaceCard.load(TEMPLATE / "README.md")
    card.data["title"] = repo_id.rpartition("/")[2]
    card.data["models"] = [repo_id]
    card.save(folder / "README.md")
