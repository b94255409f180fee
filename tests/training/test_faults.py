"""Stops, kills, full disks and mistakes: a run goes on exactly, and nothing is lost."""

import multiprocessing
import os
import random
import resource
import shlex
import shutil
import signal
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from PIL import Image

from hf_grounding.models import load_model
from hf_grounding.models.builtin import BUILTIN
from hf_grounding.models.qmvg import QMVGModel
from hf_grounding.training import loop, main, parse_recipe
from hf_grounding.training.folder import RunFolder
from hf_grounding.training.optimisation import Weights
from hf_grounding.training.validation import Validator

from .runs import FIXTURES, FROZEN, assert_same_run, files, flags, log, run, state, weights

KILLS = int(os.environ.get("HF_GROUNDING_KILLS", "4"))


def on_training_pass(monkeypatch, number, action):
    """Let `action` have the output of the model's n-th forward pass in training."""
    passes, forward = [], QMVGModel.forward

    def counted(self, **batch):
        output = forward(self, **batch)
        passes.extend([1] * self.training)
        if self.training and len(passes) == number:
            action(output)
        return output

    monkeypatch.setattr(QMVGModel, "forward", counted)


@contextmanager
def no_room_beyond(size):
    """Writes past this many bytes of a file really fail, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    "fields",
    [{}, FROZEN, {"vision": "lora", "text": "lora", "accumulation": 2, "precision": "bf16"}, {"freeze_epochs": 1.5}],
    ids=["full", "cached", "lora", "frozen start"],
)
def test_resuming_in_mid_epoch_gives_the_unbroken_run(fields):
    run("unbroken", **fields)
    assert not run(stop_after=2, **fields).finished
    run(stop_after=7, resume=True, **fields)
    assert run(resume=True, **fields).finished
    assert_same_run("unbroken", "out")


def test_workers_make_the_same_batches():
    run("alone", steps=4)
    run(steps=4, workers=2)
    assert_same_run("alone", "out")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drops_the_step_in_hand_and_saves_those_before(number, monkeypatch):
    def signal_in_the_backward_pass(output):
        output.logits.register_hook(lambda _: signal.raise_signal(number))

    handler = signal.getsignal(number)
    run("unbroken")
    on_training_pass(monkeypatch, 3, signal_in_the_backward_pass)
    assert main(flags()) == 130
    assert state()["progress"]["step"] == 2
    assert signal.getsignal(number) is handler
    assert load_model("out").config.model_type == "qmvg"
    run(resume=True)
    assert_same_run("unbroken", "out")


@pytest.mark.parametrize(
    ("owner", "name"), [(Validator, "__call__"), (Weights, "update_average"), (loop, "save_state")]
)
@pytest.mark.parametrize("steps", [4, 6])
def test_a_signal_in_any_other_part_of_the_loop_loses_nothing(owner, name, steps, monkeypatch):
    run("unbroken", steps=steps)
    original = getattr(owner, name)
    with monkeypatch.context() as patch:
        patch.setattr(
            owner, name, lambda *args, **kwargs: signal.raise_signal(signal.SIGTERM) or original(*args, **kwargs)
        )
        main(flags(steps=steps))
    assert state()["progress"]["step"] == (1 if owner is Weights else 4)
    assert run(steps=steps, resume=True).finished
    assert_same_run("unbroken", "out")


def test_runs_killed_at_random_moments_finish_with_the_unbroken_weights():
    """`HF_GROUNDING_KILLS=20 pytest -s -k killed` is the long form. Every other kill waits for a save to begin."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["hf_grounding.training"])

    def start(folder):
        process = context.Process(target=main, args=(flags(folder, save_every=1, resume=True),))
        process.start()
        while process.is_alive() and not Path(folder, "training").exists():
            time.sleep(0.002)
        return process

    process, began = start("unbroken"), time.monotonic()
    process.join()
    duration, rng = time.monotonic() - began, random.Random(0)
    kills = in_a_save = 0
    for attempt in range(10 * KILLS):
        folder = f"killed-{attempt}"
        process = start(folder)
        time.sleep(rng.uniform(0, duration))
        while kills % 2 and process.is_alive() and not any(Path(folder, "training").glob(".*")):
            time.sleep(0.0005)
        process.kill()
        process.join()
        if process.exitcode == 0:  # too late
            continue
        assert process.exitcode == -signal.SIGKILL
        kills += 1
        in_a_save += any(Path(folder, "training").glob(".*"))
        start(folder).join()
        assert_same_run("unbroken", folder)
        assert not any(Path(folder).rglob(".*"))
        if kills >= KILLS and in_a_save:
            break
    print(f"{kills} kills, {in_a_save} of them in a save")
    assert kills >= KILLS and in_a_save


