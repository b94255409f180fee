import json
from pathlib import Path

import pytest
from PIL import Image, ImageColor

from hf_grounding import drawing

BOX = [0, 0, 10, 10]
PHRASE = {"image": "a.png", "text": "dog", "box": BOX}
SCORE = "evaluate --data rows.jsonl --predictions p.jsonl"


def test_any_systems_predictions_are_scored_without_the_photos(jsonl, cli, caplog):
    jsonl("rows.jsonl", [PHRASE | {"image": "elsewhere.jpg"}] * 4)
    corners = {"xmin": 0, "ymin": 0, "xmax": 10, "ymax": 6}
    jsonl("p.jsonl", [{"box": BOX}, {"box": corners, "text": "dog"}, {"box": [0, 0, 0.5, 0.5]}, {"error": "cut"}])
    result = json.loads(cli(SCORE, "--json", "--thresholds", 0.7).out)
    assert (result["count"], result["accuracy"], result["accuracy_at"], result["errors"]) == (4, 0.5, {"0.7": 0.25}, 1)
    assert result["mean_iou"] == pytest.approx(1.6025 / 4)
    assert "within one pixel" in caplog.text and "p.jsonl, row 3" in caplog.text
    assert cli(SCORE).out.splitlines()[1].split()[:5] == ["Accuracy", "(IoU", ">", "0.5)", "50.0"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "has 1 predictions but the data has 2 rows"),
        ([{"box": BOX}] * 2, "has 3 predictions"),
        ([{"bbox": BOX}], "p.jsonl, row 2: a prediction is an object with a box"),
        ([{"box": [1, 2, 3]}], "p.jsonl, row 2: a box is four numbers"),
        ([{"box": BOX, "score": float("nan")}], "not finite"),
        ([{"box": BOX, "text": "cat"}], "keep the order"),
        ([{"mask": "gone.png"}], "gone.png"),
    ],
)
def test_predictions_that_do_not_fit_give_no_score(lines, message, jsonl, cli):
    jsonl("rows.jsonl", [PHRASE] * 2), jsonl("p.jsonl", [{"box": BOX}, *lines])
    printed = cli(SCORE, status=1)
    assert message in printed.err and not printed.out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model m", "either --model or --predictions"),
        ("--thresholds 50", "fractions"),
        ("--sheet a.png", "overwrite the input"),
        ("--sheet mask.png", "overwrite the input"),
        ("--sheet misses.txt", "end its name with .png"),
        ("--columns text", "FIELD=COLUMN"),
        ("--box-format cxcywh", "rows.jsonl, row 1: the box [-5, -5, 5, 5] lies outside"),
    ],
)
def test_bad_options_are_explained(options, message, jsonl, cli):
    Image.new("L", (40, 30)).save("mask.png")
    jsonl("rows.jsonl", [PHRASE]), jsonl("p.jsonl", [{"mask": "mask.png"}])
    assert message in cli(f"{SCORE} {options}", status=1).err


def test_a_model_scores_as_its_predictions_do(oracle, jsonl, cli):
    square = {"image": "a.png", "polygons": [0, 0, 10, 0, 10, 10, 0, 10], "answers": ["?" * 5]}
    rows = [square | {"question": "?" * length} for length in (5, 10)]
    jsonl("rows.jsonl", [*rows, {"image": "a.png", "question": "??", "box": BOX}])
    cli("predict --data rows.jsonl --output out/p.jsonl")
    stored = cli("evaluate --data rows.jsonl --json --predictions out/p.jsonl --sheet stored.png").out
    assert cli("evaluate --data rows.jsonl --json --model oracle --sheet live.png").out == stored
    result = json.loads(stored)
    assert [result[name] for name in ("mask_iou", "box_iou", "vqa_accuracy")] == pytest.approx([0.625, 0.04, 0.5])
    assert Path("live.png").read_bytes() == Path("stored.png").read_bytes()


def test_a_photo_that_fails_late_counts_as_wrong_and_fails_the_command(oracle, jsonl, cli):
    Image.open("a.png").save("cut.bmp")
    Path("cut.bmp").write_bytes(Path("cut.bmp").read_bytes()[:-200])
    jsonl("rows.jsonl", [{"image": name, "question": "?" * 10, "box": BOX} for name in ("a.png", "cut.bmp")])
    printed = cli("evaluate --data rows.jsonl --json --model oracle", status=1)
    assert json.loads(printed.out)["accuracy"] == 0.5 and "row 2" in printed.err


def test_the_sheet_shows_the_worst_misses_first(jsonl, cli, monkeypatch):
    captions, draw = [], drawing.contact_sheet
    monkeypatch.setattr(drawing, "contact_sheet", lambda *args: captions.extend(args[1]) or draw(*args))
    jsonl("rows.jsonl", [PHRASE] * 5)
    far = [20, 15, 38, 28]
    boxes = [(BOX, 1), ([0, 0, 10, 4], 1), (far, 0.2), (far, 0.9), ([0, 0, 10, 1], 1)]
    jsonl("p.jsonl", [{"box": box, "score": score} for box, score in boxes])
    cli(SCORE, "--sheet", "misses.png", "--sheet-size", 3)
    assert captions == ["row 4, IoU 0.00: dog", "row 3, IoU 0.00: dog", "row 5, IoU 0.10: dog"]
    colors = {color for _, color in Image.open("misses.png").getcolors(1 << 24)}
    assert {ImageColor.getrgb(drawing.color(index)) for index in (0, 1)} <= colors
