"""What the benchmark times. Each case sets up in a scratch folder, and returns the call to time."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from hf_grounding import SAMPLES, QMVGModel, QMVGProcessor, load_photo, load_pipeline
from hf_grounding.hardware import best_device, fastest_dtype

Call = Callable[[], Any]

PHOTO = SAMPLES / "coffee.jpg"  # 600 x 400
PHRASES = ["the spoon on the right", "the cup", "a saucer", "the table", "coffee", "the handle", "foam", "a dog"]
QUESTIONS = ["What is in the cup?", "What color is the saucer?", "What can I stir with?", "What is the table made of?"]
DEVICE = best_device()
COMMAND = [sys.executable, "-m", "hf_grounding.cli"]


def pipeline(folder: Path, model: str, texts: list[str], dtype: str | None = None, large: bool = False) -> Call:
    """From a file to results."""
    photo = folder / "large.jpg" if large else PHOTO
    if large:
        load_photo(PHOTO).resize((4032, 3024)).save(photo, quality=90)
    return partial(load_pipeline(model, dtype=dtype).predict, photo, texts)


def model_call(folder: Path, dtype: str | None = None) -> Call:
    pipe = load_pipeline("qmvg-swin-s", dtype=dtype)
    return torch.inference_mode()(partial(pipe.model, **pipe.processor(PHOTO, PHRASES[0]).to(DEVICE)))


def grounding_dino(folder: Path) -> Call:
    """Grounding DINO-T in float32, with random weights, at its own 800 pixels. The model call alone."""
    model = transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig()).eval().to(DEVICE)
    ids = torch.tensor([[101, 1996, 15642, 2006, 1996, 2157, 1012, 102]], device=DEVICE)
    return torch.inference_mode()(partial(model, torch.randn(1, 3, 800, 1200, device=DEVICE), ids))


def stock_blip(folder: Path) -> Call:
    """transformers' BLIP in float32, from a file to the answer alone."""
    model = transformers.BlipForQuestionAnswering.from_pretrained("Salesforce/blip-vqa-base").to(DEVICE)
    processor = transformers.BlipProcessor.from_pretrained("Salesforce/blip-vqa-base")
    return lambda: model.generate(**processor(load_photo(PHOTO), QUESTIONS[0], return_tensors="pt").to(DEVICE))


def process(folder: Path, command: list[str]) -> Call:
    return partial(subprocess.run, command, check=True, capture_output=True, cwd=folder)


def predict(folder: Path, rows: int) -> Call:
    """The whole command, start-up included, with each row on another photo than the one before."""
    photos = sorted(SAMPLES.glob("*.jpg"))
    records = ({"image": str(photos[i % len(photos)]), "text": PHRASES[i % len(PHRASES)]} for i in range(rows))
    (folder / "rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return process(folder, [*COMMAND, "predict", "--data", "rows.jsonl", "--output", "out.jsonl"])


def training_step(folder: Path, mixed: bool) -> Call:
    """Every weight trains, at 640 pixels, on a prepared batch: 16 photos on an accelerator, 2 on a CPU."""
    model, size = QMVGModel.from_backbones().to(DEVICE).train(), 2 if DEVICE.type == "cpu" else 16
    processor = QMVGProcessor.from_config(model.config)
    batch = processor([PHOTO] * size, PHRASES[0], [{"box": [322, 65, 425, 328]}] * size).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=mixed and fastest_dtype(DEVICE) == torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


_find = partial(pipeline, model="qmvg-swin-s", texts=PHRASES[:1])
_ask = partial(pipeline, model="davi-base", texts=QUESTIONS[:1])

# The first case of a group is its baseline.
GROUPS: dict[str, dict[str, Callable[[Path], Call]]] = {
    "ground": {
        "pipeline, float32": partial(_find, dtype="float32"),
        "pipeline": _find,
        "pipeline, 12 megapixels": partial(_find, large=True),
        "pipeline, 8 phrases": partial(_find, texts=PHRASES),
    },
    "peer": {
        "Grounding DINO-T, float32, random weights": grounding_dino,
        "model call, float32": partial(model_call, dtype="float32"),
        "model call": model_call,
    },
    "ask": {
        "stock BLIP, float32, answer alone": stock_blip,
        "pipeline": _ask,
        "pipeline, 12 megapixels": partial(_ask, large=True),
        "pipeline, 4 questions": partial(_ask, texts=QUESTIONS),
    },
    "cold": {
        "importing torch and transformers": partial(
            process, command=[sys.executable, "-c", "import torch; from transformers import BertModel, pipeline"]
        ),
        "hf-grounding ground": partial(process, command=[*COMMAND, "ground", str(PHOTO), PHRASES[0]]),
    },
    "predict": {f"{rows} rows": partial(predict, rows=rows) for rows in (100, 1000)},
    "train": {"step, float32": partial(training_step, mixed=False), "step": partial(training_step, mixed=True)},
}
