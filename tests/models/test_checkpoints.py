import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel, BlipForQuestionAnswering

from hf_grounding import DaVIModel, QMVGModel, load_model, load_pipeline, load_processor
from hf_grounding.models import FAMILIES
from hf_grounding.models.builtin import BUILTIN
from hf_grounding.models.configuration import FORMAT_VERSION

FIXTURES = Path(__file__).with_name("fixtures")
UPDATED = "blip.vision_model.encoder.layers.0.mlp.fc1.weight"
REPLACED = "blip.text_encoder.embeddings.LayerNorm.bias"


@pytest.fixture
def tuned(tiny, tmp_path):
    """A DaVI on a base of its own, with a low-rank update of one base tensor and a full one of another."""
    torch.manual_seed(0)
    BlipForQuestionAnswering(tiny("davi")[0].config.blip_config).save_pretrained(tmp_path / "base")
    model = DaVIModel.from_backbones(str(tmp_path / "base"), image_size=64, hidden_size=16)
    for _ in range(2):
        up, down = torch.randn(32, 2) / 10, torch.randn(2, 16) / 10
        model.get_parameter(UPDATED).data += up @ down
        model.record_low_rank(UPDATED, up, down)
    model.get_parameter(REPLACED).data += 1
    return model


@pytest.fixture(params=["full", "compact"])
def saved(request, tuned, tmp_path):
    tuned.save_pretrained(tmp_path / "saved", compact=request.param == "compact")
    return tmp_path / "saved"


def edit_config(folder, **fields):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | fields))


def base_names(folder):
    return {name for name in load_file(folder / "model.safetensors") if name.startswith("blip.")}


def test_a_compact_checkpoint_holds_only_the_changes_and_loads_whole(tuned, tmp_path):
    tuned.save_pretrained(tmp_path / "compact", compact=True)
    assert base_names(tmp_path / "compact") == {f"{UPDATED}.up", f"{UPDATED}.down", REPLACED}
    loaded = AutoModel.from_pretrained(tmp_path / "compact")
    torch.testing.assert_close(loaded.state_dict(), tuned.state_dict(), rtol=0, atol=1e-6)
    assert loaded.name_or_path == str(tmp_path / "compact")

    loaded.save_pretrained(tmp_path / "again", compact=True)
    assert base_names(tmp_path / "again") == base_names(tmp_path / "compact")
    loaded.save_pretrained(tmp_path / "compact")  # full by default, so the base is no longer needed
    shutil.rmtree(tmp_path / "base")
    torch.testing.assert_close(load_model(tmp_path / "compact").state_dict(), tuned.state_dict(), rtol=0, atol=1e-6)


def test_training_beyond_the_low_rank_update_is_not_lost(tuned, tmp_path):
    tuned.get_parameter(UPDATED).data[0, 0] += 1e-5
    tuned.save_pretrained(tmp_path / "compact", compact=True)
    assert torch.equal(load_model(tmp_path / "compact").get_parameter(UPDATED), tuned.get_parameter(UPDATED))


@pytest.mark.parametrize("name", ["segmentor.logits.weight", REPLACED, UPDATED])
@pytest.mark.parametrize("fault", ["missing", "renamed", "reshaped"])
def test_a_faulty_tensor_is_an_error(saved, name, fault):
    tensors = load_file(saved / "model.safetensors", backend="pread")
    for key in [key for key in tensors if key.startswith(name)]:
        tensor = tensors.pop(key)
        tensors |= {"missing": {}, "renamed": {f"old.{key}": tensor}, "reshaped": {key: torch.cat([tensor] * 2)}}[fault]
    save_file(tensors, saved / "model.safetensors")
    with pytest.raises(ValueError, match="not fit"):
        AutoModel.from_pretrained(saved)


def test_the_weights_are_as_readable_as_the_config(saved):
    assert (saved / "model.safetensors").stat().st_mode == (saved / "config.json").stat().st_mode


def test_cut_weights_are_named(saved):
    os.truncate(saved / "model.safetensors", 9000)
    with pytest.raises(ValueError, match=r"saved.*cut or damaged"):
        load_model(saved)


def test_a_newer_format_is_refused(saved):
    edit_config(saved, format_version=FORMAT_VERSION + 1, hidden_size="a type that we do not know")
    with pytest.raises(ValueError, match="Upgrade hf_grounding"):
        load_model(saved)


def test_the_wrong_model_is_named(tuned, tiny_davi, tmp_path):
    with pytest.raises(ValueError, match="'davi' model, not a 'qmvg'"):
        QMVGModel.from_pretrained(tiny_davi)
    with pytest.raises(ValueError, match="for answer-grounding, but this needs one for visual-grounding"):
        load_pipeline(tiny_davi, "visual-grounding")
    with pytest.raises(ValueError, match="'blip' model, not one of ours"):
        load_model(tmp_path / "base")
    with pytest.raises(ValueError, match="not a checkpoint"):
        load_model(tmp_path)


@pytest.mark.parametrize("file", ["tokenizer.json", "processor_config.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 30)])
def test_a_missing_or_cut_processor_file_is_named(tiny_qmvg, tmp_path, file, damage):
    damage(shutil.copytree(tiny_qmvg, tmp_path / "copy") / file)
    with pytest.raises((ValueError, OSError), match=file.removesuffix(".json")):
        load_processor(tmp_path / "copy")


def test_a_misspelt_field_is_refused(tuned, tmp_path):
    with pytest.raises(ValueError, match="hiden_size"):
        DaVIModel.from_backbones(str(tmp_path / "base"), hiden_size=16)


def test_nothing_writes_into_a_built_in_checkpoint(tiny, tmp_path):
    (tmp_path / "link").symlink_to(BUILTIN["qmvg-swin-s"])
    model, processor = tiny("qmvg")
    for part in (model, model.config, processor):
        with pytest.raises(ValueError, match="built-in"):
            part.save_pretrained(tmp_path / "link")


def test_with_no_network_and_no_cache_the_error_says_what_is_needed(photo, tmp_path):
    with socket.socket() as closed:  # ours, and not listening
        closed.bind(("127.0.0.1", 0))
        env = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        command = [sys.executable, "-m", "hf_grounding.cli", "ground", photo, "the cup"]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "google-bert/bert-base-uncased" in done.stderr and "Run once with access" in done.stderr


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", [*FAMILIES, "davi-compact"])
def test_every_released_format_still_loads(version, name, photo, monkeypatch):
    monkeypatch.chdir(FIXTURES / f"format-{version}")  # the compact one names its base by a relative path
    outputs = load_model(name)(**load_processor(name)(photo, ["the red cup", "dog"]))
    wanted = load_file(f"{name}.outputs.safetensors")
    torch.testing.assert_close({key: outputs[key] for key in wanted}, wanted, atol=1e-3, rtol=1e-3)
