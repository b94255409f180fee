"""The options that choose a model and how it runs."""

import argparse

__all__ = ["add_model_options"]


def add_model_options(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    about = "a built-in name, a folder or a Hub id; repeat it for an ensemble of DaVI checkpoints"
    parser.add_argument("--model", action="append", help=about + (f" (default: {default})" if default else ""))
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: the accelerator, if there is one)")
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16", "float16", "int8"],
        help="a float runs plain PyTorch in that precision; int8 is faster and less exact than the default, "
        "which is the fastest float that the device runs natively, compiled where that pays",
    )
