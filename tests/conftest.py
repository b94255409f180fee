"""Tiny models with random weights, and the folder of real data."""

import os
import sys
from pathlib import Path

import pytest
import torch
from transformers import BertTokenizer

from hf_grounding import SAMPLES
from hf_grounding.models import FAMILIES

WORDS = (
    "the a on in is what where left right top bottom red green blue dog cat cup spoon ball big small of color ? [ ] sep"
)
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split(), "[DEC]"]
TEXT = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.2,
}
GUIDED = {
    "text_config": {"model_type": "bert", **TEXT},
    "vision_model": "swin_tiny_patch4_window7_224",
    "vision_args": {"embed_dim": 8, "depths": [2, 1, 1, 1], "num_heads": [1, 1, 2, 2], "window_size": 4},
    "image_size": 64,
    "max_text_length": 12,
    "guide_size": 8,
    "rank": 4,
}
BLIP = {
    "text_config": TEXT | {"bos_token_id": len(VOCABULARY) - 1, "sep_token_id": 3},
    "vision_config": TEXT | {"image_size": 64, "patch_size": 16},
}
TINY = {
    "qmvg": GUIDED | {"hidden_size": 16, "num_heads": 2, "ffn_size": 32, "num_stages": 2},
    "davi": {"blip_config": BLIP, "image_size": 64, "max_text_length": 12, "hidden_size": 16, "levels": [1, 2]},
    "guided-segmenter": GUIDED | {"hidden_size": 16},
}


def build_tiny(model_type, awake=False, **fields):
    """Return a tiny model and its processor. `awake` moves every weight off its start, as training would."""
    family = FAMILIES[model_type]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = family.model(family.config(**TINY[model_type] | fields)).eval()
        for parameter in model.parameters() if awake else ():
            parameter.data += 0.1 * torch.randn_like(parameter)
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(VOCABULARY)})
    return model, family.processor.from_config(model.config, tokenizer)


def save_tiny(model_type, tmp_path_factory):
    folder = tmp_path_factory.mktemp(model_type)
    for part in build_tiny(model_type, awake=True):
        part.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_GROUNDING_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny():
    return build_tiny


@pytest.fixture(scope="session")
def tiny_qmvg(tmp_path_factory):
    return save_tiny("qmvg", tmp_path_factory)


@pytest.fixture(scope="session")
def tiny_davi(tmp_path_factory):
    return save_tiny("davi", tmp_path_factory)


@pytest.fixture(scope="session")
def tiny_segmenter(tmp_path_factory):
    return save_tiny("guided-segmenter", tmp_path_factory)


@pytest.fixture(scope="session")
def photo():
    return SAMPLES / "coffee.jpg"


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("HF_GROUNDING_SHARED"):
        pytest.skip("HF_GROUNDING_SHARED does not name a folder of real data")
    return Path(os.environ["HF_GROUNDING_SHARED"]).resolve()


@pytest.fixture
def clean_exit(tmp_path):
    """The environment of launched processes that fail if a thread of their group outlives Python's exit handlers."""
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        "import atexit, contextlib, glob, os, time\n"
        "def is_gloo(path):\n"
        "    with contextlib.suppress(OSError), open(path) as name:\n"
        "        return 'gloo_runloop' in name.read()\n"
        "def check():\n"
        "    for _ in range(50):  # the system lists a thread for a moment after its end\n"
        "        if not any(map(is_gloo, glob.glob('/proc/self/task/*/comm'))):\n"
        "            return\n"
        "        time.sleep(0.1)\n"
        "    os._exit(77)\n"
        "atexit.register(check)\n"
    )
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return os.environ | loopback | {"PYTHONPATH": str(site), "ACCELERATE_USE_CPU": "true", "OMP_NUM_THREADS": "1"}
