"""The shipped weights. The first run downloads their base models."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import BlipForQuestionAnswering, BlipProcessor

from hf_grounding import SAMPLES, QMVGModel, load_model, load_photo, load_pipeline, load_processor
from hf_grounding.compiled.runtime import CompiledPart
from hf_grounding.hardware import is_x86
from hf_grounding.metrics.overlap import box_iou
from hf_grounding.models.builtin import BUILTIN
from hf_grounding.pipelines import ABSENT_BELOW

CUP = [170, 15, 412, 305]


# Compiled float32 shows that the graphs are right. In bfloat16, their rounding moves one of these boxes by 1.1%.
@pytest.mark.parametrize(
    ("dtype", "compile", "limit"),
    [("float32", False, 1e-3), ("float32", True, 1e-3), (None, False, 1e-2), (None, True, 2e-2)],
)
def test_qmvg_matches_an_independent_implementation(shared, dtype, compile, limit):
    pipe = load_pipeline("qmvg-swin-s", dtype=dtype, compile=compile)
    assert isinstance(pipe.model.run_stem, CompiledPart) == (compile and is_x86(pipe.device))
    rows = [json.loads(line) for line in (shared / "starter/expected.jsonl").read_text().splitlines()]
    assert len(rows) == 18
    for row in rows:
        photo = load_photo(shared / "starter" / row["image"])
        (found,) = pipe.predict(photo, [row["text"]])
        assert (abs(np.subtract(found["box"], row["box"])) / (photo.size * 2)).max() < limit, row
        assert found["score"] == pytest.approx(row["score"], abs=0.02)


OFFLINE = """
import json, sys
import hf_grounding
from transformers import pipeline
results = pipeline("visual-grounding")(sys.argv[1], text=["the cup", "a dog"])
assert pipeline("answer-grounding")(sys.argv[1], question="What is in the cup?")["answer"] == "coffee"
print(json.dumps([results, [name for name in ("datasets", "evaluate", "gradio", "matplotlib") if name in sys.modules]]))
"""


def test_the_default_pipelines_work_in_any_folder_with_no_network(photo, tmp_path):
    for name in BUILTIN:
        load_model(name)
    with socket.create_server(("127.0.0.1", 0)) as silent:  # a request would wait for ever
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        command = [sys.executable, "-c", OFFLINE, photo]
        done = subprocess.run(command, capture_output=True, env=env, cwd=tmp_path, timeout=200)
    assert done.returncode == 0, done.stderr
    (cup, dog), imported = json.loads(done.stdout)
    assert box_iou(list(cup["box"].values()), CUP) > 0.7 and cup["score"] > 0.8
    assert dog["score"] < ABSENT_BELOW
    assert imported == []


def test_an_untrained_model_has_the_pretrained_backbones(photo):
    import timm

    model = QMVGModel.from_backbones(image_size=224)
    pixels = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    stock = timm.create_model(model.config.vision_model, pretrained=True).eval()
    with torch.no_grad():
        (wanted,) = stock.forward_intermediates(pixels, [3], output_fmt="NCHW", intermediates_only=True)
        found = model.run_swin(pixels, torch.randn(1, model.config.guide_size))[0]["last"]
    torch.testing.assert_close(found, torch.layer_norm(wanted.permute(0, 2, 3, 1), [768]), atol=1e-3, rtol=1e-3)


def test_davi_answers_as_stock_blip_and_masks_the_evidence():
    model, processor = load_model("davi-base"), load_processor("davi-base")
    base = model.config.base_models["blip"]
    stock, reader = (
        each.from_pretrained(base["name"], revision=base["revision"])
        for each in (BlipForQuestionAnswering, BlipProcessor)
    )
    photo = load_photo(SAMPLES / "coffee.jpg")
    questions = ["What color is the cup?", "What can I stir with?", "Where is the spoon lying, if anywhere at all?"]
    with torch.no_grad():
        results = processor.post_process_grounding(model(**processor(photo, questions)), [photo.size[::-1]])
    for question, result in zip(questions, results, strict=True):
        tokens = stock.generate(**reader(photo, question, return_tensors="pt"), max_new_tokens=20)
        assert result["answer"] == reader.decode(tokens[0], skip_special_tokens=True)
    assert box_iou(results[0]["box"].tolist(), CUP) > 0.5
    assert box_iou(results[1]["box"].tolist(), [322, 228, 404, 328]) > 0.5  # the spoon's bowl


def test_davi_base_is_small():
    assert sum(file.stat().st_size for file in BUILTIN["davi-base"].iterdir()) < 15e6
