"""Converts YAMNet, a MobileNet v1 in a TensorFlow Lite file, to an ONNX graph.

The convolutions stay quantized. The pooling and the classifier are computed in float32, because
the file rounds its logits to steps of 0.3, and its probabilities to steps of 1/256.
"""

from typing import Any

import numpy as np
import tflite

from timbrel.api import Floats
from timbrel_plugins.onnx_graph import INPUT, GraphBuilder, Network
from timbrel_plugins.yamnet.spectrogram import PATCH_SHAPE

_CONVOLUTION_OPERATORS = range(3, 30)
_CLASSIFIER_OPERATOR = 31


def build_network(model_data: bytes) -> Network:
    """Return the network in `model_data`, whose output is the embedding and the 521 logits."""
    model, graph = tflite.Model.GetRootAs(model_data), GraphBuilder()
    convolutions = [_read_operator(model, index) for index in _CONVOLUTION_OPERATORS]
    tensor = graph.add_node("QuantizeLinear", INPUT, *_read_quantization(convolutions[0][0]))
    for source, kernel, bias, target in convolutions:
        filters = _read_values(model, kernel, np.int8)
        is_depthwise = len(filters) == 1
        filters = filters.transpose((3, 0, 1, 2) if is_depthwise else (0, 3, 1, 2))
        tensor = graph.add_node(
            "QLinearConv",
            *(tensor, *_read_quantization(source)),
            *(filters, _read_scales(kernel), np.int8(0)),
            # The output's range is that of the ReLU6, so rounding to it applies the activation.
            *_read_quantization(target),
            _read_values(model, bias, np.int32),
            group=len(filters) if is_depthwise else 1,
            strides=[source.Shape(1) // target.Shape(1)] * 2,
            auto_pad="SAME_UPPER",
        )
    tensor = graph.add_node("DequantizeLinear", tensor, *_read_quantization(convolutions[-1][-1]))
    embedding = graph.add_node("Flatten", graph.add_node("GlobalAveragePool", tensor))
    _, kernel, bias, _ = _read_operator(model, _CLASSIFIER_OPERATOR)
    weights = _read_values(model, kernel, np.int8) * _read_scales(kernel)
    offsets = _read_values(model, bias, np.int32).astype(np.float32) * _read_scales(bias)
    logits = graph.add_node("Gemm", embedding, weights, offsets, transB=1)
    return graph.build((1, 1, *PATCH_SHAPE), graph.add_node("Concat", embedding, logits, axis=1))


def _read_operator(model: tflite.Model, index: int) -> list[tflite.Tensor]:
    """Return the input, kernel, bias and output tensors of the operator at `index`."""
    subgraph = model.Subgraphs(0)
    operator = subgraph.Operators(index)
    return list(map(subgraph.Tensors, [*operator.InputsAsNumpy().tolist(), operator.Outputs(0)]))


def _read_values(model: tflite.Model, tensor: tflite.Tensor, dtype: type) -> np.ndarray[Any, Any]:
    data = model.Buffers(tensor.Buffer()).DataAsNumpy()
    return np.frombuffer(data, dtype).reshape(tensor.ShapeAsNumpy())


def _read_scales(tensor: tflite.Tensor) -> Floats:
    return np.asarray(tensor.Quantization().ScaleAsNumpy())


def _read_quantization(activation: tflite.Tensor) -> tuple[np.float32, np.uint8]:
    """Return the scale and zero point of an int8 `activation`, as uint8, which is faster on x86."""
    quantization = activation.Quantization()
    return np.float32(quantization.Scale(0)), np.uint8(quantization.ZeroPoint(0) + 128)
