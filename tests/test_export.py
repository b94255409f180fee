import sys

import numpy as np
import pytest
import torch

from hf_grounding import SAMPLES, load_model, load_photo, load_processor
from hf_grounding.cli import main
from hf_grounding.compiled.runtime import core, import_openvino


@pytest.fixture
def runner(monkeypatch):
    def open_graph(path):
        if path.suffix == ".xml":
            compiled = core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            return lambda inputs: {name: value for port, value in compiled(inputs).items() for name in port.names}
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        names = [each.name for each in session.get_outputs()]
        return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))

    return open_graph


@pytest.mark.parametrize(
    ("checkpoint", "format"),
    [
        ("tiny_qmvg", "onnx"),
        ("tiny_qmvg", "openvino"),
        ("tiny_davi", "onnx"),
        ("tiny_davi", "openvino"),
        ("tiny_segmenter", "onnx"),
    ],
)
def test_graphs_match_the_model_at_other_shapes(request, runner, tmp_path, checkpoint, format):
    checkpoint, suffix = request.getfixturevalue(checkpoint), {"onnx": "onnx", "openvino": "xml"}[format]
    assert main(["export", str(checkpoint), str(tmp_path / "out"), "--format", format]) == 0
    assert [file.name for file in tmp_path.iterdir()] == ["out"]
    model, processor, graph = (
        load_model(checkpoint),
        load_processor(tmp_path / "out"),
        runner(tmp_path / f"out/model.{suffix}"),
    )
    photos = [SAMPLES / "cat.jpg", load_photo(SAMPLES / "coffee.jpg").resize((20, 90)), SAMPLES / "astronaut.jpg"]
    for images, texts, index in [
        (photos[0], "cat", [0]),
        (photos, [["the big red dog on the left of a cup", "cup"], "ball", ["cat", "a dog"]], [0, 0, 1, 2, 2]),
    ]:
        inputs = dict(processor(images, texts, return_tensors="np")) | {"image_index": np.array(index)}
        with torch.no_grad():
            wanted, found = dict(model(**processor(images, texts))), graph(inputs)
        if "sequences" in wanted:
            answer = runner(tmp_path / f"out/answer.{suffix}")
            known = {"evidence": found["evidence"], "attention_mask": inputs["attention_mask"]}
            ids = np.full((len(index), 1), model.blip.config.text_config.bos_token_id)
            for _ in range(3):
                ids = np.hstack([ids, answer(known | {"answer_ids": ids})["logits"].argmax(-1)[:, None]])
            assert ids[:, 1:].tolist() == wanted["sequences"][:, :3].tolist()
            wanted = {"mask_logits": wanted["mask_logits"]}
        for key, value in wanted.items():
            np.testing.assert_allclose(found[key], value, atol=2e-3, rtol=1e-3)


def test_a_folder_in_use_is_refused(tiny_qmvg, capsys):
    assert main(["export", str(tiny_qmvg), str(tiny_qmvg)]) == 1
    assert "is not empty" in capsys.readouterr().err


def test_openvino_gets_no_telemetry():
    import_openvino()
    assert sys.modules["openvino.tools.ovc.telemetry_utils"].tm.__name__.endswith("telemetry_stub")
