"""A compiled pipeline gives what the plain one does."""

import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import peft
import pytest
import torch
from transformers import pipeline

from hf_grounding import SAMPLES, compiled, load_photo, load_pipeline
from hf_grounding.cli import main
from hf_grounding.demo.backend import ASK, FIND, Backend
from hf_grounding.explain import explain
from hf_grounding.predictions.running import COMPILE_FROM

PHOTOS = sorted(SAMPLES.glob("*.jpg"))
WORDS = ["the", "dog", "left", "red", "cup", "what", "big"]


def random_rows(count, seed=0):
    rng = random.Random(seed)
    return [(rng.choice(PHOTOS), " ".join(rng.choices(WORDS, k=rng.randint(1, 9)))) for _ in range(count)]


def assert_same(found, wanted):
    for one, other in zip(found, wanted, strict=True):
        assert one.keys() == other.keys() and one.get("answer") == other.get("answer")
        assert one["score"] == pytest.approx(other["score"], rel=2e-3, abs=0)
        if "mask" in one:
            assert np.mean(np.asarray(one["mask"]) != np.asarray(other["mask"])) < 1e-4
        else:
            assert one["box"] == pytest.approx(other["box"], abs=0.02)


@pytest.mark.parametrize("checkpoint", ["tiny_qmvg", "tiny_davi", "tiny_segmenter"])
def test_any_batch_from_any_thread_gives_the_plain_results(checkpoint, request, on_cpu, graph_calls):
    checkpoint, rows = request.getfixturevalue(checkpoint), random_rows(23)
    wanted, pipe = list(on_cpu(checkpoint).stream(rows)), on_cpu(checkpoint, compile=True, batch_size=8)
    graph_calls.clear()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda size: list(pipe.stream(rows, size)), [None, 1, 3, 23]):
            assert_same(found, wanted)
    assert sum(graph_calls) > len(rows)


def test_an_ensemble_compiles_each_member(tiny_davi, on_cpu, graph_calls):
    pipe = on_cpu([tiny_davi] * 2, compile=True)
    graph_calls.clear()
    assert_same(pipe.predict(PHOTOS[0], WORDS[:3]), on_cpu(tiny_davi).predict(PHOTOS[0], WORDS[:3]))
    assert graph_calls == [1, 1]


