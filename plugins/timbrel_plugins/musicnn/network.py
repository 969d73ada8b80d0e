"""musicnn as an ONNX graph.

Nearly all of its arithmetic is in the first layer, and weight decay has left most of that layer's
filters at zero. They are replaced by their constant outputs, which saves 70 to 90% of the work.
Tensors have the shape (1, channels, frames, bands).
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from timbrel.api import Floats
from timbrel_plugins.musicnn.release import format_layer_name
from timbrel_plugins.musicnn.spectrogram import PATCH_SHAPE
from timbrel_plugins.onnx_graph import INPUT, GraphBuilder, Network

_EPSILON = 0.001
_MIN_FILTER_GAIN = 0.03
"""A filter is dropped if an input of unit size cannot move its output by more."""


class _Layer(NamedTuple):
    """A linear map and a ReLU, and the batch normalization that follows them."""

    kernel: Floats
    bias: Floats
    scale: Floats
    shift: Floats

    @property
    def is_active(self) -> NDArray[np.bool]:
        """For each filter of a convolution, whether its output depends on the input."""
        gains = np.abs(self.kernel).sum(axis=(0, 1)) * np.abs(self.scale)
        return np.asarray(gains > _MIN_FILTER_GAIN)


def build_network(tensors: Mapping[str, Floats]) -> Network:
    """Return the network of a checkpoint's `tensors`: 200 hidden outputs and 50 probabilities."""
    # Many weights have decayed to subnormal numbers, on which some processors are very slow.
    tensors = {name: tensor * (np.abs(tensor) > 1e-12) for name, tensor in tensors.items()}
    graph = GraphBuilder()
    layers = [_read_layer(tensors, format_layer_name("conv2d", n), n + 1) for n in range(8)]

    patch = _add_affine(graph, INPUT, *_read_batch_norm(tensors, 0))
    branches = [_add_first_layer(graph, patch, layer) for layer in layers[:5]]
    is_active = np.concatenate([layer.is_active for layer in layers[:5]])
    bias_outputs = [np.maximum(layer.bias, 0) * layer.scale + layer.shift for layer in layers[:5]]
    constants = np.concatenate(bias_outputs)[None, ~is_active, None, None].repeat(PATCH_SHAPE[0], 2)
    stages: list[str | Floats] = [graph.add_node("Concat", *branches, axis=1), constants]

    # ONNX Runtime evaluates the nodes that depend only on `constants` once, when it loads.
    filters = layers[5].kernel.T[..., None]
    products = graph.add_node(
        "Add",
        _add_convolution(graph, stages[0], filters[:, is_active]),
        _add_convolution(graph, constants, filters[:, ~is_active]),
    )
    stages.append(_add_activation(graph, products, layers[5]))
    for layer in layers[6:]:
        products = _add_convolution(graph, stages[-1], layer.kernel.T[..., None])
        stages.append(graph.add_node("Add", _add_activation(graph, products, layer), stages[-1]))

    # The dense layer expects the first layer's filters in their original order.
    statistics = [_add_statistics(graph, stage) for stage in stages]
    original_order = np.argsort(np.argsort(~is_active, kind="stable"))
    first = graph.add_node("Concat", *statistics[:2], axis=1)
    statistics[:2] = [graph.add_node("Gather", first, original_order, axis=1)]
    pooled = graph.add_node("Reshape", graph.add_node("Concat", *statistics, axis=1), [1, -1, 1, 1])
    pooled = _add_affine(graph, pooled, *_read_batch_norm(tensors, 9))
    dense = _read_layer(tensors, "dense", 10)
    hidden = graph.add_node("Gemm", graph.add_node("Flatten", pooled), dense.kernel, dense.bias)
    scaled = graph.add_node("Mul", graph.add_node("Relu", hidden), dense.scale)
    normalized = graph.add_node("Add", scaled, dense.shift)
    logits = graph.add_node("Gemm", normalized, tensors["dense_1/kernel"], tensors["dense_1/bias"])
    output = graph.add_node("Concat", hidden, graph.add_node("Sigmoid", logits), axis=1)
    return graph.build((1, 1, *PATCH_SHAPE), output)


def _read_batch_norm(tensors: Mapping[str, Floats], index: int) -> tuple[Floats, Floats]:
    """Return the scale and shift of the batch normalization at `index`."""
    gamma, beta, mean, variance = (
        tensors[f"{format_layer_name('batch_normalization', index)}/{part}"]
        for part in ("gamma", "beta", "moving_mean", "moving_variance")
    )
    scale = gamma / np.sqrt(variance + _EPSILON)
    return scale, beta - mean * scale


def _read_layer(tensors: Mapping[str, Floats], name: str, norm_index: int) -> _Layer:
    kernel, bias = tensors[f"{name}/kernel"], tensors[f"{name}/bias"]
    return _Layer(kernel, bias, *_read_batch_norm(tensors, norm_index))


def _add_first_layer(graph: GraphBuilder, patch: str, layer: _Layer) -> str:
    """Add the active filters of `layer`, and keep the maximum of each over frequency."""
    layer = _Layer(*(values[..., layer.is_active] for values in layer))
    # All that follows the product is monotonic, so the maximum can come first. Where the
    # normalization negates the product, its minimum is needed instead.
    signs = np.copysign(np.float32(1), layer.scale)
    products = _add_convolution(graph, patch, (layer.kernel * signs).transpose(2, 0, 1)[:, None])
    maxima = graph.add_node("ReduceMax", products, [3])
    return _add_activation(graph, graph.add_node("Mul", maxima, signs[:, None, None]), layer)


def _add_statistics(graph: GraphBuilder, tensor: str | Floats) -> str:
    """Add the (1, channels, 2, 1) maximum and mean of `tensor` over time."""
    statistics = [graph.add_node(name, tensor) for name in ("GlobalMaxPool", "GlobalAveragePool")]
    return graph.add_node("Concat", *statistics, axis=2)


def _add_convolution(graph: GraphBuilder, tensor: str | Floats, filters: Floats) -> str:
    """Convolve with (outputs, inputs, taps, bands) `filters`, keeping the number of frames."""
    tap_count = filters.shape[2]
    pads = [(tap_count - 1) // 2, 0, tap_count // 2, 0]
    return graph.add_node("Conv", tensor, filters, pads=pads)


def _add_activation(graph: GraphBuilder, products: str, layer: _Layer) -> str:
    biased = graph.add_node("Add", products, layer.bias[:, None, None])
    return _add_affine(graph, graph.add_node("Relu", biased), layer.scale, layer.shift)


def _add_affine(graph: GraphBuilder, tensor: str, scale: Floats, shift: Floats) -> str:
    scaled = graph.add_node("Mul", tensor, scale[:, None, None])
    return graph.add_node("Add", scaled, shift[:, None, None])
