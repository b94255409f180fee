"""Flags and YAML to a `Recipe`."""

import sys
from collections.abc import Sequence
from typing import Any

from jsonargparse import ArgumentParser

from .recipe import Recipe
from .run import train

# The run with no arguments: a small QMVG from random weights, with nothing to download.
SCENES: dict[str, Any] = {
    "scenes": 4000,
    "architecture": "qmvg",
    "pretrained": False,
    "model_args": {
        "text_config": {
            "model_type": "bert",
            "vocab_size": 64,
            "hidden_size": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "intermediate_size": 64,
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
        },
        "vision_args": {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 2, 2], "drop_path_rate": 0.0},
        "image_size": 64,
        "max_text_length": 12,
        "rank": 4,
        "guide_size": 16,
        "hidden_size": 64,
        "num_heads": 4,
        "ffn_size": 128,
        "num_stages": 2,
        "dropout": 0.0,
    },
    "vision": "full",
    "text": "full",
    "steps": 1000,
    "batch_size": 32,
    "learning_rate": 2e-3,
    "vision_learning_rate": 2e-3,
    "text_learning_rate": 2e-3,
    "augmentation.jitter": 0.0,
    "augmentation.crop": 0.0,
    "augmentation.min_scale": 1.0,
    "precision": "fp32",
    "shuffled_baseline": True,
}
_SWITCHES = "resume pretrained cache activation_checkpointing shuffled_baseline compact half push_to_hub hub_private"


def parse_recipe(argv: Sequence[str] | None = None) -> Recipe:
    """Read flags and `--config` files. Flags win over files, and later files over earlier ones."""
    parser = ArgumentParser(prog="train.py", description="Train or fine-tune a grounding model.")
    parser.add_argument("--config", action="config", help="A YAML recipe with any of the fields below.")
    parser.add_class_arguments(Recipe)
    arguments = _configs_first(_with_values(sys.argv[1:] if argv is None else argv))
    values = parser.parse_args(arguments)
    if not (values.train_data or values.model or values.architecture):
        parser.set_defaults(SCENES)
        values = parser.parse_args(arguments)
    values.pop("config")
    return Recipe(**parser.instantiate(values))


def _with_values(argv: Sequence[str]) -> list[str]:
    """Let a switch stand alone: `--resume` means `--resume true`."""
    switches = {f"--{name}" for name in _SWITCHES.split()}
    following = [*argv[1:], "--"]
    return [
        f"{word}=true" if word in switches and after.startswith("--") else word
        for word, after in zip(argv, following, strict=False)
    ]


def _configs_first(argv: list[str]) -> list[str]:
    """Move recipes to the front; the parser would let one silently undo the flags before it."""
    is_config = [
        word.startswith("--config") or before == "--config" for before, word in zip(["", *argv], argv, strict=False)
    ]
    return [word for _, word in sorted(zip(is_config, argv, strict=True), key=lambda pair: not pair[0])]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the training command and return its exit status: 0, 1 for an error, 130 if a signal stopped it."""
    try:
        return 130 if train(parse_recipe(argv)).interrupted else 0
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
