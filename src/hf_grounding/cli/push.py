"""Publish a checkpoint, and on request its demo, on the Hugging Face Hub."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a checkpoint's folder, or a built-in name")
    parser.add_argument("repo", help="OWNER/NAME, or NAME for a repository of your own")
    parser.add_argument("--public", action="store_true", help="make a new repository public, or push to one that is")
    parser.add_argument("--space", action="store_true", help="also publish the demo, as a Space of the same name")
    parser.add_argument("--hardware", help="what a new Space runs on, such as zero-a10g for ZeroGPU (default: a CPU)")
    parser.add_argument(
        "--dry-run",
        nargs="?",
        const="hub-preview",
        metavar="FOLDER",
        help="upload nothing; write the files to FOLDER (default: %(const)s)",
    )


def run(args: argparse.Namespace) -> int:
    from ..hub import push

    options = {"space": args.space, "hardware": args.hardware, "dry_run": args.dry_run}
    print(push(args.checkpoint, args.repo, private=not args.public, **options))
    return 0
