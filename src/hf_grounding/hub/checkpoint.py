"""The part of a checkpoint's folder that is published: the files that loading needs, without local paths."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from ..models import load_processor
from ..models.builtin import BUILTIN
from ..models.shim import SHIM

WEIGHTS = ["model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json"]

# Only what is named here leaves the machine, whatever else a run or its user has put in the folder.
_SETTINGS = ["config.json", "processor_config.json", "generation_config.json", "tokenizer_config.json"]
_TOKENIZER = ["tokenizer.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt"]
_PROVENANCE = {"_name_or_path", "name_or_path", "tokenizer_file", "vocab_file", "is_local", "local_files_only"}


def check_checkpoint(folder: Path) -> str:
    """Make sure that `folder` is a whole checkpoint that others can load, and return its task."""
    if not (folder / "config.json").is_file():
        raise ValueError(f"{folder} is neither a checkpoint's folder (no config.json) nor one of {', '.join(BUILTIN)}.")
    index = folder / "model.safetensors.index.json"
    for name in set(read_json(index)["weight_map"].values()) if index.is_file() else ["model.safetensors"]:
        try:
            with safe_open(folder / name, "pt"):
                pass
        except (OSError, SafetensorError) as error:
            raise ValueError(f"The weights in {folder / name} are missing or damaged: {error}") from error
    public_config(folder)
    return str(load_processor(folder).task)


def public_config(folder: Path) -> dict[str, Any]:
    """The checkpoint's config.json as it is published."""
    config = _without_provenance(read_json(folder / "config.json"))
    bases = config.get("base_models") or {}
    local = [base["name"] for base in bases.values() if is_local(base["name"])]
    if local and config.get("compact_tensors"):
        raise ValueError(
            f"{folder} is compact: it needs the local folder {local[0]}, which nobody else has. "
            "Load it, save it in full with `save_pretrained`, and push that."
        )
    return config | {"base_models": {prefix: base for prefix, base in bases.items() if base["name"] not in local}}


def copy_checkpoint(source: Path, target: Path, link: bool) -> None:
    """Write the publishable files to a new folder. With `link`, weights are hard links where that is possible."""
    target.mkdir(parents=True)
    config = public_config(source)
    for name in _SETTINGS:
        if (source / name).is_file():
            settings = config if name == "config.json" else _without_provenance(read_json(source / name))
            (target / name).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
    for file in (file for pattern in [*WEIGHTS, *_TOKENIZER, f"{SHIM}.py", "LICENSE"] for file in source.glob(pattern)):
        if link:
            with suppress(OSError):
                os.link(file.resolve(), target / file.name)
                continue
        shutil.copyfile(file, target / file.name)


def is_local(name: str) -> bool:
    """Whether a name is a path, as opposed to a Hub repository's id or a plain word."""
    return bool(re.search(r"^[./~]|\\|^[A-Za-z]:|/.*/", name)) or os.path.exists(name)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from error


def _without_provenance(value: Any) -> Any:
    """Drop the keys in which transformers notes where something was loaded from."""
    if not isinstance(value, dict):
        return value
    return {key: _without_provenance(inner) for key, inner in value.items() if key not in _PROVENANCE}
