"""Build an ONNX graph with operator overloading: `graph.Relu(x @ weight + bias)`."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from spooflens.core.onnx.session import open_session

OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
IR_VERSION = 9
DYNAMIC_BATCH_AXIS = {0: "faces"}
MIN_FLOAT16_ELEMENTS = 1 << 16  # smaller constants are always stored as float32


@dataclass(frozen=True, eq=False)
class GraphValue:
    """A symbolic tensor in a graph. Each operation on it adds a node."""

    graph: "GraphBuilder"
    name: str

    def __add__(self, other: Any) -> "GraphValue":
        return self.graph.Add(self, other)

    def __sub__(self, other: Any) -> "GraphValue":
        return self.graph.Sub(self, other)

    def __mul__(self, other: Any) -> "GraphValue":
        return self.graph.Mul(self, other)

    def __truediv__(self, other: Any) -> "GraphValue":
        return self.graph.Div(self, other)

    def __matmul__(self, other: Any) -> "GraphValue":
        return self.graph.MatMul(self, other)

    def __getitem__(self, index: Any) -> "GraphValue":
        """Index as in NumPy, with integers, lists, slices without a step, and None."""
        graph, value, axis = self.graph, self, 0
        for item in index if isinstance(index, tuple) else [index]:
            if item is None:
                value = graph.Unsqueeze(value, [axis])
            elif not isinstance(item, slice):
                value = graph.Gather(value, np.array(item, np.int64), axis=axis)
            elif item != slice(None):
                value = graph.Slice(value, [item.start or 0], [item.stop or 2**31], [axis])
            axis += not isinstance(item, int)
        return value

    def reshape(self, *shape: int) -> "GraphValue":
        """Reshape to `shape`, in which 0 keeps the length of that axis."""
        return self.graph.Reshape(self, list(shape))

    def transpose(self, *axes: int) -> "GraphValue":
        """Add a node that permutes the dimensions into the order `axes`."""
        return self.graph.Transpose(self, perm=axes)

    def mean(self, *axes: int, keepdims: bool = False) -> "GraphValue":
        """Add a node that averages over `axes`."""
        return self.graph.ReduceMean(self, list(axes), keepdims=keepdims)

    def sum(self, *axes: int, keepdims: bool = False) -> "GraphValue":
        """Add a node that sums over `axes`."""
        return self.graph.ReduceSum(self, list(axes), keepdims=keepdims)

    @property
    def sample(self) -> NDArray:
        """This tensor's value for the graph's sample inputs."""
        return self.graph.evaluate(self)


GraphValues = dict[str, GraphValue]


class GraphBuilder:
    """An ONNX graph under construction. Every ONNX operator is available as a method.

    Operands that are arrays or numbers become constants: a list of integers is int64, and a number is float32.
    """

    def __init__(self, int8: bool = False) -> None:
        self.int8 = int8
        """Whether the layers that support quantization use int8."""
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, NDArray] = {}
        self._samples: dict[str, NDArray] = {}
        self._live_values: WeakValueDictionary[str, GraphValue] = WeakValueDictionary()
        self._names = (f"v{number}" for number in count())

    def add_input(self, sample: NDArray) -> GraphValue:
        """Add an input. `sample` determines its dtype and shape, and is used to evaluate and calibrate later nodes."""
        value = self._create_value()
        self._samples[value.name] = sample
        return value

    def add_constant(self, content: Any) -> GraphValue:
        """Return `content` as a constant, or unchanged if it is already a `GraphValue`."""
        if isinstance(content, GraphValue):
            return content
        array, name = np.asarray(content, np.float32 if type(content) is int else None), next(self._names)
        self._constants[name] = array.astype(np.float32) if array.dtype == np.float64 else array
        return GraphValue(self, name)

    def __getattr__(self, operator: str) -> Callable[..., GraphValue]:
        return partial(self._add_node, operator)

    def _add_node(self, operator: str, *inputs: Any, **attributes: Any) -> GraphValue:
        names, value = [self.add_constant(operand).name for operand in inputs], self._create_value()
        self._nodes.append(helper.make_node(operator, names, [value.name], **attributes))
        return value

    def _create_value(self) -> GraphValue:
        value = GraphValue(self, next(self._names))
        self._live_values[value.name] = value
        return value

    def evaluate(self, value: GraphValue) -> NDArray:
        """Return `value` for the sample inputs.

        Only nodes that have not run yet are run, and results are cached only for values that are still referenced.
        """
        if value.name not in self._samples:
            live_names, available = list(self._live_values), self._constants | self._samples
            required = [name for name in live_names if name not in available]
            nodes = self._find_required_nodes(required, available)
            feeds = {name: available[name] for node in nodes for name in node.input if name in available}
            inputs = [_make_value_info(name, array) for name, array in feeds.items()]
            model = _make_model(nodes, inputs, [onnx.ValueInfoProto(name=name) for name in required])
            available |= zip(required, open_session(model.SerializeToString()).run(required, feeds), strict=True)
            self._samples = {name: available[name] for name in live_names}
        return self._samples[value.name]

    def serialize(
        self,
        inputs: GraphValues,
        outputs: GraphValues,
        dynamic_axes: Mapping[int, str | None] = DYNAMIC_BATCH_AXIS,
        metadata: Mapping[str, str] = {},
    ) -> bytes:
        """Return the subgraph between `inputs` and `outputs` as a serialized ONNX model.

        Args:
            inputs: The model's inputs by name. They may be intermediate values of this graph.
            outputs: The model's outputs by name.
            dynamic_axes: The axes of variable length, each with its symbolic name or None.
            metadata: The model's metadata properties.
        """
        nodes = [helper.make_node("Identity", [name], [value.name]) for name, value in inputs.items()]
        body = self._find_required_nodes(
            (value.name for value in outputs.values()), {value.name for value in inputs.values()}
        )
        initializers = []
        for name in dict.fromkeys(name for node in body for name in node.input if name in self._constants):
            array = self._constants[name]
            if (half := _to_lossless_float16(array)) is not None:  # true of CLIP's weights
                nodes.append(helper.make_node("Cast", [f"{name}h"], [name], to=onnx.TensorProto.FLOAT))
                name, array = f"{name}h", half
            initializers.append(numpy_helper.from_array(array, name))
        nodes += body + [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        value_infos = (
            [_make_value_info(name, value.sample, dynamic_axes) for name, value in values.items()]
            for values in (inputs, outputs)
        )
        model = _make_model(nodes, *value_infos)
        model.graph.initializer.extend(initializers)
        helper.set_model_props(model, dict(metadata))
        return model.SerializeToString()

    def _find_required_nodes(self, names: Iterable[str], available: Container[str]) -> list[onnx.NodeProto]:
        required, nodes = set(names), []
        for node in reversed(self._nodes):
            if node.output[0] in required and node.output[0] not in available:
                required.update(node.input)
                nodes.append(node)
        return nodes[::-1]


def _to_lossless_float16(array: NDArray) -> NDArray | None:
    if array.dtype != np.float32 or array.size < MIN_FLOAT16_ELEMENTS:
        return None
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    return half if np.array_equal(half, array) else None


def _make_value_info(name: str, sample: NDArray, dynamic_axes: Mapping[int, str | None] = {}) -> onnx.ValueInfoProto:
    shape = [dynamic_axes.get(axis, length) for axis, length in enumerate(sample.shape)]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(sample.dtype), shape)


def _make_model(
    nodes: list[onnx.NodeProto], inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    domains = {"", *(node.domain for node in nodes)}
    opsets = [opset for opset in OPSETS if opset.domain in domains]
    graph = helper.make_graph(nodes, "spooflens", inputs, outputs)
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
