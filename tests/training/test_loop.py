import json
from pathlib import Path

import pytest
import torch
from accelerate.tracking import GeneralTracker
from PIL import Image

from hf_grounding import metrics
from hf_grounding.data import load_records, photo_key
from hf_grounding.models import load_model
from hf_grounding.pipelines import load_pipeline
from hf_grounding.training import loop, main, parse_recipe, train
from hf_grounding.training.corpus import Corpus

from .runs import FROZEN, NO_DROPOUT, flags, log, run, state, weights

STILL = {"learning_rate": 0, "vision_learning_rate": 0, "text_learning_rate": 0}


def changed(**fields):
    """The names of the tensors that a run moves from their initial values."""
    run("initial", steps=1, ema=0, **STILL)
    run(keep="last", ema=0, **fields)
    initial, trained = weights("initial"), weights()
    assert initial.keys() == trained.keys()
    return {name for name in initial if not torch.equal(initial[name], trained[name])}


def test_a_run_learns_and_its_summary_is_true_of_the_saved_checkpoint(write_rows):
    rows = write_rows("rows.jsonl", 1)
    plain = {"augmentation": {"flip": 0, "jitter": 0, "crop": 0, "min_scale": 1}, "model_args.hidden_size": 32}
    plain |= dict.fromkeys(STILL, 2e-3) | {"model_args.text_config.initializer_range": 0.3, "batch_size": 8}
    result = run(train_data=rows, validation_data=rows, steps=150, validate_every=75, **NO_DROPOUT, **plain)
    records = load_records(rows)
    pipe = load_pipeline("out", dtype=torch.float32)
    scores = metrics.score(records, pipe.stream((row["image"], row["text"]) for row in records))
    summary = json.loads(Path("out/training_summary.json").read_text())
    assert summary == json.loads(json.dumps(result.summary))
    assert (summary["data"], summary["rows"]) == (["rows.jsonl"], len(records))
    assert summary["validation"]["rows.jsonl"]["mean_iou"] == pytest.approx(scores["mean_iou"], abs=1e-3)
    assert scores["mean_iou"] > 0.6  # shapes do not overlap, so ignoring the words gives a third at most
    assert Path("out/training/curves.png").read_bytes().startswith(b"\x89PNG")


def test_full_training_moves_every_tensor():
    assert changed() == set(weights())


def test_frozen_backbones_stay_as_they_were():
    moved = changed(vision="frozen", text="frozen", cache=False)
    assert moved == {name for name in weights() if not name.startswith(("swin.", "text_encoder."))}


def test_lora_changes_only_the_chosen_layers_by_the_chosen_ranks():
    moved = changed(vision="lora", text="lora", lora_rank=1, vision_lora_rank=2, lora_modules=r"layers\.1.*qkv|query")
    updates = {
        name: weights()[name] - weights("initial")[name] for name in moved if name.startswith(("swin", "text_e"))
    }
    assert {name: int(torch.linalg.matrix_rank(update, atol=1e-7)) for name, update in updates.items()} == {
        "swin.layers.1.blocks.0.attn.qkv.weight": 2,
        "text_encoder.encoder.layer.0.attention.self.query.weight": 1,
    }
    assert not any("lora" in name for name in load_model("out").state_dict())


@pytest.mark.parametrize(("steps", "moves"), [(5, False), (6, True)])
def test_backbones_start_after_the_frozen_epochs(steps, moves):
    rows = len(Corpus.load(parse_recipe(flags())).records)
    moved = changed(steps=steps, freeze_epochs=4.5 * 4 / rows)
    assert ("swin.patch_embed.proj.weight" in moved) == moves
    assert "box_head.0.weight" in moved


