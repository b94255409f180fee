"""The options that choose a model and how it runs."""

import argparse
from typing import Any

from ..pipelines import load_pipeline

__all__ = ["add_model_options", "pipeline_from"]


def add_model_options(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    about = "a built-in name, a folder or a Hub id; repeat it for an ensemble of DaVI checkpoints"
    parser.add_argument("--model", action="append", help=about + (f" (default: {default})" if default else ""))
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: the accelerator, if there is one)")
    parser.add_argument(
        "--dtype", choices=["float32", "bfloat16", "float16"], help="default: the fastest that the device runs natively"
    )
    parser.set_defaults(default_model=default)


def pipeline_from(args: argparse.Namespace, task: str | None = None) -> Any:
    if not (model := args.model or args.default_model):
        raise ValueError("Name a checkpoint with --model.")
    return load_pipeline(model, task, args.device, args.dtype)
