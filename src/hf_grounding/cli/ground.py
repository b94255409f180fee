"""Find phrases in a photo."""

import argparse
from pathlib import Path

from PIL import Image

from ..drawing import check_picture, is_absent, save_picture
from ..pipelines import Prediction
from .single import add_photo_arguments, box_in_words, run_on_photo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_photo_arguments(parser, "visual-grounding", "TEXT")
    parser.add_argument("--explain", type=Path, metavar="PICTURE", help="draw how the model looked, into this file")


def run(args: argparse.Namespace) -> int:
    check_picture(args.explain, args.photo)
    if args.explain and args.output and args.explain.resolve() == args.output.resolve():
        raise ValueError("--output and --explain need different files.")
    pipe, photo = run_on_photo(args, _in_words)
    if args.explain:
        from ..explain import explain

        sheets = [explain(pipe, photo, text).sheet() for text in args.texts]
        stacked = Image.new("RGB", (max(s.width for s in sheets), sum(s.height for s in sheets)), "white")
        for index, sheet in enumerate(sheets):
            stacked.paste(sheet, (0, sum(above.height for above in sheets[:index])))
        save_picture(stacked, args.explain)
    return 0


def _in_words(prediction: Prediction) -> str:
    box, score = box_in_words(prediction), f"score {prediction['score']:.2f}"
    return f"probably not in this photo ({score}; best guess {box})" if is_absent(prediction) else f"{box}, {score}"
