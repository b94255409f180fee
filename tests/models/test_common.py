"""What must hold for every architecture."""

import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from hf_grounding.models import FAMILIES

pytestmark = pytest.mark.parametrize("model_type", FAMILIES)
TEXTS = ["dog", "the big red ball on the left of the cup", "what color is the cat ?"]


def noise(width, height):
    return Image.fromarray(np.random.default_rng(width).integers(0, 256, (height, width, 3), dtype=np.uint8))


PHOTOS = [noise(90, 40), noise(31, 77), noise(64, 64)]


def labelled(processor, **kwargs):
    masks = [photo.getchannel("R").point(lambda value: 255 * (value > 128)) for photo in PHOTOS]
    rows = [
        {"box": [2, 3, 20, 30], "mask": masks[0], "answer": "red dog"},
        {"box": [5, 5, 25, 60]},
        {"box": None, "answer": "cat"},
    ]
    return processor(PHOTOS, TEXTS, annotations=rows, **kwargs)


def assert_same_row(batch, row, alone):
    for key, wanted in alone.items():
        torch.testing.assert_close(
            batch[key][row][: len(wanted[0])] if key == "sequences" else batch[key][row],
            wanted[0],
            atol=1e-4,
            rtol=1e-4,
        )


def test_outputs_and_buffers_survive_a_reload(tiny, model_type, tmp_path):
    model, processor = tiny(model_type, awake=True)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    loaded, reader = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    assert (type(loaded), type(reader)) == (type(model), type(processor))
    torch.testing.assert_close(dict(loaded.named_buffers()), dict(model.named_buffers()), rtol=0, atol=0)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(dict(loaded(**reader(PHOTOS, TEXTS))), dict(model(**processor(PHOTOS, TEXTS))))


def test_a_row_is_the_same_alone_and_in_a_batch(tiny, model_type):
    model, processor = tiny(model_type, awake=True)
    together = model(**processor(PHOTOS, TEXTS, padding="max_length"))
    assert len(set(together.scores.tolist())) == 3
    for row, (photo, text) in enumerate(zip(PHOTOS, TEXTS, strict=True)):
        assert_same_row(together, row, model(**processor(photo, text)))


def test_texts_share_their_photo(tiny, model_type):
    model, processor = tiny(model_type, awake=True)
    many = TEXTS * 12  # enough for several groups of lengths
    batch = processor(PHOTOS[:2], [many, TEXTS[0]])
    assert len(batch["pixel_values"]) == 2
    together = model(**batch)
    for row, photo, text in [(0, 0, many[0]), (34, 0, many[34]), (35, 0, many[35]), (36, 1, TEXTS[0])]:
        assert_same_row(together, row, model(**processor(PHOTOS[photo], text)))
    del batch["image_index"]
    with pytest.raises(ValueError, match="2 photos for 37 texts"):
        model(**batch)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_every_parameter_gets_a_gradient_and_moves(tiny, model_type, checkpointing):
    model, processor = tiny(model_type)
    torch.manual_seed(0)
    if checkpointing:
        model.activation_checkpointing_enable()
    before, batch = copy.deepcopy(model.train().state_dict()), labelled(processor)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2, eps=1e-30)
    for _ in range(4):
        optimiser.zero_grad()
        model(**batch).loss.backward()
        assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []
        optimiser.step()
    assert [name for name, parameter in model.named_parameters() if torch.equal(parameter, before[name])] == []


@pytest.mark.parametrize("awake", [False, True])
def test_features_stand_in_for_the_photos(tiny, model_type, awake):
    model, processor = tiny(model_type, awake=awake)
    per_photo, per_row = model.extract_features(**processor(PHOTOS, TEXTS, padding="max_length"))
    batch = labelled(processor, padding="max_length")
    rest = {key: value for key, value in batch.items() if key not in processor.photo_keys}
    torch.testing.assert_close(model(features=per_photo | per_row, **rest).loss, model(**batch).loss)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("box", [[5, 5, 5.001, 5.001], [0, 0, 90, 40], [89, 0, 90, 40]])
def test_losses_are_finite_in_half_precision(tiny, model_type, dtype, box):
    model, processor = tiny(model_type, awake=True)
    with torch.autocast("cpu", dtype), torch.backends.mkldnn.flags(enabled=False):
        loss = model(**processor(PHOTOS[0], "dog", annotations=[{"box": box, "answer": "cat"}])).loss
        loss.backward()
    assert loss.dtype == torch.float32 and 0 < loss < 1000
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters() if parameter.grad is not None)


def test_a_low_precision_load_keeps_its_heads_in_float32(tiny, model_type, tmp_path):
    model, processor = tiny(model_type, awake=True)
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path, dtype=torch.bfloat16)
    torch.testing.assert_close(loaded.state_dict(), model.set_precision(torch.bfloat16).state_dict(), rtol=0, atol=0)
    assert {parameter.dtype for parameter in loaded.parameters()} == {torch.bfloat16, torch.float32}
    assert loaded(**processor(PHOTOS, TEXTS)).scores.dtype == torch.float32


FRESH = """
import json, sys
from transformers import AutoModel, AutoProcessor, pipeline
folder, photo, task, again = sys.argv[1:]
processor = AutoProcessor.from_pretrained(folder, trust_remote_code=True)
model = AutoModel.from_pretrained(folder, trust_remote_code=True)
model.save_pretrained(again), processor.save_pretrained(again)
by_pipeline = pipeline(task, model=again, dtype="float32")(photo, "the cup")["score"]
print(json.dumps([model(**processor(images=photo, text="the cup", return_tensors="pt")).scores.item(), by_pipeline]))
"""


def test_auto_classes_load_in_a_fresh_process_with_no_import(tiny, model_type, photo, tmp_path, monkeypatch):
    model, processor = tiny(model_type, awake=True)
    model.save_pretrained(tmp_path / "saved")
    processor.save_pretrained(tmp_path / "saved")
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    command = [sys.executable, "-c", FRESH, tmp_path / "saved", photo, processor.task, tmp_path / "again"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx([model(**processor(photo, "the cup")).scores.item()] * 2, rel=1e-3)
    assert [file.name for file in (tmp_path / "again").glob("*.py")] == ["auto_grounding.py"]
