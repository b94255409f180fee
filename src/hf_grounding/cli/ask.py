"""Answer questions about a photo, and show the evidence.

With --json, "mask" is the path of a PNG: beside the --output picture, or else in a new temporary folder.
"""

import argparse

from ..pipelines import Prediction
from .single import add_photo_arguments, box_in_words, run_on_photo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_photo_arguments(parser, "answer-grounding", "QUESTION")


def run(args: argparse.Namespace) -> int:
    run_on_photo(args, _in_words)
    return 0


def _in_words(prediction: Prediction) -> str:
    answer = f"{prediction['answer']}, " if "answer" in prediction else ""
    return f"{answer}score {prediction['score']:.2f}, evidence in {box_in_words(prediction)}"
