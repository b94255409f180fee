"""What the benchmark times. Each case sets up in a scratch folder, and returns the call to time."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from hf_grounding import SAMPLES, QMVGModel, QMVGProcessor, load_photo, load_pipeline
from hf_grounding.hardware import best_device, fastest_dtype

Call = Callable[[], Any]

PHOTO = SAMPLES / "coffee.jpg"  # 600 x 400
PHRASES = ["the spoon on the right", "the cup", "a saucer", "the table", "coffee", "the handle", "foam", "a dog"]
QUESTIONS = ["What is in the cup?", "What color is the saucer?", "What can I stir with?", "What is the table made of?"]
QMVG, DAVI = "qmvg-swin-s", "davi-base"
TEXTS = {QMVG: ("text", PHRASES), DAVI: ("question", QUESTIONS)}
DEVICE = best_device()
COMMAND = [sys.executable, "-m", "hf_grounding.cli"]


@dataclass
class Setting:
    """What a case may use: a scratch folder, a stack for what it must close, and each model's labelled file."""

    folder: Path
    stack: ExitStack
    labelled: dict[str, Path | None]

    def photo(self, large: bool) -> Path:
        """The large one has grain, so that its file is as slow to decode as a phone's: about 3 MB."""
        if not large:
            return PHOTO
        smooth = np.asarray(load_photo(PHOTO).resize((4032, 3024)))
        grain = np.random.default_rng(0).integers(0, 13, (3024, 4032, 1), np.uint8)
        Image.fromarray(smooth.clip(0, 243) + grain).save(self.folder / "large.jpg", quality=90)
        return self.folder / "large.jpg"

    def rows(self, records: list[dict[str, Any]]) -> Path:
        (self.folder / "rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        return self.folder / "rows.jsonl"


def pipeline(setting: Setting, model: str, texts: int = 1, large: bool = False, **options: Any) -> Call:
    """From a file to results."""
    return partial(load_pipeline(model, **options).predict, setting.photo(large), TEXTS[model][1][:texts])


def model_call(setting: Setting, **options: Any) -> Call:
    pipe = load_pipeline(QMVG, **options)
    return torch.inference_mode()(partial(pipe.model, **pipe.processor(PHOTO, PHRASES[0]).to(DEVICE)))


def paper_size_call(setting: Setting, fast: bool, graphs: bool = False) -> Call:
    """The model call at the paper's 640 pixels, with untrained heads."""
    model: Any = QMVGModel.from_backbones().to(DEVICE).set_precision(fastest_dtype(DEVICE) if fast else torch.float32)
    batch = QMVGProcessor.from_config(model.config)(PHOTO, PHRASES[0]).to(DEVICE)
    return torch.no_grad()(partial(torch.compile(model, mode="reduce-overhead", disable=not graphs), **batch))


def grounding_dino(setting: Setting) -> Call:
    """Grounding DINO-T in float32, with random weights, at its own 800 pixels. The model call alone."""
    model = transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig()).eval().to(DEVICE)
    ids = torch.tensor([[101, 1996, 15642, 2006, 1996, 2157, 1012, 102]], device=DEVICE)
    return torch.inference_mode()(partial(model, torch.randn(1, 3, 800, 1200, device=DEVICE), ids))


def stock_blip(setting: Setting) -> Call:
    """transformers' BLIP in float32, from a file to the answer alone."""
    model = transformers.BlipForQuestionAnswering.from_pretrained("Salesforce/blip-vqa-base").to(DEVICE)
    processor = transformers.BlipProcessor.from_pretrained("Salesforce/blip-vqa-base")
    return lambda: model.generate(**processor(load_photo(PHOTO), QUESTIONS[0], return_tensors="pt").to(DEVICE))


def demo(setting: Setting, model: str, large: bool = False, **options: Any) -> Call:
    """A request to the demo's API on this machine, upload included."""
    from gradio_client import Client, handle_file

    from hf_grounding.demo import running

    url = setting.stack.enter_context(running(**options))
    client = Client(url, verbose=False, analytics_enabled=False, token=False, download_files=setting.folder)
    setting.stack.callback(client.close)
    name = "/ground" if model == QMVG else "/ask"
    call = partial(client.predict, handle_file(setting.photo(large)), TEXTS[model][1][0], api_name=name)
    call()  # loads the model
    return call


def process(setting: Setting, command: list[str], **environment: str) -> Call:
    options: dict[str, Any] = {"stdout": subprocess.PIPE, "cwd": setting.folder, "env": os.environ | environment}
    return partial(subprocess.run, command, check=True, **options)


def first_compile(setting: Setting) -> Call:
    command = [sys.executable, "-c", f"import hf_grounding; hf_grounding.load_pipeline({QMVG!r}, compile=True)"]
    return lambda: process(setting, command, HF_GROUNDING_CACHE=tempfile.mkdtemp(dir=setting.folder))()


def predict(setting: Setting, model: str, rows: int, per_photo: int = 1, large: bool = False, dtype: str = "") -> Call:
    """The whole command, start-up included. Neighbouring rows share a photo only if `per_photo` says so."""
    field, texts = TEXTS[model]
    photos = [setting.photo(large), setting.folder / "again.jpg"]
    photos[1].write_bytes(photos[0].read_bytes())
    data = setting.rows([{"image": str(photos[i // per_photo % 2]), field: texts[i % len(texts)]} for i in range(rows)])
    return process(setting, [*COMMAND, "predict", "--output", "out.jsonl", *_options(model, data, dtype)])


def evaluate(setting: Setting, model: str, dtype: str = "") -> Call:
    """The whole command, on the labelled file or else on generated scenes. The call returns the scores, in words."""
    data = setting.labelled[model] or _scenes(setting, model, 16)
    run = process(setting, [*COMMAND, "evaluate", "--json", *_options(model, data, dtype)])

    def call() -> str:
        scores = json.loads(run().stdout)
        right = f"{scores['accuracy']:.1%} right, " if "accuracy" in scores else ""
        return f"{right}IoU {scores['mean_iou']:.3f} on {scores['count']} rows"

    return call


def training_step(setting: Setting, mixed: bool, graphs: bool = False) -> Call:
    """Every weight trains, at 640 pixels, on a prepared batch: 16 photos on an accelerator, 2 on a CPU."""
    model, size = QMVGModel.from_backbones().to(DEVICE).train(), 2 if DEVICE.type == "cpu" else 16
    processor = QMVGProcessor.from_config(model.config)
    batch = processor([PHOTO] * size, PHRASES[0], [{"box": [322, 65, 425, 328]}] * size).to(DEVICE)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    forward = torch.compile(model, mode="reduce-overhead", disable=not graphs)

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=mixed and fastest_dtype(DEVICE) == torch.bfloat16):
            loss = forward(**batch).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def _options(model: str, data: Path, dtype: str) -> list[str]:
    return ["--model", model, "--data", str(data), *(["--dtype", dtype] if dtype else [])]


def _scenes(setting: Setting, model: str, count: int) -> Path:
    from hf_grounding.data.scenes import scene_rows

    records = []
    for number, row in enumerate(scene_rows(count, size=256)):
        (photo := setting.folder / f"{number}.png").write_bytes(row["image"]["bytes"])
        text = row["text"] if model == QMVG else f"What color is {row['text']}?"
        records.append({"image": str(photo), TEXTS[model][0]: text, "box": row["box"]})
    return setting.rows(records)
