"""Which cases are set side by side. The first of a group is its baseline."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cases
from cases import COMMAND, DAVI, DEVICE, PHOTO, PHRASES, QMVG, Call, Setting

from hf_grounding.hardware import runs_int8


class Case(NamedTuple):
    set_up: Callable[[Setting], Call]
    rows: int  # the time is given per row


def case(set_up: Callable[..., Call], **arguments: Any) -> Case:
    return Case(partial(set_up, **arguments), arguments.get("rows") or arguments.get("texts", 1))


def runs_here(name: str) -> bool:
    if "int8" in name:
        return runs_int8(DEVICE)
    return DEVICE.type == "cuda" or "CUDA" not in name


def _evaluations(model: str) -> dict[str, Case]:
    dtypes = {"float32": "float32", "default": "", "int8": "int8"}
    return {f"{name}, whole command": case(cases.evaluate, model=model, dtype=dtype) for name, dtype in dtypes.items()}


_find, _ask = (partial(case, cases.pipeline, model=model) for model in (QMVG, DAVI))
_predict, _predict_answers = (partial(case, cases.predict, model=model) for model in (QMVG, DAVI))
_IMPORTS = "import torch; from transformers import BertModel, pipeline"

GROUPS: dict[str, dict[str, Case]] = {
    "predict": {
        "float32, 1,000 rows": _predict(rows=1000, dtype="float32"),
        "default, 1,000 rows": _predict(rows=1000),
        "int8, 1,000 rows": _predict(rows=1000, dtype="int8"),
        "default, 100 rows": _predict(rows=100),
        "default, 100 rows, 8 to a photo": _predict(rows=100, per_photo=8),
        "default, 100 rows, 12 megapixels": _predict(rows=100, large=True),
    },
    "find": {
        "pipeline, float32": _find(dtype="float32"),
        "pipeline": _find(),
        "compiled": _find(compile=True),
        "compiled, int8": _find(dtype="int8"),
        "compiled, 12 megapixels": _find(compile=True, large=True),
        "compiled, 8 phrases": _find(compile=True, texts=8),
    },
    "peer": {
        "Grounding DINO-T, float32, random weights": case(cases.grounding_dino),
        "model call, float32": case(cases.model_call, dtype="float32"),
        "model call, compiled": case(cases.model_call, compile=True),
    },
    "ask": {
        "stock BLIP, float32, answer alone": case(cases.stock_blip),
        "pipeline": _ask(),
        "compiled": _ask(compile=True),
        "compiled, int8": _ask(dtype="int8"),
        "compiled, 12 megapixels": _ask(compile=True, large=True),
        "compiled, 4 questions": _ask(compile=True, texts=4),
        "predict, 1,000 rows": _predict_answers(rows=1000),
        "predict, 100 rows": _predict_answers(rows=100),
    },
    "demo-find": {
        "float32": case(cases.demo, model=QMVG, dtype="float32"),
        "default": case(cases.demo, model=QMVG),
        "default, 12 megapixels": case(cases.demo, model=QMVG, large=True),
    },
    "demo-ask": {
        "float32": case(cases.demo, model=DAVI, dtype="float32"),
        "default": case(cases.demo, model=DAVI),
    },
    "cold": {
        "importing torch and transformers": case(cases.process, command=[sys.executable, "-c", _IMPORTS]),
        "hf-grounding ground": case(cases.process, command=[*COMMAND, "ground", str(PHOTO), PHRASES[0]]),
        "loading and compiling for the first time": case(cases.first_compile),
    },
    "640": {
        "model call, float32": case(cases.paper_size_call, fast=False),
        "model call": case(cases.paper_size_call, fast=True),
        "model call, CUDA graphs": case(cases.paper_size_call, fast=True, graphs=True),
    },
    "train": {
        "step, float32": case(cases.training_step, mixed=False),
        "step": case(cases.training_step, mixed=True),
        "step, CUDA graphs": case(cases.training_step, mixed=True, graphs=True),
    },
    "accuracy-find": _evaluations(QMVG),
    "accuracy-ask": _evaluations(DAVI),
}
