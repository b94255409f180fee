"""Flags as people type them, in the form that the parser takes."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..cli.data_options import add_data_options, source_from
from .recipe import Sources, as_sources

_SWITCHES = "resume pretrained cache activation_checkpointing shuffled_baseline compact half push_to_hub hub_private"
_SOURCE_FIELDS = ("split", "subset", "images", "format", "columns", "box_format", "box_units")
SOURCE_HELP = (
    f"The data options of `hf-grounding evaluate` (--{', --'.join(_SOURCE_FIELDS)}) apply to every source, except that "
    "--split is for the training data and --validation_split for the validation data. Hyphens work as underscores do."
)


def normalise(argv: Sequence[str]) -> list[str]:
    """Take hyphens for underscores, let a switch stand alone, and let a repeated data flag add to the earlier ones."""
    words, seen = [], set()
    for word, following in zip(argv, [*argv[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = "train_data" if name == "data" else name.replace("-", "_")
            if name in _SWITCHES.split() and not equals and following.startswith("--"):
                equals, value = "=", "true"
            repeated = name in seen and name in ("train_data", "validation_data")
            seen.add(name)
            word = f"--{name.replace('_', '-') if name in _SOURCE_FIELDS else name}{'+' * repeated}{equals}{value}"
        words.append(word)
    return words


def take_source_options(flags: list[str]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return the `Source` fields that the flags give for each kind of data, and the other flags."""
    parser = argparse.ArgumentParser(prog="train.py", add_help=False, allow_abbrev=False)
    add_data_options(parser)
    parser.add_argument("--validation_split")
    given, rest = parser.parse_known_args(["--data=any", *flags])
    source = source_from(given)
    train = {name: getattr(source, name) for name in _SOURCE_FIELDS}
    options = {"train_data": train, "validation_data": train | {"split": given.validation_split}}
    return {kind: {name: value for name, value in each.items() if value} for kind, each in options.items()}, rest


def with_options(sources: Sources, options: dict[str, Any]) -> Sources:
    """The sources with these fields changed."""
    return [replace(source, **options) for source in as_sources(sources)] if sources and options else sources
