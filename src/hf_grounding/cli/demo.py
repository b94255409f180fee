"""Try the models in a browser.

Each --model takes the place of the built-in checkpoint of its task. The demo runs no ensembles.
"""

import argparse

from .options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser, "the built-in ones")
    parser.add_argument("--port", type=int, help="default: the first free one from 7860")
    parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets in other machines (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    from ..demo import choose_models, serve

    serve(choose_models(args.model or []), host=args.host, port=args.port, device=args.device, dtype=args.dtype)
    return 0
