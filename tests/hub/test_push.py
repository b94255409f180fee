import json
import subprocess
import sys
import types

import pytest
from huggingface_hub.utils import _http

from hf_grounding.cli import main
from hf_grounding.hub import push
from hf_grounding.models import load_model
from hf_grounding.pipelines import load_pipeline

MODEL = ("model", "tester/birds")

FRESH_PROCESS = """
import json, sys
import hf_grounding
from transformers import AutoModel, AutoProcessor, pipeline
from hf_grounding.pipelines import load_pipeline

photo, card_example = sys.argv[1:]
exec(card_example.replace('"photo.jpg"', "photo"))
AutoModel.from_pretrained("tester/birds").push_to_hub("stock")
AutoProcessor.from_pretrained("tester/birds").push_to_hub("stock")
results = {name: load_pipeline(f"tester/{name}").predict(photo, ["a bird"])[0] for name in ("birds", "stock", "asker")}
results["asker"]["mask"] = results["asker"]["mask"].histogram()
print(json.dumps(results))
"""


def test_a_pushed_model_gives_equal_outputs_in_a_fresh_process(hub, run, tiny_davi, photo, tmp_path):
    push(run, "birds")
    push(tiny_davi, "asker")
    example = hub.repos[MODEL].text("README.md").split("```python")[1].split("```")[0]
    command = [sys.executable, "-c", FRESH_PROCESS, str(photo), example]
    done = subprocess.run(command, env=hub.env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout.splitlines()[-1])

    (found,) = load_pipeline(run).predict(photo, ["a bird"])
    (answered,) = load_pipeline(tiny_davi).predict(photo, ["a bird"])
    assert results == {"birds": found, "stock": found, "asker": answered | {"mask": answered["mask"].histogram()}}


def test_one_private_commit_holds_only_what_loading_needs(hub, run, edit, capsys):
    edit(run / "config.json", _name_or_path=str(run), base_models={"text": {"name": str(run.parent), "revision": None}})
    edit(run / "tokenizer_config.json", name_or_path=str(run))
    edit(run / "training_summary.json", data=[str(run / "birds_train.jsonl"), r"C:\secret-project\more.csv"])
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}

    assert main(["push", str(run), "birds"]) == 0

    repo = hub.repos[MODEL]
    assert (repo.private, repo.commits, len(hub.repos)) == (True, 1, 1)
    assert {"README.md", "config.json", "model.safetensors", "processor_config.json", "tokenizer.json"} <= set(
        repo.files
    )
    assert [name for name, data in repo.files.items() if b"secret-project" in data] == []
    assert f"{hub.url}/tester/birds" in capsys.readouterr().out
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before


def test_nothing_goes_into_a_public_repository_unless_asked(hub, run, tiny_davi):
    assert push(run, "birds", private=False).notes == ()
    with pytest.raises(ValueError, match="is public, so nothing was uploaded"):
        push(tiny_davi, "birds")
    push(run, "birds", private=False)  # the same again changes nothing
    assert (hub.repos[MODEL].private, hub.repos[MODEL].commits) == (False, 1)


def test_a_private_repository_stays_private(hub, run):
    push(run, "birds")
    assert "was private and stays so" in str(push(run, "birds", private=False))
    assert hub.repos[MODEL].private


def test_new_weights_replace_the_old_ones_but_not_other_files(hub, run):
    push(run, "birds")
    hub.repos[MODEL].files["paper.pdf"] = b"mine"
    load_model(run).save_pretrained(run / "shards", max_shard_size="100KB")
    (run / "model.safetensors").unlink()
    shards = [file.rename(run / file.name).name for file in (run / "shards").glob("model*.safetensors*")]
    push(run, "birds")
    assert len(shards) > 2
    assert {name for name in hub.repos[MODEL].files if "safetensors" in name} == set(shards)
    assert "paper.pdf" in hub.repos[MODEL].files


def test_a_dry_run_writes_what_a_push_uploads(hub, run, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("HF_TOKEN")
        assert main(["push", str(run), "tester/birds", "--space", "--dry-run", str(tmp_path / "out")]) == 0
    assert hub.requests == []
    push(run, "tester/birds", space=True)
    for kind in ("model", "space"):
        folder = tmp_path / "out" / kind
        written = {
            path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
        }
        assert written == hub.repos[kind, "tester/birds"].files


def test_a_dry_run_overwrites_nothing(run):
    with pytest.raises(ValueError, match="not empty"):
        push(run, "tester/birds", dry_run=run)


def cut_weights(run):
    (run / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-100])


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (cut_weights, {}, "model.safetensors are missing or damaged"),
        (lambda run: (run / "model.safetensors").unlink(), {}, "missing or damaged"),
        (lambda run: (run / "config.json").unlink(), {}, "no config.json"),
        (lambda run: (run / "training_summary.json").write_text("{"), {}, "training_summary.json is not valid JSON"),
        (lambda run: None, {"repo_id": "a/b/c"}, "a/b/c"),
        (lambda run: None, {"hardware": "zero-a10g"}, "add --space"),
        (lambda run: None, {"hardware": "fast", "space": True}, "Unknown hardware 'fast'"),
    ],
)
def test_bad_input_is_refused_before_any_request(hub, run, spoil, options, message):
    spoil(run)
    with pytest.raises(ValueError, match=message):
        push(run, **{"repo_id": "birds"} | options)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("token", "repo", "advice"),
    [("", "birds", "hf auth login"), ("hf_wrong", "birds", "not accepted"), (None, "others/birds", "write access")],
)
def test_token_trouble_is_one_line_of_advice(hub, run, monkeypatch, capsys, token, repo, advice):
    if token is not None:
        monkeypatch.setenv("HF_TOKEN", token)
    assert main(["push", str(run), repo]) == 1
    assert advice in capsys.readouterr().err.splitlines()[-1]
    assert hub.repos == {}


def test_a_space_that_needs_a_plan_points_to_zerogpu(hub, run):
    def free_plan(method, path, body):
        return 402 if path.endswith("/create") and b"gradio" in body and b"zero-a10g" not in body else None

    hub.fault = free_plan
    with pytest.raises(OSError, match=r"402.*--hardware zero-a10g.*model itself is published"):
        push(run, "birds", space=True)
    assert push(run, "birds", space=True, hardware="zero-a10g").space == f"{hub.url}/spaces/tester/birds"


@pytest.mark.parametrize("step", ["/create", "/large/", "/commit/"])
def test_a_dropped_connection_publishes_nothing_and_a_second_try_works(hub, run, monkeypatch, step):
    monkeypatch.setattr(_http, "time", types.SimpleNamespace(**vars(_http.time) | {"sleep": lambda seconds: None}))
    hub.fault = lambda method, path, body: "drop" if step in path else None
    with pytest.raises(OSError, match="Run the same command again"):
        push(run, "birds")
    assert not any(repo.files for repo in hub.repos.values())
    hub.fault = lambda method, path, body: None
    push(run, "birds")
    assert hub.repos[MODEL].files["model.safetensors"] == (run / "model.safetensors").read_bytes()
