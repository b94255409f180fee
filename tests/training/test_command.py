import runpy
import sys
from pathlib import Path

import pytest

from hf_grounding.data import Source
from hf_grounding.models import FAMILIES
from hf_grounding.training import main, parse_recipe
from hf_grounding.training.optimisation import Schedule

from .runs import ROOT, flags, run

RECIPES = ROOT / "examples" / "recipes"


def recipe(name, *more):
    return parse_recipe(["--config", str(RECIPES / name), *more])


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_recipe_parses_and_names_real_fields(path):
    parsed = recipe(path.name, "--scenes", "1")
    if parsed.architecture:
        assert parsed.model_args.keys() <= FAMILIES[parsed.architecture].config.__dataclass_fields__.keys()


def test_an_ablation_keeps_the_papers_settings():
    parsed = recipe("qmvg-ablation-baseline.yaml")
    assert parsed.model_args == {"image_size": 640, "max_text_length": 40, "guidance": False, "num_stages": 1}
    assert parsed.train_data == Source("data/refcocog", subset="google", split="train")
    assert [parsed.rate(part) for part in ("new", "vision", "text")] == [1e-4, 1e-5, 1e-5]
    schedule = Schedule(parsed, rows=160)
    assert (schedule.steps, schedule.steps_in(parsed.freeze_epochs)) == (900, 100)
    assert [schedule.factor(step) for step in (0, 599, 600, 899)] == [1, 1, 0.1, 0.1]


def test_the_usual_schedule_rises_stays_and_falls():
    schedule = Schedule(parse_recipe(flags(steps=100, warmup=0.04, decay=0.5)), rows=1)
    assert [schedule.factor(step) for step in (0, 3, 50, 75, 99)] == [0.25, 1, 1, 0.5, 0.02]


def test_flags_win_wherever_they_stand_and_change_only_their_own_field():
    Path("r.yaml").write_text("train_data: a.csv\nseed: 1\nmodel_args: {rank: 2, vision_args: {depths: [1, 1]}}")
    parsed = parse_recipe(
        ["--seed", "5", "--half", "--config", "r.yaml", "--model_args.vision_args.drop_path_rate", "1e-2", "--cache"]
    )
    assert (parsed.seed, parsed.half, parsed.cache) == (5, True, True)
    assert parsed.model_args == {"rank": 2, "vision_args": {"depths": [1, 1], "drop_path_rate": 0.01}}


def test_a_length_in_epochs_replaces_an_earlier_one_in_steps():
    Path("r.yaml").write_text("epochs: 2")
    assert Schedule(parse_recipe(flags(epochs=3)), rows=8).steps == 6
    assert Schedule(parse_recipe([*flags(), "--config", "r.yaml"]), rows=8).steps == 4


def test_a_repeated_data_flag_adds_a_source_but_replaces_the_recipes():
    more = ["--train_data", "a", "--train-data={path: b, split: x}", "--validation_data", "c", "--validation_data", "d"]
    parsed = recipe("qmvg-refcoco.yaml", *more)
    assert (parsed.train_data, parsed.validation_data) == (["a", Source("b", split="x")], ["c", "d"])


def test_the_data_options_that_errors_name_are_accepted():
    options = (
        "--box-format xywh --box_units percent --columns text=caption --images photos --split train --batch-size 2"
    )
    parsed = parse_recipe(f"--train_data a.csv {options} --validation_data b.csv --validation_split val".split())
    shared = {"box_format": "xywh", "box_units": "percent", "columns": {"text": "caption"}, "images": "photos"}
    assert parsed.train_data == [Source("a.csv", split="train", **shared)]
    assert parsed.validation_data == [Source("b.csv", split="val", **shared)]
    assert parsed.batch_size == 2


def test_without_the_train_extra_the_script_says_what_to_install(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("hf_grounding.training")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "jsonargparse", None)
    with pytest.raises(SystemExit, match=r"needs jsonargparse.*pip install"):
        runpy.run_path(str(ROOT / "examples/train.py"))


def test_only_a_run_without_data_or_model_takes_the_scene_settings():
    assert parse_recipe(["--steps", "3"]).scenes > 0
    own = parse_recipe(["--train_data", "rows.csv"])
    assert (own.scenes, own.architecture, own.model_args, own.vision) == (0, None, {}, "frozen")


def test_the_run_without_arguments_prints_both_scores_and_takes_a_new_folder(capsys):
    for _ in range(2):
        assert main(["--scenes", "3", "--steps", "1"]) == 0
    assert "unseen scenes, shuffled text: mean_iou" in capsys.readouterr().out
    assert sorted(path.parent.name for path in Path("outputs").glob("*/model.safetensors")) == ["run-1", "run-2"]


def test_the_recorded_recipe_repeats_the_run(write_rows):
    fields = {"train_data": [{"path": write_rows("a.jsonl"), "weight": 2.0}], "steps": 1}
    run(**fields)
    assert parse_recipe(["--config", "out/training/recipe.yaml"]) == parse_recipe(flags(**fields))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"batch_size": 0}, "batch_size must be at least 1, got 0"),
        ({"accumulation": 5}, "processes x accumulation (5)"),
        ({"holdout": 10}, "holdout must be between 0 and 1"),
        ({"architecture": "yolo"}, "got 'yolo'"),
        ({"model": "qmvg-swin-s"}, "not both"),
        ({"model_args.stages": 2}, "no field stages"),
        ({"model_args.num_stages": 2.5}, "num_stages"),
        ({"metric": "acuracy", "stop_after": 0}, "--metric can be accuracy, mean_iou"),
        ({"text": "lora", "lora_modules": "nothing"}, "matches no linear layer"),
        ({"cache": True}, "use `--vision frozen`"),
        ({"train_data": ""}, "nothing to train on"),
        ({"compact": True}, "needs pretrained base models"),
        ({"trackers": ["aim"]}, "not installed: aim"),
        ({"train_data": "missing.jsonl"}, "missing.jsonl"),
    ],
)
def test_a_mistake_is_named_before_anything_is_saved(fields, message, capsys):
    assert main(flags(**fields)) == 1
    assert message in capsys.readouterr().err
    assert not Path("out/training/state.pt").exists()


@pytest.mark.parametrize(
    ("text", "message"), [("a: [", "not valid YAML"), ("- 1", "must map"), ("extends: r.yaml", "itself")]
)
def test_a_broken_recipe_is_named(text, message):
    Path("r.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"r.yaml.*{message}"):
        parse_recipe(["--config", "r.yaml"])