@pytest.mark.parametrize("fields", [{"accumulation": 3}, {"activation_checkpointing": True}], ids=str)
def test_saving_memory_leaves_the_gradient_as_it_is(fields):
    for name, more in (("plain", {}), ("out", fields)):
        run(name, steps=1, max_grad_norm=0, **NO_DROPOUT, **more)
    first_moments = [
        [each["exp_avg"] for each in state(name)["optimizer"]["state"].values()] for name in ("plain", "out")
    ]
    torch.testing.assert_close(*first_moments, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("side", [0.6, 64], ids=["tiny", "huge"])
def test_losses_stay_finite_in_half_precision(side, write_rows):
    rows = write_rows("rows.jsonl", 1, lambda row: row | {"box": [64 - side, 64 - side, 64, 64]})
    assert run(train_data=rows, precision="bf16", steps=3).finished
    assert 0 < log()[-1]["loss"] < 50


def test_the_average_follows_its_formula_and_is_what_is_saved():
    run(ema=0.15, stop_after=2, keep="last")
    before = state()["average"]
    run(ema=0.15, stop_after=3, keep="last", resume=True)
    expected = {name: 0.15 * before[name] + 0.85 * state()["weights"][name] for name in before}
    torch.testing.assert_close(weights(), expected)


def test_the_best_weights_are_kept_and_patience_ends_the_run(monkeypatch):
    run("second", validate_every=1, stop_after=2, keep="last")
    scores = iter([0.1, 0.5, 0.4, 0.3, 0.9])
    monkeypatch.setattr(loop, "overall", lambda *_: next(scores))
    result = run(validate_every=1, patience=2)
    assert (result.finished, result.summary["steps"], state()["progress"]["step"]) == (True, 2, 4)
    torch.testing.assert_close(weights(), weights("second"), rtol=0, atol=0)


def test_trackers_get_the_loss_and_the_scores():
    class Notebook(GeneralTracker):
        name, requires_logging_directory, tracker = "notebook", False, []

        def log(self, values, step):
            self.tracker.append((step, values))

    recipe = parse_recipe(flags(steps=4))
    recipe.trackers = [Notebook()]
    result = train(recipe)
    assert [step for step, values in Notebook.tracker if "loss" in values] == [3, 4]
    assert (
        Notebook.tracker[-1][1]["unseen scenes/mean_iou"] == result.summary["validation"]["unseen scenes"]["mean_iou"]
    )


def test_held_out_photos_are_in_no_source(write_rows):
    first = write_rows("a.jsonl", 40)
    Path("b.jsonl").write_text("".join(Path(first).read_text().splitlines(True)[::-2]))
    recipe = parse_recipe(flags(train_data=[first, "b.jsonl"], holdout=0.25))
    corpus = Corpus.load(recipe)
    rows = len(corpus.records)
    assert corpus.prepare(recipe, "text") == []
    held = corpus.validation[0].records
    kept, out = ({photo_key(image) for image in records["image"]} for records in (corpus.records, held))
    assert (len(kept), len(out), len(kept & out), len(corpus.records) + len(held)) == (30, 10, 0, rows)


def test_a_leak_into_the_validation_data_is_reported(write_rows, capsys):
    rows = write_rows("a.jsonl", 3)
    run(train_data=rows, validation_data=rows, steps=1)
    assert "3 photos of a.jsonl are in the training data" in capsys.readouterr().out


def test_weights_are_for_all_sources_or_none(write_rows):
    with pytest.raises(ValueError, match="every training source a weight"):
        run(train_data=[{"path": write_rows("a.jsonl"), "weight": 2}, write_rows("b.jsonl")])


def test_bad_rows_are_listed_before_the_first_step(write_rows, capsys):
    rows = write_rows("a.jsonl", 2)
    with open(rows, "a") as file:
        file.write(json.dumps({"image": "gone.png", "text": "it", "box": [1, 1, 5, 5]}) + "\n")
    assert main(flags(train_data=rows)) == 1
    error = capsys.readouterr().err
    assert "1 of" in error and "gone.png" in error
    assert not Path("out").exists()


@pytest.mark.parametrize("fields", [{}, FROZEN], ids=["photos", "cached"])
def test_rows_that_only_a_full_read_finds_bad_are_listed_too(fields, write_rows):
    rows = write_rows("a.jsonl", 2)
    Image.effect_noise((64, 64), 90).save("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:-900])
    with open(rows, "a") as file:
        for image, text in (("cut.jpg", "it"), ("whole.jpg", "\u0301")):
            file.write(json.dumps({"image": image, "text": text, "box": [1, 1, 5, 5]}) + "\n")
    with pytest.raises(ValueError, match=r"2 of \d+ rows.*\n.*a\.jsonl.*cut\.jpg.*\n.*a\.jsonl.*blank"):
        run(train_data=rows, stop_after=0, **fields)
