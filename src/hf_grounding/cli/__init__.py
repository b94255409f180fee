"""The `hf-grounding` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence

from transformers.utils import logging

__all__ = ["build_parser", "main"]

COMMANDS = ["ground", "ask", "predict", "evaluate", "get", "demo", "push", "export"]
_EXTRAS = {"gradio": "demo"}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hf-grounding", description="Where in this photo?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name}")
        about = module.__doc__ or ""
        command = commands.add_parser(name, help=about.splitlines()[0], description=about)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if argv is None:  # the process is ours: searching the imported libraries for garbage would cost it a second
        gc.freeze()
    args = build_parser().parse_args(argv)
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        return args.run(args)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        install = f'pip install -e ".[{_EXTRAS[error.name]}]"'
        print(f"error: this needs {error.name}. In your clone: {install}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
