"""Run a model over a dataset and write one JSON line for each row.

Without --model, the built-in model for phrases or for questions runs, as the rows need.
An interrupted run keeps its finished rows; the same command goes on from there.
"""

import argparse
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path

from ..models.processing import TextCutWarning
from .data_options import add_data_options, source_from
from .options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--output", required=True, type=Path, metavar="OUT.jsonl", help="masks go to OUT.jsonl.masks/")
    parser.add_argument("--restart", action="store_true", help="discard an unfinished output instead of going on")
    parser.add_argument("--zip", type=Path, metavar="MASKS.zip", help="also pack the masks for the VizWiz challenge")
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    from ..data import load_records
    from ..predictions import submission, writing
    from ..predictions.protection import protect_inputs
    from ..predictions.running import Processes, pipeline_for, run_shared

    output: Path = args.output
    if output.suffix.lower() == ".gz" or (output.exists() and not output.is_file()):
        raise ValueError(f"--output must be a plain file, such as predictions.jsonl, not {output}")
    if args.zip and args.zip.resolve() == output.resolve():
        raise ValueError("--zip and --output must be different files")
    source = source_from(args, labels=False)
    records = load_records(source)
    zip_names = submission.mask_names(records) if args.zip else []
    processes = Processes(args.device)
    pipe = pipeline_for(records, args.model, processes.device, args.dtype, args.batch_size)
    if args.zip and pipe.task != "answer-grounding":
        raise ValueError("--zip packs masks, which only a model for questions makes")

    with ExitStack() as stack:
        writer = None
        if processes.is_main:
            for path in filter(None, (output, writing.mask_folder(output), args.zip)):
                protect_inputs(path, source, records, args.model or [])
            writer = stack.enter_context(
                writing.open_predictions(output, writing.fingerprint(pipe, records), args.restart)
            )
            if writer.rows:
                print(f"Going on after row {writer.rows} of {len(records)}.", file=sys.stderr)
        [start] = processes.gather([writer.rows] if writer else [])
        predictions = run_shared(pipe, records, lambda _, row: writing.encode(row), processes, start, args.batch_size)
        stack.enter_context(warnings.catch_warnings(action="ignore", category=TextCutWarning))  # counted below
        try:
            for prediction in predictions:
                if writer:
                    writer.write(prediction)
        except KeyboardInterrupt:
            if writer:
                print(f"\nStopped after row {writer.rows}. The same command goes on from there.", file=sys.stderr)
            raise
    if writer is None:
        return 0
    print(f"Wrote {writer.rows} rows to {output}.", file=sys.stderr)
    if writer.truncated:
        print(
            f'Texts that were too long and were cut: {writer.truncated}. Their rows say "truncated".', file=sys.stderr
        )
    if writer.errors:
        unpacked = ", so no zip was written" if args.zip else ""
        raise ValueError(f"{writer.errors} of {writer.rows} rows failed{unpacked}. The first: {writer.first_error}")
    if args.zip:
        submission.write_zip(args.zip, zip_names, output)
    return 0
