"""Flags and YAML to a `Recipe`."""

import argparse
import json
import sys
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser, get_loader
from transformers.utils.logging import disable_progress_bar

from .flags import SOURCE_HELP, normalise, take_source_options, with_options
from .folder import recorded_recipe
from .recipe import Recipe
from .run import train
from .threads import use_all_cores

# The run with no arguments: a small QMVG from random weights, with nothing to download.
SCENES: dict[str, Any] = {
    "scenes": 5000,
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
            "initializer_range": 0.1,
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
        },
        "vision_args": {
            "embed_dim": 24,
            "patch_size": 8,
            "depths": [1, 1],
            "num_heads": [1, 2],
            "window_size": 4,
            "drop_path_rate": 0.0,
        },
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
    "steps": 2500,
    "decay": 0.4,
    "batch_size": 32,
    "learning_rate": 7e-4,
    "vision_learning_rate": 7e-4,
    "text_learning_rate": 7e-4,
    "augmentation": {"jitter": 0.0, "crop": 0.0, "min_scale": 1.0},
    "precision": "fp32",
    "keep": "last",  # so that the unseen scenes choose nothing
    "shuffled_baseline": True,
}


def parse_recipe(argv: Sequence[str] | None = None) -> Recipe:
    """Read flags and `--config` files. Flags win over files, and later files over earlier ones and a resumed run's."""
    files = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    files.add_argument("--config", action="append", default=[])
    source_options, flags = take_source_options(normalise(sys.argv[1:] if argv is None else argv))
    given, flags = files.parse_known_args(flags)
    # jsonargparse would replace a nested mapping whole, and so lose the model_args that are not repeated.
    for flag in {flag.partition("=")[0] for flag in flags if flag.partition("=")[0].split(".")[0] == "--model_args"}:
        files.add_argument(flag, dest=flag[2:], type=_load_yaml)
    changes, flags = files.parse_known_args(flags)
    layers = [_read_recipe(Path(path)) for path in given.config]
    if any(flag.partition("=")[0] == "--epochs" for flag in flags):
        layers.append({"steps": None})
    layers += [_nest(name, value) for name, value in sorted(vars(changes).items()) if name != "config"]

    parser = ArgumentParser(prog="train.py", description="Train or fine-tune a grounding model.", epilog=SOURCE_HELP)
    parser.add_argument("--config", action="config", help="A YAML recipe with these fields. It may `extends` another.")
    parser.add_class_arguments(Recipe)

    def parse_over(base: dict[str, Any]) -> Any:
        return parser.parse_args(["--config", json.dumps(reduce(_merge, layers, base)), *flags])

    values = parse_over({})
    if values.resume and values.output_dir and (recorded := recorded_recipe(values.output_dir)):
        values = parse_over(_read_recipe(recorded))
    elif values.train_data is None and values.model is None and values.architecture is None:
        values = parse_over(SCENES)
    values.pop("config")
    recipe = Recipe(**parser.instantiate(values))
    for kind, options in source_options.items():
        setattr(recipe, kind, with_options(getattr(recipe, kind), options))
    return recipe


def _load_yaml(text: str) -> Any:
    return get_loader("yaml")(text)  # unlike PyYAML's own, it reads 1e-4 as a number


def _read_recipe(path: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A recipe's fields, over those of the recipe that it extends, which is named relative to it."""
    if path.resolve() in seen:
        raise ValueError(f"The recipe {path} extends itself.")
    try:
        fields = _load_yaml(path.read_text(encoding="utf-8-sig"))
    except (yaml.YAMLError, UnicodeError) as error:
        raise ValueError(f"The recipe {path} is not valid YAML: {error}") from error
    if not isinstance(fields, dict):
        raise ValueError(f"The recipe {path} must map fields to values.")
    parent = fields.pop("extends", None)
    return _merge(_read_recipe(path.parent / str(parent), (*seen, path.resolve())), fields) if parent else fields


def _merge(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Mappings are merged field by field, except that a source of data is replaced whole."""
    if "epochs" in new:  # or an earlier length in steps would silently win
        new = {"steps": None} | new
    nested = [key for key in new if isinstance(new[key], dict) and isinstance(old.get(key), dict)]
    return old | new | {key: _merge(old[key], new[key]) for key in nested if not key.endswith("_data")}


def _nest(dotted: str, value: Any) -> dict[str, Any]:
    return reduce(lambda inner, key: {key: inner}, reversed(dotted.split(".")), value)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the training command and return its exit status: 0, 1 for an error, 130 if a signal stopped it."""
    disable_progress_bar()  # those for loading and saving weights
    use_all_cores()
    try:
        return 130 if train(parse_recipe(argv)).interrupted else 0
    except KeyboardInterrupt:
        return 130
    except (ValueError, OSError, FloatingPointError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
