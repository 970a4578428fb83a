"""Apply the int8 scheme of `quantization` to an existing float32 ONNX model.

ONNX Runtime's `quantize_dynamic` is not used, because it has one activation scale for each tensor: a face's score would
depend on its batch, and CLIP's outlier channels would set the scale for all others.
"""

from collections.abc import Collection

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper

from spooflens.core.onnx.graph_builder import GraphBuilder
from spooflens.core.onnx.quantization import apply_int8_linear
from spooflens.core.onnx.session import Arrays, open_session


def quantize_token_matmuls(model: onnx.ModelProto, calibration_inputs: Arrays) -> None:
    """Replace, in place, each product of a token sequence [B, T, C] and a constant matrix with an int8 subgraph.

    Args:
        model: The model to modify. The caller must add the `com.microsoft` opset if any node is replaced.
        calibration_inputs: Example inputs of `model`, by name.
    """
    graph = model.graph
    matrices = {tensor.name: tensor for tensor in graph.initializer if len(tensor.dims) == 2}
    candidates = {
        index: node.input[0]
        for index, node in enumerate(graph.node)
        if node.op_type == "MatMul" and node.input[1] in matrices
    }
    if not candidates:
        return
    activations = _compute_activations(model, set(candidates.values()), calibration_inputs)
    nodes: list[onnx.NodeProto] = []
    for index, node in enumerate(graph.node):
        sample = activations[candidates[index]] if index in candidates else None
        if sample is None or sample.ndim != 3 or sample.shape[1] < 2:
            nodes.append(node)
            continue
        weight, builder = numpy_helper.to_array(matrices[node.input[1]]).T, GraphBuilder()
        tokens = builder.add_input(sample)
        product = apply_int8_linear(tokens, weight, np.zeros(len(weight), np.float32))
        subgraph = onnx.load_from_string(builder.serialize({"input": tokens}, {"output": product})).graph
        compose.add_prefix_graph(subgraph, prefix := f"int8_{index}/", inplace=True)
        nodes += [helper.make_node("Identity", node.input[:1], [f"{prefix}input"]), *subgraph.node]
        nodes.append(helper.make_node("Identity", [f"{prefix}output"], node.output))
        graph.initializer.extend(subgraph.initializer)
    graph.ClearField("node")
    graph.node.extend(nodes)
    remove_unused_values(graph)


def remove_unused_values(graph: onnx.GraphProto) -> None:
    """Remove the nodes and initializers that no output of `graph` depends on."""
    required_names = {value.name for value in graph.output}
    for index in reversed(range(len(graph.node))):
        if required_names.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            required_names.update(graph.node[index].input)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in required_names:
            del graph.initializer[index]


def _compute_activations(model: onnx.ModelProto, names: Collection[str], inputs: Arrays) -> Arrays:
    output_count = len(model.graph.output)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    content = model.SerializeToString()
    del model.graph.output[output_count:]
    return dict(zip(names, open_session(content).run(list(names), inputs), strict=True))
