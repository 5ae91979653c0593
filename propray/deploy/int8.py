"""Rounds the encoder of an ONNX graph to 8 bits.

Each block of 64 weights or inputs has a scale of its own. onnxruntime's `quantize_dynamic` has one scale for
all of a layer's inputs, which a few huge channels use up, and was three times as far from fp32 on MiniLM.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

_BLOCK = 64
_DOMAIN = "com.microsoft"

Replacement = tuple[list[NodeProto], np.ndarray, np.ndarray]
"""The nodes that stand for one node, and the levels and scales that stand for its weights."""


def quantise(source: Path, target: Path) -> None:
    """Write the graph at `source` to `target`, with the encoder's embeddings and linear layers in 8 bits."""
    model = onnx.load(source)
    graph, nodes = model.graph, []
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        position, replace = {"MatMul": (1, _product), "Gather": (0, _lookup)}.get(node.op_type, (0, None))
        weights = tensors.get(node.input[position]) if replace and "encoder" in node.name else None
        if not (replace and weights and len(weights.dims) == 2 and weights.data_type == weights.FLOAT):
            nodes.append(node)
            continue
        names = f"{weights.name}.levels", f"{weights.name}.scales"
        replacing, *arrays = replace(node, numpy_helper.to_array(weights), *names)
        nodes += replacing
        tensors |= zip(names, map(numpy_helper.from_array, arrays, names), strict=True)
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in tensors.items() if name in used]
    rounded = helper.make_graph(nodes, graph.name, graph.input, graph.output, kept)
    opsets = [*model.opset_import, helper.make_opsetid(_DOMAIN, 1)]
    onnx.save(helper.make_model(rounded, opset_imports=opsets, ir_version=model.ir_version), target)


def _product(node: NodeProto, weights: np.ndarray, levels_name: str, scales_name: str) -> Replacement:
    inputs, outputs = weights.shape
    levels, scales = _rounded(np.pad(weights.T, ((0, 0), (0, -inputs % _BLOCK))).reshape(outputs, -1, _BLOCK))
    product = helper.make_node(
        "MatMulNBits",
        [node.input[0], levels_name, scales_name],
        node.output,
        domain=_DOMAIN,
        K=inputs,
        N=outputs,
        bits=8,
        block_size=_BLOCK,
        # This level rounds the inputs to int8 too, which is what makes the product faster.
        accuracy_level=4,
    )
    return [product], (levels + 128).astype(np.uint8), scales[:, :, 0]


def _lookup(node: NodeProto, table: np.ndarray, levels_name: str, scales_name: str) -> Replacement:
    levels, scales = _rounded(table)
    ids, (output,) = node.input[1], node.output
    nodes = [
        helper.make_node("Gather", [levels_name, ids], [f"{output}.levels"]),
        helper.make_node("Gather", [scales_name, ids], [f"{output}.scales"]),
        helper.make_node("Cast", [f"{output}.levels"], [f"{output}.floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", [f"{output}.floats", f"{output}.scales"], [output]),
    ]
    return nodes, levels.astype(np.int8), scales


def _rounded(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return levels from -127 to 127, and the scale of each row along the last axis."""
    scales = np.abs(values).max(-1, keepdims=True).clip(1e-12) / 127
    return (values / scales).round(), scales
