import json
import os
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from PIL import Image

from hf_grounding import load_pipeline
from hf_grounding.data import load_records
from hf_grounding.predictions.writing import fingerprint

PREDICT = "predict --data rows.jsonl --output out.jsonl"
QUESTIONS = [{"image": "a.png", "question": "?" * length} for length in range(1, 7)]


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_each_row_gets_its_line_and_bad_rows_spoil_no_others(tiny_qmvg, jsonl, cli):
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:100])
    rows = ["a.png;dog;wrong", "gone.png;dog;", "a.png;;", "cut.png;dog;", "a.png;" + "cat " * 600 + ";"]
    Path("rows.csv").write_text("\n".join(["Image;Text;Box", *rows]))
    printed = cli("predict --data rows.csv --output out.jsonl --dtype float32 --model", tiny_qmvg, status=1)
    first, *bad, last = jsonl("out.jsonl")
    expected = load_pipeline(tiny_qmvg, dtype="float32").predict("a.png", ["dog", "cat " * 600])
    for found, wanted in zip((first, last), expected, strict=True):
        assert found == {key: pytest.approx(value, abs=1e-3) for key, value in wanted.items()}
    assert [line["error"].partition(":")[0] for line in bad] == [f"rows.csv, row {n}" for n in (3, 4, 5)]
    assert "3 of 5 rows failed" in printed.err and "were cut: 1." in printed.err


def test_the_wrong_model_is_refused_before_anything_is_written(tiny_qmvg, jsonl, cli):
    jsonl("rows.jsonl", QUESTIONS)
    assert "the data's rows have a question" in cli(PREDICT, "--model", tiny_qmvg, status=1).err
    assert not Path("out.jsonl").exists()


def test_davi_writes_its_masks_alone_and_as_an_ensemble(tiny_davi, jsonl, cli):
    jsonl("rows.jsonl", [{"image": "a.png", "question": "what is it?", "box": [2, 2, 30, 25]}])
    other = load_pipeline(tiny_davi, dtype="float32")
    generator = torch.Generator().manual_seed(0)
    for weight in other.model.parameters():
        weight.data += 0.1 * torch.randn(weight.shape, generator=generator)
    other.save_pretrained("other")
    records, runs = load_records("rows.jsonl"), set()
    for models in ([tiny_davi], [tiny_davi, tiny_davi], [tiny_davi, "other"]):
        options = ["--dtype=float32", *(f"--model={model}" for model in models)]
        cli(PREDICT, *options)
        pipe = load_pipeline(models, dtype="float32")
        [line], [expected] = jsonl("out.jsonl"), pipe.predict("a.png", ["what is it?"])
        assert Image.open(line.pop("mask")).tobytes() == expected.pop("mask").tobytes()
        assert line == expected
        score = "evaluate --json --data rows.jsonl"
        assert cli(score, *options).out == cli(score, "--predictions=out.jsonl").out
        runs.add(fingerprint(pipe, records))
    assert len(runs) == 3  # every member tells one run from another


def test_masks_and_the_zip_stay_in_the_output_folder(oracle, jsonl, cli):
    Path("deep/data").mkdir(parents=True)
    shutil.copy("a.png", "b.JPG")
    jsonl("deep/data/rows.jsonl", [QUESTIONS[2] | {"image": "../../a.png"}, QUESTIONS[4] | {"image": "..\\..\\b.JPG"}])
    before = files()
    cli("predict --data deep/data/rows.jsonl --output out/p.jsonl --zip out/masks.zip")
    masks = [f"p.jsonl.masks/0000000{row}.png" for row in (1, 2)]
    assert [line["mask"] for line in jsonl("out/p.jsonl")] == masks
    assert {name for name, _ in files().items() - before.items()} == {
        f"out/{n}" for n in ["p.jsonl", "masks.zip", *masks]
    }
    with zipfile.ZipFile("out/masks.zip") as archive:
        assert archive.namelist() == ["a.png", "b.png"]
        mask = Image.open(archive.open("b.png"))
        assert (mask.mode, mask.size, mask.getbbox(), mask.getextrema()) == ("L", (40, 30), (0, 0, 5, 5), (0, 255))


def test_a_zip_cannot_hold_two_masks_for_one_photo(oracle, jsonl, cli):
    jsonl("rows.jsonl", QUESTIONS)
    assert "one mask for a photo" in cli(PREDICT, "--zip", "masks.zip", status=1).err
    assert oracle.seen == []


@pytest.fixture
def interrupted(oracle, jsonl, cli):
    jsonl("rows.jsonl", [{"image": "gone.png", "question": "?"}, *QUESTIONS])
    oracle.stop_at = 4
    assert "Stopped after row 4." in cli(PREDICT, status=130).err
    oracle.stop_at, oracle.seen = None, []