def test_a_full_disk_leaves_the_last_state_and_checkpoint_whole():
    run("unbroken")
    run(stop_after=5)
    before = files("out")
    with no_room_beyond(50_000), pytest.raises(OSError, match=r"Could not write .*state\.pt: .*too large"):
        run(resume=True)
    assert files("out") == before
    run(resume=True)
    assert_same_run("unbroken", "out")


def test_a_disk_that_fills_at_the_last_leaves_the_earlier_checkpoint_whole():
    run()
    before = files("out")
    size = Path("out/model.safetensors").stat().st_size
    with no_room_beyond(size - 100), pytest.raises(OSError, match="Could not write the checkpoint"):
        run(resume=True)
    assert files("out") == before


@pytest.mark.parametrize("fault", ["loss", "gradient"])
def test_a_non_finite_step_stops_the_run_with_the_last_good_state(fault, monkeypatch):
    def spoil(output):
        output.loss = output.loss * torch.nan if fault == "loss" else (output.loss * 0).sqrt()

    run("unbroken")
    with (
        monkeypatch.context() as patch,
        pytest.raises(FloatingPointError, match=f"{fault} .* step 6.* step 4 is intact"),
    ):
        on_training_pass(patch, 6, spoil)
        run()
    run(resume=True)
    assert_same_run("unbroken", "out")


def test_an_earlier_run_is_never_overwritten():
    run(steps=1)
    before = files("out")
    with pytest.raises(ValueError, match="holds an earlier run"):
        run(steps=1)
    assert files("out") == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["config.json", ".notes", "training/recipe.yaml"])
def test_a_folder_with_other_things_is_left_alone(name, resume):
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    with pytest.raises(ValueError, match="not empty"):
        run(resume=resume)
    assert files("out") == {Path("out", name): b"mine"}


def test_a_built_in_checkpoint_is_not_written_to():
    with pytest.raises(ValueError, match="built-in"):
        run(BUILTIN["qmvg-swin-s"] / "tuned")


def test_two_runs_cannot_share_a_folder():
    with RunFolder(parse_recipe(flags())).claimed(), pytest.raises(ValueError, match="Another run"):
        run()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"batch_size": 2}, r"batch_size \(was 4, now 2\)"),
        ({"scenes": 6}, "the training data"),
        ({"seed": 1}, "frozen weights"),
    ],
)
def test_a_resume_with_other_settings_is_refused(fields, message):
    run(stop_after=1, **FROZEN)
    before = files("out")
    with pytest.raises(ValueError, match=message):
        run(resume=True, **FROZEN, **fields)
    assert files("out") == before


@pytest.mark.parametrize("edit", ["photo", "polygons"])
def test_a_resume_with_other_pixels_is_refused(edit, write_rows):
    write_rows("a.jsonl", 1, lambda row: row | {"polygons": [[1, 1, 9, 1, 9, 9]]})
    run(train_data="a.jsonl", stop_after=1)
    if edit == "photo":
        Image.open("a-0.png").rotate(90).save("a-0.png")
    else:
        write_rows("a.jsonl", 1, lambda row: row | {"polygons": [[1, 1, 9, 1, 9, 30]]})
    with pytest.raises(ValueError, match="changed: the photos, masks or polygons"):
        run(train_data="a.jsonl", resume=True)


def test_the_printed_way_to_go_on_works_as_it_stands(write_rows, capsys):
    fields = {"train_data": write_rows("a.jsonl"), "model_args.num_stages": 2, "learning_rate": 3e-3}
    run("unbroken", **fields)
    run("my run", stop_after=5, **fields)
    assert main(shlex.split(capsys.readouterr().out.split("Go on with ")[1])) == 0
    assert_same_run("unbroken", "my run")


def test_a_cut_or_newer_state_is_named():
    run(stop_after=1)
    path = Path("out/training/state.pt")
    torch.save(state() | {"format_version": 99}, path)
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        run(resume=True)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=r"state\.pt is cut short"):
        run(resume=True)


def test_a_state_of_format_1_goes_on_loading():
    """The fixture is what `run(stop_after=5, metric="mean_iou")` left. Add one per format; never redo one."""
    Path("out/training").mkdir(parents=True)
    shutil.copy(FIXTURES / "state-1.pt", "out/training/state.pt")
    old = state()
    assert old["format_version"] == 1
    run(resume=True, stop_after=5, keep="last", metric="mean_iou")
    torch.testing.assert_close(weights(), old["average"], rtol=0, atol=0)
    assert run(resume=True).finished
    assert log()[:2] == old["progress"]["log"]
    assert {int(each["step"]) for each in state()["optimizer"]["state"].values()} == {12}
