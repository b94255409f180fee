"""Small training runs, and ways to look at what they leave."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file

from hf_grounding.training import parse_recipe, train

ROOT = Path(__file__).parents[2]
FIXTURES = Path(__file__).parent / "fixtures"
FROZEN = {"vision": "frozen", "text": "frozen"}
NO_DROPOUT = {
    "model_args.dropout": 0,
    "model_args.vision_args.drop_path_rate": 0,
    "model_args.text_config.hidden_dropout_prob": 0,
    "model_args.text_config.attention_probs_dropout_prob": 0,
}


def as_flags(**fields):
    return [f"--{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in fields.items()]


def flags(output_dir="out", **fields):
    """The command line of a micro run, on five scenes unless it is given data."""
    data = {} if "train_data" in fields else {"scenes": 5}
    return as_flags(config=str(FIXTURES / "micro.yaml"), output_dir=str(output_dir), **data | fields)


def run(output_dir="out", **fields):
    return train(parse_recipe(flags(output_dir, **fields)))


def state(folder="out"):
    return torch.load(Path(folder, "training/state.pt"), weights_only=True)


def weights(folder="out"):
    return load_file(Path(folder, "model.safetensors"))


def log(folder="out"):
    return [json.loads(line) for line in Path(folder, "training/log.jsonl").read_text().splitlines()]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_same_run(one, other):
    """Bit for bit: the checkpoint, the last weights, their average and the whole log."""
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    for part in ("weights", "average"):
        torch.testing.assert_close(state(one)[part], state(other)[part], rtol=0, atol=0)
    assert log(one) == log(other)
