"""The options that say which dataset a command reads, and how."""

import argparse
from dataclasses import fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..data import Source


def add_data_options(parser: argparse.ArgumentParser) -> None:
    """Add `--data` and the fields of `Source`."""
    group = parser.add_argument_group("data")
    group.add_argument("--data", required=True, help="a table, a benchmark's file or folder, or a Hub dataset")
    group.add_argument("--split", help="which split, where the data has several")
    group.add_argument("--subset", help="a Hub dataset's configuration, or who split a refer dataset (umd, google)")
    group.add_argument("--images", metavar="FOLDER", help="where the photos are, if not where the data says")
    group.add_argument("--format", help="the reader, such as jsonl, csv or hub; by default it follows from --data")
    group.add_argument(
        "--columns", nargs="+", action="extend", metavar="FIELD=COLUMN", help="such as text=caption box=l,t,r,b"
    )
    group.add_argument("--box-format", metavar="xyxy|xywh|cxcywh", help="what a table's four numbers are")
    group.add_argument("--box-units", metavar="UNITS", help="pixels, fractions, percent or thousandths")
    group.add_argument("--batch-size", type=positive, metavar="N", help="rows that the model takes at once")


def source_from(args: argparse.Namespace, **overrides: Any) -> "Source":
    """The source that the options describe."""
    from ..data import Source

    pairs = [pair.partition("=") for pair in args.columns or []]
    if not all(field and column for field, _, column in pairs):
        raise ValueError(f"--columns takes FIELD=COLUMN pairs, such as text=caption, not {' '.join(args.columns)}")
    options = {field.name: getattr(args, field.name) for field in fields(Source) if hasattr(args, field.name)}
    options["columns"] = {field: column for field, _, column in pairs}
    return Source(args.data, **options, **overrides)


def positive(text: str) -> int:
    """An argument that counts something."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
