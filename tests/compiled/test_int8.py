import numpy as np
import pytest
import torch

from hf_grounding import SAMPLES, load_photo
from hf_grounding.compiled.int8 import quantise
from hf_grounding.compiled.runtime import compile_graph, import_openvino
from hf_grounding.hardware import runs_int8

pytestmark = pytest.mark.skipif(not runs_int8("cpu"), reason="int8 needs VNNI")


def quantised_layer(weight, bias, examples):
    """The layer after `quantise`, and whether it has 8-bit weights."""
    openvino = import_openvino()
    op = openvino.opset13
    inputs = op.parameter(examples[0].shape, np.float32)
    graph = openvino.Model([op.relu(op.add(op.matmul(inputs, weight, False, True), bias))], [inputs])
    quantise(graph, [[example] for example in examples], 0.12)
    rounded = any(node.get_output_element_type(0) == openvino.Type.i8 for node in graph.get_ops())
    return compile_graph(graph, torch.float32), rounded


@pytest.mark.parametrize("seed", range(8))
def test_channels_of_any_scale_and_offset_keep_their_meaning(seed):
    rng = np.random.default_rng(seed)
    scale, offset = np.exp(rng.normal(size=48)), rng.normal(size=48) * 5
    scale[0] = 0  # a dead channel
    inputs = (rng.normal(size=(21, 1, 64, 48)) * scale + offset).astype(np.float32)
    if seed % 2:
        inputs = torch.nn.functional.gelu(torch.from_numpy(inputs)).numpy()
    weight, bias = rng.normal(size=(32, 48)).astype(np.float32), rng.normal(size=32).astype(np.float32)
    weight[0] = weight[:, 1] = 0
    layer, rounded = quantised_layer(weight, bias, list(inputs[1:]))
    wanted = inputs[0] @ weight.T + bias
    assert rounded and (layer(inputs[0])[0] - wanted.clip(0)).std() < 0.04 * (wanted - wanted.mean(1)).std()


def test_a_layer_with_extreme_outliers_stays_a_float():
    inputs = np.random.default_rng(0).normal(size=(40, 1, 4096, 8)).astype(np.float32)
    inputs[0, 0, 0] = 300
    assert not quantised_layer(np.ones((8, 8), np.float32), np.zeros(8, np.float32), list(inputs))[1]


def test_the_built_in_model_finds_the_same_things_in_an_unseen_photo(on_cpu):
    photo, texts = load_photo(SAMPLES / "coffee.jpg").crop((100, 0, 500, 400)).convert("L"), ["the cup", "the spoon"]
    plain, rounded = on_cpu("qmvg-swin-s"), on_cpu("qmvg-swin-s", "int8")
    for wanted, found in zip(plain.predict(photo, texts), rounded.predict(photo, texts), strict=True):
        assert found["box"] == pytest.approx(wanted["box"], abs=0.03 * 400)
    assert rounded.digest() not in (plain.digest(), on_cpu("qmvg-swin-s", None).digest())
