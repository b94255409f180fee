"""Score a model, or a file of any system's predictions, against a dataset's labels."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .data_options import add_data_options, positive, source_from
from .options import add_model_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_options(parser)
    parser.add_argument("--predictions", type=Path, metavar="FILE", help="score this JSONL file instead of a model")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with figures as fractions of 1")
    parser.add_argument("--thresholds", nargs="+", type=float, metavar="IOU", help="more IoUs to give accuracy above")
    parser.add_argument("--sheet", type=Path, metavar="MISSES.png", help="draw the worst misses")
    parser.add_argument("--sheet-size", type=positive, default=16, metavar="N", help="how many (default: 16)")
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    from .. import metrics
    from ..data import check_records, load_records, text_field_of
    from ..metrics.report import report
    from ..metrics.summary import THRESHOLDS
    from ..predictions.misses import WorstMisses
    from ..predictions.protection import protect_inputs
    from ..predictions.running import Processes, pipeline_for

    if bool(args.model) == bool(args.predictions):
        raise ValueError("give either --model or --predictions")
    if not all(0 <= limit < 1 for limit in args.thresholds or []):
        raise ValueError("--thresholds are fractions from 0 to under 1, such as 0.75")
    source = source_from(args)
    records = load_records(source)
    processes = Processes(args.device)
    pipe = pipeline_for(records, args.model, processes.device, args.dtype, args.batch_size) if args.model else None
    field = pipe.processor.text_field if pipe else text_field_of(records)
    records = check_records(records, field, need_photos=bool(args.model or args.sheet))
    misses = WorstMisses(args.sheet, args.sheet_size) if args.sheet else None
    if args.sheet:
        protect_inputs(args.sheet, source, records, args.model or [args.predictions])

    comparisons, first_error = [], None
    for index, (comparison, prediction) in enumerate(_compared(args, pipe, records, processes)):
        comparisons.append(comparison)
        first_error = first_error or prediction.get("error")
        if misses:
            misses.see(index, comparison, prediction)
    if not processes.is_main:
        return 0
    summary = metrics.summarise(comparisons, args.thresholds or THRESHOLDS)
    print(json.dumps(summary) if args.json else report(summary))
    if misses:
        misses.save(records)
    if args.model and first_error:
        raise ValueError(f"{summary['errors']} rows failed and count as wrong. The first: {first_error}")
    return 0


def _compared(
    args: argparse.Namespace, pipe: Any, records: Any, processes: Any
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Each row's comparison and prediction. A model's masks are scored where they are made, and kept only to draw."""
    from ..metrics import compare
    from ..predictions.reading import read_predictions
    from ..predictions.running import run_shared
    from ..predictions.writing import encode

    if args.predictions:
        return ((compare(record, row), row) for record, row in read_predictions(args.predictions, records))

    def reduce(record: dict[str, Any], row: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        return compare(record, row), encode(row) if args.sheet else {"error": row.get("error")}

    return run_shared(pipe, records, reduce, processes, batch_size=args.batch_size)
