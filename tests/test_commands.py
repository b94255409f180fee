"""`ground`, `ask` and `get`."""

import json
import shutil

import pytest
from PIL import Image
from transformers import AutoConfig

from hf_grounding import load_pipeline
from hf_grounding.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


def test_ground_prints_json_and_draws(run, tiny_qmvg, photo):
    options = "--model", tiny_qmvg, "--json", "--output", "new/boxed.png", "--explain", "how.jpg"
    status, out, _ = run("ground", photo, "the cup", "dog", *options)
    assert status == 0
    assert list(map(json.loads, out.splitlines())) == load_pipeline(tiny_qmvg).predict(photo, ["the cup", "dog"])
    assert (Image.open("new/boxed.png").format, Image.open("how.jpg").format) == ("PNG", "JPEG")


def test_ground_says_what_is_absent_and_what_was_cut(run, photo):
    status, out, err = run("ground", photo, "the cup", "a dog", "cup\n\x1b[2J " * 99)
    cup, dog, _ = out.splitlines()
    assert status == 0 and cup.startswith("the cup: box [") and dog.startswith("a dog: probably not in this photo")
    assert "text 3 was cut" in err and "\x1b" not in out


@pytest.mark.parametrize("options", [[], ["--output", "masked.png"]])
def test_ask_gives_the_answer_and_a_mask_file(run, tiny_davi, photo, tmp_path, monkeypatch, options):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (wanted,) = load_pipeline(tiny_davi).predict(photo, ["what"])
    assert f"what: {wanted['answer']}, score" in run("ask", photo, "what", "--model", tiny_davi)[1]
    assert list(tmp_path.iterdir()) == []
    found = json.loads(run("ask", photo, "what", "--model", tiny_davi, "--json", *options)[1])
    assert Image.open(found.pop("mask")).tobytes() == wanted.pop("mask").tobytes()
    assert found == wanted


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gone.jpg", "dog"], "No such photo: gone.jpg"),
        (["own.jpg", " "], "empty or blank"),
        (["own.jpg", "dog", "--output", "./own.jpg"], "would overwrite the input"),
        (["own.jpg", "dog", "--explain", "own.jpg"], "would overwrite the input"),
        (["own.jpg", "dog", "--output", "boxed.txt"], ".png or .jpg"),
        (["own.jpg", "dog", "--device", "abacus"], "abacus cannot be used"),
    ],
)
def test_bad_input_gets_one_line_and_loses_nothing(run, tiny_qmvg, photo, tmp_path, words, message):
    shutil.copy(photo, "own.jpg")
    status, out, err = run("ground", *words, "--model", tiny_qmvg)
    assert (status, out) == (1, "") and message in err.splitlines()[-1]
    assert (tmp_path / "own.jpg").read_bytes() == photo.read_bytes()


def test_get_writes_a_checkpoint_and_never_over_another(run, tmp_path):
    assert run("get", "qmvg-swin-s")[0] == run("get", "qmvg-swin-s")[0] == 0
    assert AutoConfig.from_pretrained("qmvg-swin-s").image_size == 448
    (tmp_path / "qmvg-swin-s/config.json").write_text("mine")
    status, _, err = run("get", "qmvg-swin-s")
    assert status == 1 and "already has another config.json" in err
    assert (tmp_path / "qmvg-swin-s/config.json").read_text() == "mine"
