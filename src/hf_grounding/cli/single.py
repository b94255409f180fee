"""What `ground` and `ask` share: one photo, some texts, and a line and a picture for the results."""

import argparse
import json
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from ..drawing import check_picture, draw_predictions, save_picture
from ..models.processing import TextCutWarning
from ..photos import load_photo
from ..pipelines import DEFAULT_MODELS, Prediction, load_pipeline
from .options import add_model_options

__all__ = ["add_photo_arguments", "box_in_words", "run_on_photo"]


def add_photo_arguments(parser: argparse.ArgumentParser, task: str, text_name: str) -> None:
    parser.add_argument("photo", metavar="PHOTO")
    parser.add_argument("texts", metavar=text_name, nargs="+", help="one or more, each in quotes")
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")
    parser.add_argument("--output", type=Path, metavar="PICTURE", help="draw the results on the photo, into this file")
    add_model_options(parser, DEFAULT_MODELS[task])
    parser.set_defaults(task=task)


def run_on_photo(args: argparse.Namespace, in_words: Callable[[Prediction], str]) -> tuple[Any, Image.Image]:
    """Print, and perhaps draw, the results. Return the pipeline and the photo."""
    photo = load_photo(args.photo)
    check_picture(args.output, args.photo)
    pipe = load_pipeline(args.model or DEFAULT_MODELS[args.task], args.task, args.device, args.dtype)
    with warnings.catch_warnings(action="ignore", category=TextCutWarning):
        predictions = pipe.predict(photo, args.texts)
    if args.output:
        save_picture(draw_predictions(photo, args.texts, predictions), args.output)
    for number, (text, prediction) in enumerate(zip(args.texts, predictions, strict=True), 1):
        if prediction.get("truncated"):
            print(f"note: text {number} was cut to its first {pipe.processor.max_text_length} tokens", file=sys.stderr)
        if args.json and "mask" in prediction:
            prediction["mask"] = _save_mask(prediction["mask"], args, number)
        printable = "".join(each if each.isprintable() else " " for each in text)
        lead = printable if printable.endswith("?") else f"{printable}:"
        print(json.dumps(prediction) if args.json else f"{lead} {in_words(prediction)}")
    return pipe, photo


def box_in_words(prediction: Prediction) -> str:
    return f"box {[round(value) for value in prediction['box']]}"


def _save_mask(mask: Image.Image, args: argparse.Namespace, number: int) -> str:
    picture = args.output or Path(tempfile.mkdtemp(prefix="hf-grounding-"), "photo")
    path = picture.with_name(f"{picture.stem}-mask-{number}.png").absolute()
    check_picture(path, args.photo)
    save_picture(mask, path)
    return str(path)
