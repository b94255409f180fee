"""8-bit linear layers in an OpenVINO graph. Attention, norms and the residual stream stay as they are.

Each input channel has its own range, balanced against the weights as in SmoothQuant (Xiao et al., 2023).
"""

from typing import Any

import numpy as np
import torch

from .runtime import compile_graph, import_openvino

__all__ = ["quantise"]

_FEWEST_TOKENS = 16  # the gates' layers, which see one token, cost nothing


def quantise(graph: Any, examples: list[list[np.ndarray]], most_noise: float) -> None:
    """Change `graph` in place, with the ranges that its layers' inputs have on the `examples`.

    A layer stays as it is if rounding its input would move its output by a larger share than `most_noise`.
    """
    passes = import_openvino().passes
    manager = passes.Manager()
    manager.register_pass(passes.ConstantFolding())
    manager.run_passes(graph)
    layers = [node for node in graph.get_ordered_ops() if _is_linear(node)]
    for layer, statistics in zip(layers, _measure(graph, layers, examples), strict=True):
        _replace(layer, most_noise, *statistics)


def _is_linear(node: Any) -> bool:
    if node.get_type_name() != "MatMul" or not _is_constant(node.input_value(1)):
        return False
    return len(node.input_value(1).shape) == 2 and np.prod(list(node.input_value(0).shape)[:-1]) >= _FEWEST_TOKENS


def _is_constant(value: Any) -> bool:
    return value.get_node().get_type_name() == "Constant"


def _measure(graph: Any, layers: list[Any], examples: list[list[np.ndarray]]) -> list[tuple[np.ndarray, ...]]:
    """The least, greatest and mean value, and the variance, of each channel of each layer's input."""
    openvino = import_openvino()
    op, probes = openvino.opset13, []
    for layer in layers:
        tokens = op.reshape(layer.input_value(0), [-1, layer.input_value(0).shape[-1]], False)
        reduced = [reduce(tokens, [0], True) for reduce in (op.reduce_min, op.reduce_max, op.reduce_mean)]
        probes.append(op.concat([*reduced, op.reduce_mean(op.multiply(tokens, tokens), [0], True)], 0))
    run = compile_graph(openvino.Model(probes, graph.get_parameters()), torch.float32)
    seen = [np.stack(each, 1) for each in zip(*(run(example).to_tuple() for example in examples), strict=True)]
    return [
        (low.min(0), high.max(0), mean.mean(0), square.mean(0) - mean.mean(0) ** 2) for low, high, mean, square in seen
    ]


def _replace(
    layer: Any, most_noise: float, low: np.ndarray, high: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> None:
    op = import_openvino().opset13
    weight = layer.input_value(1).get_node().data
    weight = weight if layer.get_attributes()["transpose_b"] else weight.T  # [out, in]

    span = np.maximum(high - low, 1e-5)
    balanced = np.sqrt(span / np.maximum(np.abs(weight).max(0), 1e-5))
    step = balanced * (span / balanced).max() / 255
    # What is left of a channel's range goes to both ends, but after a GELU all to the top.
    start = np.floor(low / step) * step if low.min() > -0.2 else (low + high - 255 * step) / 2
    stepped = weight * step
    if (stepped**2).sum() / 12 > most_noise**2 * (weight**2 @ variance).sum():
        return
    scale = np.maximum(np.abs(stepped).max(1, keepdims=True), 1e-30) / 127
    rounded = np.rint(stepped / scale).astype(np.int8, order="C")
    bias = weight @ mean - rounded * scale @ ((mean - start) / step)  # the mean output stays exact

    inputs, output = layer.input_value(0), layer.output(0)
    user, *others = (target.get_node() for target in output.get_target_inputs())
    own = user.input_value(1) if user.get_type_name() == "Add" and not others else None
    if own is not None and _is_constant(own) and list(own.shape) == list(bias.shape):  # the layer's own bias
        bias, output = bias + own.get_node().data, user.output(0)
    channels = [1] * (len(inputs.shape) - 1) + [-1]
    limits = (start.reshape(channels), (start + 255 * step).reshape(channels), 0, 255)
    levels = op.fake_quantize(inputs, *(op.constant(np.asarray(each, np.float32)) for each in limits), 256)
    product = op.matmul(levels, op.multiply(op.convert(op.constant(rounded), "f32"), op.constant(scale)), False, True)
    output.replace(op.add(product, op.constant(bias.astype(np.float32))).output(0))