@pytest.mark.parametrize(("damage", "redone"), [(None, 3), ("half a line", 4), ("no line end", 4), ("lost mask", 5)])
def test_an_interrupted_run_goes_on_to_the_unbroken_result(damage, redone, interrupted, oracle, jsonl, cli):
    assert len(jsonl("out.jsonl")) == 4
    if damage == "lost mask":
        Path("out.jsonl.masks/00000003.png").unlink()
    elif damage:
        os.truncate("out.jsonl", os.path.getsize("out.jsonl") - (20 if damage == "half a line" else 1))
    assert "1 of 7 rows failed" in cli(PREDICT, status=1).err
    assert len(oracle.seen) == redone
    resumed = files()
    cli(PREDICT, status=1)
    assert len(oracle.seen) == redone + 7
    assert files() == resumed
    assert not Path("out.jsonl.unfinished").exists()


@pytest.mark.parametrize("change", ["weights", "rows", "photo"])
def test_an_unfinished_output_never_takes_another_runs_rows(change, interrupted, oracle, jsonl, cli):
    if change == "weights":
        oracle.weights += 1
    elif change == "rows":
        jsonl("rows.jsonl", jsonl("rows.jsonl")[::-1])
    else:
        Image.new("RGB", (9, 9)).save("a.png")
    before = files()
    assert "unfinished output of another" in cli(PREDICT, status=1).err
    assert files() == before
    cli(PREDICT, "--restart", status=1)
    assert len(oracle.seen) == len(jsonl("out.jsonl")) == 7


def test_two_runs_cannot_write_one_file(oracle, jsonl, cli):
    jsonl("rows.jsonl", QUESTIONS)
    with FileLock("out.jsonl.lock"):
        assert "another process is writing" in cli(PREDICT, status=1).err


@pytest.mark.parametrize(
    "outputs",
    [
        "--output rows.jsonl",
        "--output link.jsonl",
        "--output a.png",
        "--output label.png",
        "--output model/config.json",
        "--output old.jsonl",
        "--output out.jsonl --zip rows.jsonl",
        "--output out.jsonl --zip out.jsonl",
    ],
)
def test_no_input_is_overwritten(outputs, oracle, jsonl, cli):
    for name in ("label.png", "model/config.json", "old.jsonl.masks/00000001.png"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("a.png", name)
    jsonl(
        "rows.jsonl",
        [
            QUESTIONS[0] | {"mask": "label.png"},
            QUESTIONS[0] | {"image": "b.png", "mask": "old.jsonl.masks/00000001.png"},
        ],
    )
    os.symlink("rows.jsonl", "link.jsonl")
    before = files()
    error = cli(f"predict --model model --data rows.jsonl {outputs}", status=1).err
    assert "the input" in error or "different files" in error
    assert files() == before


WORKER = """
import json, sys
from accelerate import PartialState
from hf_grounding.cli import main
from hf_grounding.pipelines import GroundingPipeline

seen, stream = [], GroundingPipeline.stream
GroundingPipeline.stream = lambda self, pairs, **k: stream(self, (seen.append(p[1]) or p for p in pairs), **k)
assert main(["predict", "--output", "two.jsonl", *sys.argv[1:]]) == 0
assert main(["evaluate", "--json", *sys.argv[1:]]) == 0
with open(f"seen{PartialState().process_index}.json", "w") as file:
    json.dump({"processes": PartialState().num_processes, "texts": seen}, file)
"""


def test_two_processes_count_each_row_exactly_once(tiny_qmvg, jsonl, cli, clean_exit):
    texts = [f"dog {row}" for row in range(131)]  # the last round has three rows for one process, none for the other
    jsonl("rows.jsonl", [{"image": "a.png", "text": t, "box": [n % 9, 2, 30, 25]} for n, t in enumerate(texts)])
    Path("worker.py").write_text(WORKER)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port} worker.py"
    options = ["--model", str(tiny_qmvg), "--data", "rows.jsonl", "--dtype", "float32", "--device", "cpu"]
    done = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), *options],
        env=clean_exit,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    workers = [jsonl(f"seen{index}.json")[0] for index in (0, 1)]
    assert all(worker["processes"] == 2 and worker["texts"] for worker in workers)
    assert sorted(workers[0]["texts"] + workers[1]["texts"]) == sorted(texts * 2)
    cli("predict --output one.jsonl", *options)
    assert [row["box"] for row in jsonl("two.jsonl")] == [pytest.approx(r["box"], abs=1e-4) for r in jsonl("one.jsonl")]
    [shared] = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    alone = json.loads(cli("evaluate --json --data rows.jsonl --predictions one.jsonl").out)
    assert (shared["count"], shared["mean_iou"]) == (131, pytest.approx(alone["mean_iou"]))
