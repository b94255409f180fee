"""Fetching pretrained backbones from the Hub, at pinned revisions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open
from transformers import AutoModel
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file, logging

from ..files import PathLike

__all__ = ["State", "Tensors", "encoder_tensors", "fetching", "file_tensors", "pin", "quiet", "weights_file"]

State = dict[str, torch.Tensor]
Tensors = Iterator[tuple[str, torch.Tensor]]

_DEFAULT_REVISIONS = {
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "timm/swin_small_patch4_window7_224.ms_in22k_ft_in1k": "221ee757828e4772df860bd42ef476de78dd5fc6",
    "Salesforce/blip-vqa-base": "787b3d35d57e49572baabd22884b3d5a05acf072",
}


def pin(name: str) -> dict[str, Any]:
    """Return the `base_models` entry of a Hub model at a fixed commit, or of a local folder."""
    if os.path.isdir(name):
        return {"name": os.path.abspath(name), "revision": None}
    revision = _DEFAULT_REVISIONS.get(name, "main")
    with fetching({"name": name, "revision": revision}):
        return {"name": name, "revision": Path(cached_file(name, "config.json", revision=revision)).parent.name}


@contextmanager
def fetching(base: dict[str, Any]) -> Iterator[None]:
    """Say what is needed if the block cannot get `base`."""
    try:
        yield
    except OSError as error:
        raise OSError(
            f"The base model {base['name']} (revision {base['revision']}) is needed, and is neither in the Hugging "
            "Face cache nor downloadable. Run once with access to huggingface.co, or copy a cache that has it to "
            f"HF_HOME; no network is needed after that. Cause: {str(error).splitlines()[0]}"
        ) from error


@contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' loading reports, for loads whose outcome we check ourselves."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


def encoder_tensors(base: dict[str, Any], **hub: Any) -> Tensors:
    """Yield the tensors of a transformers encoder, but for its pooler, which no model here uses."""
    source = base["name"]
    if base["revision"] and not hub.get("force_download"):
        cached = try_to_load_from_cache(source, SAFE_WEIGHTS_NAME, hub.get("cache_dir"), base["revision"])
        if isinstance(cached, str):  # by name, transformers would ask the Hub for an adapter, and wait when offline
            source = os.path.dirname(cached)
    with fetching(base), quiet():
        model, report = AutoModel.from_pretrained(
            source, revision=base["revision"], dtype=torch.float32, output_loading_info=True, **hub
        )
    if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
        raise ValueError(f"The base model {base['name']} lacks the tensors {missing[:5]}.")
    yield from ((name, tensor) for name, tensor in model.state_dict().items() if not name.startswith("pooler."))


def file_tensors(base: dict[str, Any], **hub: Any) -> Tensors:
    """Yield the tensors in a base model's file, one by one, so that the whole file is never in memory."""
    with fetching(base):
        path = weights_file(base["name"], revision=base["revision"], **hub)
    with safe_open(path, "pt", backend="pread") as file:
        yield from ((name, file.get_tensor(name)) for name in file.keys())  # noqa: SIM118


def weights_file(name: PathLike, **hub: Any) -> str:
    if (path := cached_file(name, SAFE_WEIGHTS_NAME, **hub)) is None:
        raise FileNotFoundError(f"{name} has no {SAFE_WEIGHTS_NAME}.")
    return path
