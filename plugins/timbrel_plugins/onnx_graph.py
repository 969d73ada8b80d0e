"""Builds an ONNX graph from a network's weights, and runs it with ONNX Runtime."""

import os

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from timbrel.api import Floats

# Unless this is set before it is imported, ONNX Runtime sends usage data to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

INPUT = "input"
"""The name of a graph's only input, a float32 tensor."""
_OPSET_VERSION, _IR_VERSION = 21, 10


class GraphBuilder:
    """Collects the nodes and constants of a graph that has one input and one output."""

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add_node(self, operator: str, *inputs: ArrayLike, **attributes: object) -> str:
        """Add a node, and return the name of its output.

        Each of `inputs` is either the name of a tensor, or the value of a constant.
        """
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))  # type: ignore[arg-type]
        return output

    def build(self, input_shape: tuple[int, ...], output: str) -> Network:
        """Return the network that computes the tensor `output` from an input of `input_shape`."""
        graph = helper.make_graph(
            self._nodes,
            "network",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, input_shape)],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
            self._constants,
        )
        opsets = [helper.make_opsetid("", _OPSET_VERSION)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        return Network(model.SerializeToString())

    def _add_constant(self, value: ArrayLike) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


class Network:
    """An ONNX model that maps one spectrogram patch to one vector, on a single thread."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # Without this, int8 products saturate on x86 processors that lack VNNI instructions.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def predict(self, patches: Floats) -> Floats:
        """Return (n, d) outputs for (n, frames, bands) `patches`."""
        # One patch at a time keeps the activations in the processor's cache.
        inputs = patches.astype(np.float32)[:, None, None]
        return np.vstack([self._session.run(None, {INPUT: patch})[0] for patch in inputs])