def test_explanations_need_no_plain_backbone(tiny_qmvg, on_cpu):
    found, wanted = (explain(on_cpu(tiny_qmvg, compile=compile), PHOTOS[0], "dog") for compile in (True, False))
    for one, other in zip(found.gate_maps, wanted.gate_maps, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


def test_the_users_model_stays_whole_and_the_compiled_one_is_never_saved(tiny, on_cpu, tmp_path):
    model, processor = tiny("qmvg", awake=True, guidance=False)
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    pipe = pipeline("visual-grounding", model=model, processor=processor, device="cpu")
    wanted, digest = pipe.predict(PHOTOS[0], WORDS), pipe.digest()
    assert_same(pipe.compile().predict(PHOTOS[0], WORDS), wanted)
    assert pipe.model is not model and pipe.digest() == digest
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert all(each.requires_grad for each in model.parameters())
    for weight in model.parameters():
        weight.data.add_(1)
    assert_same(pipe.predict(PHOTOS[0], WORDS), wanted)
    with pytest.raises(ValueError, match="already compiled"):
        pipe.compile()

    for change in (pipe.model.train, pipe.model.half, lambda: pipe.model.to("meta")):
        with pytest.raises(ValueError, match="inference alone"):
            change()
    tiny("davi")[0].save_pretrained(tmp_path)
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for saver in (pipe, pipe.model):
        with pytest.raises(ValueError, match="Load it again"):
            saver.save_pretrained(tmp_path)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files


def test_the_digest_tells_weights_and_precisions_apart(tiny_qmvg, on_cpu):
    plain, changed = on_cpu(tiny_qmvg), on_cpu(tiny_qmvg)
    changed.model.score_head.bias.data += 1
    assert len({plain.digest(), changed.digest(), on_cpu(tiny_qmvg, "bfloat16").digest()}) == 3
    assert plain.digest() == on_cpu(tiny_qmvg).digest()


def test_a_graph_that_disagrees_is_not_used(tiny, monkeypatch, caplog):
    model, processor = tiny("davi", awake=True, levels=[2])
    pipe = pipeline("answer-grounding", model=model, processor=processor, device="cpu")
    call = compiled.CompiledPart.__call__
    monkeypatch.setattr(compiled.CompiledPart, "__call__", lambda *args: tuple(each * 1.2 for each in call(*args)))
    assert pipe.compile().model is model
    assert "does not compute what the model does" in caplog.text


def test_other_machines_run_pytorch_and_refuse_int8(tiny_qmvg, on_cpu, monkeypatch, graph_calls):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert on_cpu(tiny_qmvg, compile=True).predict(PHOTOS[0], ["dog"]) and graph_calls == []
    with pytest.raises(ValueError, match="x86 CPU with VNNI"):
        on_cpu(tiny_qmvg, "int8")
    with pytest.raises(ValueError, match="x86 CPU with VNNI"):
        Backend({FIND: tiny_qmvg}, dtype="int8")


@pytest.mark.parametrize(("change", "cause"), [("adapter", "merge it"), ("hook", "hooks"), ("double", "float64")])
def test_a_model_that_its_weights_do_not_describe_stays_in_pytorch(change, cause, tiny_davi, on_cpu, caplog):
    pipe = on_cpu(tiny_davi)
    if change == "adapter":
        peft.inject_adapter_in_model(peft.LoraConfig(target_modules=["qkv"], init_lora_weights=False), pipe.model)
    elif change == "hook":
        pipe.model.blip.vision_model.post_layernorm.register_forward_hook(lambda _, __, output: 2 * output)
    else:
        pipe.model.double()
    model = pipe.model
    assert pipe.compile().model is model and cause in caplog.text


def test_another_image_size_gets_its_own_graph(tiny_davi, on_cpu):
    on_cpu(tiny_davi, compile=True)
    pipe = on_cpu(tiny_davi)
    pipe.processor.image_size = 96
    wanted = pipe.predict(PHOTOS[0], ["what"])
    assert_same(pipe.compile().predict(PHOTOS[0], ["what"]), wanted)


def test_misuse_is_an_error_and_never_a_hang_or_a_guess(tiny_qmvg, on_cpu, monkeypatch):
    pipe, cut_short = on_cpu(tiny_qmvg, compile=True), on_cpu(tiny_qmvg)
    with pytest.raises(TypeError, match="takes 2 inputs"):
        pipe.model.run_swin(torch.zeros(1, 3, 64, 64))
    monkeypatch.setattr(compiled, "pack_linears", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        cut_short.compile()
    with pytest.raises(ValueError, match="cut short"):
        cut_short.predict(PHOTOS[0], ["dog"])
    pipe.model.run_stem.process += 1  # as a forked child finds it
    with pytest.raises(RuntimeError, match="fork"):
        pipe.predict(PHOTOS[0], ["dog"])


@pytest.mark.parametrize("command", ["predict --output out.jsonl", "evaluate"])
@pytest.mark.parametrize(
    ("rows", "option", "compiles"),
    [(COMPILE_FROM, "", True), (COMPILE_FROM - 1, "", False), (COMPILE_FROM, "--dtype float32", False)],
)
def test_commands_compile_with_no_flag(command, rows, option, compiles, tiny_qmvg, graph_calls, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [{"image": str(photo), "text": text, "box": [5, 5, 90, 80]} for photo, text in random_rows(rows)]
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    assert main([*f"{command} --data rows.jsonl --device cpu {option}".split(), "--model", str(tiny_qmvg)]) == 0
    assert (sum(graph_calls) >= rows) == compiles


def test_the_demo_serves_one_model_while_it_compiles_the_other(tiny_qmvg, tiny_davi, tmp_path, monkeypatch):
    backend, photo = Backend({FIND: tiny_qmvg, ASK: tiny_davi}, device="cpu"), load_photo(PHOTOS[0])
    wanted = backend.predict(FIND, photo, ["dog"])
    monkeypatch.setenv("HF_GROUNDING_CACHE", str(tmp_path))
    with ThreadPoolExecutor() as pool:
        loading = pool.submit(backend.load, ASK)
        while not loading.done():
            assert backend.predict(FIND, photo, ["dog"]) == wanted
    assert isinstance(backend._pipes[ASK].model.run_vit, compiled.CompiledPart)
    assert (
        backend.predict(ASK, photo, ["what"])[0]["answer"]
        == load_pipeline(tiny_davi).predict(photo, ["what"])[0]["answer"]
    )


QUIET = """
import os, signal, sys, time
sockets = []
sys.addaudithook(lambda event, _: sockets.append(event) if event in ("socket.connect", "socket.getaddrinfo") else 0)
from hf_grounding import SAMPLES, compiled, load_pipeline
compiled.FEWEST_WEIGHTS = 0
pipe = load_pipeline(sys.argv[1], device="cpu", compile=True)
assert isinstance(pipe.model.run_vit, compiled.CompiledPart) and pipe.predict(SAMPLES / "cat.jpg", ["what"])
assert not sockets and not sys.modules.get("openvino_telemetry") and not sys.modules.get("onnxruntime")
del pipe
try:
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_compiling_reports_to_nobody_and_leaves_ctrl_c_working(tiny_davi, tmp_path):
    environment = os.environ | {"HF_GROUNDING_CACHE": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", QUIET, tiny_davi], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "interrupted\n"), done.stderr
