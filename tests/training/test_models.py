"""The one loop serves every architecture, from its checkpoint."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

from hf_grounding import metrics
from hf_grounding.data import load_records
from hf_grounding.models import load_model
from hf_grounding.models.builtin import BUILTIN
from hf_grounding.pipelines import load_pipeline
from hf_grounding.training import Recipe, loop, main, train

from ..hub.conftest import hub  # noqa: F401
from .runs import as_flags, assert_same_run, log, state, weights

MODES = {"cached": {}, "lora": {"vision": "lora", "text": "lora"}, "full": {"vision": "full", "text": "full"}}


def as_question(row):
    """Questions of which some have only a region, and some only an answer."""
    labels = [{"box": row["box"]}, {"answers": ["red ball"]}, {"box": row["box"], "answers": ["left"]}]
    return {"image": row["image"], "question": f"where is {row['text']}?", **labels[row["box"][0] % 3]}


def tune(model, rows, output_dir="out", **fields):
    settings = {
        "steps": 4,
        "batch_size": 3,
        "learning_rate": 1e-2,
        "validate_every": 2,
        "precision": "fp32",
        "keep": "last",
    }
    return train(
        Recipe(rows, rows, model=model and str(model), output_dir=output_dir, cache_dir="cache", **settings | fields)
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["tiny_qmvg", "tiny_davi", "tiny_segmenter"])
def test_fine_tuning_resumes_exactly_and_scores_as_the_pipeline_does(name, mode, request, write_rows):
    start, field = request.getfixturevalue(name), "text" if name == "tiny_qmvg" else "question"
    rows = write_rows("rows.jsonl", 2, as_question if field == "question" else dict)
    tune(start, rows, "unbroken", **MODES[mode])
    tune(start, rows, stop_after=1, **MODES[mode])
    result = tune(start, rows, resume=True, **MODES[mode])
    assert_same_run("unbroken", "out")
    assert Path("cache").exists() == (mode == "cached")
    assert any(not torch.equal(tensor, weights(start)[key]) for key, tensor in weights().items())

    records = load_records(rows)
    for folder, validation in ((start, log()[0]["validation"]), ("out", result.summary["validation"])):
        predictions = load_pipeline(folder, dtype=torch.float32).stream((row["image"], row[field]) for row in records)
        assert validation[rows]["mean_iou"] == pytest.approx(metrics.score(records, predictions)["mean_iou"], abs=2e-3)


@pytest.mark.parametrize(("change", "model_type"), [(dict, "qmvg"), (as_question, "davi")])
def test_data_alone_tunes_the_built_in_model_for_its_task(
    change, model_type, tiny_qmvg, tiny_davi, write_rows, monkeypatch
):
    monkeypatch.setitem(BUILTIN, "qmvg-swin-s", tiny_qmvg)
    monkeypatch.setitem(BUILTIN, "davi-base", tiny_davi)
    tune(None, write_rows("rows.jsonl", 2, change), steps=1)
    assert load_model("out").config.model_type == model_type


def only_an_answer(row):
    return {"image": row["image"], "question": "what is on the left?", "answers": ["big spoon"] * 3}


def test_answers_are_learnt_by_default_from_the_cache(tiny_davi, write_rows):
    rows = write_rows("rows.jsonl", 1, only_an_answer)
    result = tune(tiny_davi, rows, steps=40, validate_every=40, text_learning_rate=3e-2, keep="best")
    assert result.summary["validation"][rows]["vqa_accuracy"] == 1
    assert Path("cache").exists()
    assert load_pipeline("out").predict("rows-0.png", ["what is on the left?"])[0]["answer"] == "big spoon"


@pytest.mark.parametrize(
    ("name", "text", "reason"), [("tiny_davi", "frozen", "frozen"), ("tiny_segmenter", None, "gives none")]
)
def test_labels_that_would_train_nothing_are_refused(name, text, reason, request, write_rows):
    with pytest.raises(ValueError, match=f"Nothing would be learnt.*{reason}"):
        tune(request.getfixturevalue(name), write_rows("rows.jsonl", 1, only_an_answer), text=text)


def test_the_starting_weights_are_kept_when_training_only_harms(tiny_qmvg, write_rows, monkeypatch, capsys):
    scores = iter([0.5, 0.4, 0.3])
    monkeypatch.setattr(loop, "overall", lambda *_: next(scores))
    rows = write_rows("rows.jsonl", 1)
    assert tune(tiny_qmvg, rows, keep="best").summary["steps"] == 0
    torch.testing.assert_close(weights(), weights(tiny_qmvg), rtol=0, atol=0)
    assert "did not improve" in capsys.readouterr().out
    assert main(["--resume", "--keep", "last", "--output_dir", "out"]) == 0
    assert not torch.equal(weights()["target"], weights(tiny_qmvg)["target"])


def test_a_cached_photo_and_its_box_are_both_upright(tiny_qmvg, write_rows):
    upright = write_rows("upright.jsonl", 1)
    exif = Image.Exif()
    exif[274] = 6
    Image.open("upright-0.png").rotate(90).save("turned.png", exif=exif)
    Path("turned.jsonl").write_text(Path(upright).read_text().replace("upright-0.png", "turned.png"))
    for name in ("upright", "turned"):
        tune(tiny_qmvg, f"{name}.jsonl", name, views=1)
    torch.testing.assert_close(state("upright")["weights"], state("turned")["weights"], rtol=0, atol=0)


def test_push_to_hub_publishes_the_checkpoint_and_nothing_of_the_state(hub, tiny_qmvg, write_rows, tmp_path):  # noqa: F811
    rows = tmp_path / write_rows("rows.jsonl", 1)
    fields = {"model": str(tiny_qmvg), "train_data": str(rows), "cache": False, "steps": 2, "output_dir": "birds"}
    assert main([*as_flags(**fields, stop_after=1), "--push_to_hub"]) == 0
    assert not hub.repos
    assert main([*as_flags(**fields), "--push_to_hub", "--resume"]) == 0
    repo = hub.repos["model", "tester/birds"]
    assert repo.private
    assert "model.safetensors" in repo.files and not any(name.startswith("training/") for name in repo.files)
    assert "rows.jsonl" in repo.text("README.md")
    assert str(tmp_path) not in repo.text("README.md") + json.dumps(repo.text("config.json"))


def test_push_to_hub_without_a_token_fails_before_training(hub, monkeypatch, capsys):  # noqa: F811
    monkeypatch.delenv("HF_TOKEN")
    assert main(["--push_to_hub", "--output_dir", "out"]) == 1
    assert "token" in capsys.readouterr().err
    assert not Path("out").exists()
