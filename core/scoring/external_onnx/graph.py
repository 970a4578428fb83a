"""Validate an untrusted ONNX graph, and run it on face crops in an isolated process."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor

from spooflens.core.checkpoints.external_onnx_config import ExternalOnnxConfig
from spooflens.core.scoring.external_onnx.isolated_session import GraphExecutionError, IsolatedSession
from spooflens.core.scoring.external_onnx.worker import TensorInfo
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError

BUILT_IN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")  # the last has ONNX Runtime's fused operators
FILE_READING_OPERATOR = "EPContext"
PIXEL_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
CHANNEL_COUNTS = (3, 1)
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
PROBABILITY_OPERATORS = ("Sigmoid", "Softmax", "HardSigmoid")
WEIGHTED_OPERATORS = ("Conv", "Gemm", "MatMul", "ConvInteger", "MatMulInteger")
MAX_BATCH_PIXELS = 2**24  # in one batch
MAX_GRAPH_BYTES = 2 << 30  # protobuf's own limit


class ExternalOnnxGraph:
    """A self-contained ONNX graph with built-in operators only, and one image input.

    Args:
        content: The serialized ONNX model.
        name: The graph's name in error messages.

    Raises:
        SpooflensError: The graph is invalid, references other files, uses custom operators, or has another input.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        self._producers = {
            output: (node.op_type, node.input[:1])
            for node in self._parse_and_validate(content)
            for output in node.output
        }
        try:
            self._session = IsolatedSession(content)
        except GraphExecutionError as error:
            raise SpooflensError(f"ONNX Runtime cannot load {name}: {error}") from None
        self._input = self._get_image_input(self._session.inputs)
        dimensions = [
            dimension if isinstance(dimension, int) and dimension > 0 else None for dimension in self._input.shape
        ]
        self.channels_first = dimensions[1] in CHANNEL_COUNTS
        self.channels, height, width = dimensions[1:] if self.channels_first else (dimensions[3], *dimensions[1:3])
        self._size = (width, height) if width and height else None
        # A dynamic batch size is treated as 1: many graphs fail on larger batches, and some are not batch-invariant.
        self.batch_size = dimensions[0] or 1
        self.pixel_type = PIXEL_TYPES[self._input.type]

    def _parse_and_validate(self, content: bytes) -> Sequence[onnx.NodeProto]:
        model = _parse_model(content, self.name)
        supported_domains = {*BUILT_IN_DOMAINS, *(function.domain for function in model.functions)}
        for message in _walk_messages(model):
            if _is_external(message) or (
                isinstance(message, onnx.NodeProto) and message.op_type == FILE_READING_OPERATOR
            ):
                raise SpooflensError(
                    f"{self.name} points to data in other files; save it as one file, with external data turned off"
                )
            if isinstance(message, onnx.NodeProto) and message.domain not in supported_domains:
                raise SpooflensError(
                    f"{self.name} needs the custom operator {f'{message.domain}.{message.op_type}'!r};"
                    " export it with standard operators only"
                )
        return model.graph.node

    def _get_image_input(self, inputs: Sequence[TensorInfo]) -> TensorInfo:
        if len(inputs) != 1:
            raise SpooflensError(f"{self.name} has {len(inputs)} inputs, but must have exactly one: the image")
        (image_input,) = inputs
        shape = image_input.shape
        if len(shape) != 4 or not {shape[1], shape[3]} & set(CHANNEL_COUNTS) or image_input.type not in PIXEL_TYPES:
            raise SpooflensError(
                f"{self.name} takes {image_input.type} of shape {shape}, which is not a batch of images:"
                " [N, 3, height, width] or [N, height, width, 3] of floats or uint8, or the same with one channel"
            )
        return image_input

    def resolve_crop_size(self, requested_size: Sequence[int] | None) -> Sequence[int]:
        """Return the input's width and height: the graph's fixed size, or else `requested_size`.

        Raises:
            UsageError: Neither size is given, or they differ.
        """
        if not (size := self._size or requested_size):
            raise UsageError(
                f"{self.name} takes images of any size; give the size that it was trained on", Parameter("size")
            )
        if requested_size and tuple(requested_size) != tuple(size):
            raise UsageError(
                f"{self.name} takes only {size[0]} × {size[1]} pixels; leave the size out", Parameter("size")
            )
        return size

    def has_probability_activation(self, output: str) -> bool:
        """Return whether a sigmoid or softmax lies between the last layer with weights and `output`."""
        while output in self._producers:
            operator, source = self._producers[output]
            if operator in (*PROBABILITY_OPERATORS, *WEIGHTED_OPERATORS):
                return operator in PROBABILITY_OPERATORS
            output = "".join(source) or "\0"
        return False

    def run(self, crops: Sequence[NDArray[np.uint8]], config: ExternalOnnxConfig) -> NDArray[np.float64]:
        """Return the output `config.output`, with one row for each RGB crop."""
        if self.batch_size * crops[0].size > 3 * MAX_BATCH_PIXELS:
            raise SpooflensError(f"{self.name} takes more than {MAX_BATCH_PIXELS:,} pixels at once")
        rows = []
        for batch in iter_batches(crops, self.batch_size):
            pixels = self._preprocess(np.stack(batch), config)
            padded = np.resize(pixels, (self.batch_size, *pixels.shape[1:]))
            try:
                values = self._session.run({self._input.name: padded}, config.output)
                rows.append(np.asarray(values, np.float64).reshape(self.batch_size, -1)[: len(pixels)])
            except (GraphExecutionError, ValueError) as error:
                height, width = crops[0].shape[:2]
                raise SpooflensError(f"{self.name} fails on {width} × {height} pixels: {error}") from None
        return np.concatenate(rows)

    def list_score_outputs(self) -> list[str]:
        """Return the names of the outputs that have one row of floats per face, excluding labels, maps and
        dictionaries.
        """

        def is_row(shape: list[Any]) -> bool:
            return sum(dimension != 1 for dimension in shape[1:]) <= 1

        floats = [name for name, dtype in PIXEL_TYPES.items() if np.issubdtype(dtype, np.floating)]
        return [output.name for output in self._session.outputs if output.type in floats and is_row(output.shape or [])]

    def _preprocess(self, crops: NDArray[np.uint8], config: ExternalOnnxConfig) -> NDArray:
        pixels = crops.astype(np.float32)
        if self.channels == 1:
            pixels = np.rint(pixels @ LUMINANCE)[..., None]
        elif config.bgr:
            pixels = pixels[..., ::-1]
        pixels = (pixels * config.scale - np.array(config.mean)) / np.array(config.std)
        return (pixels.transpose(0, 3, 1, 2) if self.channels_first else pixels).astype(self.pixel_type)


def read_graph(file: Path, data_directory: Path | None = None) -> bytes:
    """Return the ONNX model in `file`, with its external data embedded.

    Args:
        file: The model.
        data_directory: Where its external data is, if not beside it.

    Raises:
        SpooflensError: The data is missing, lies outside the model's directory, or exceeds `MAX_GRAPH_BYTES`.
    """
    model = _parse_model(content := file.read_bytes(), file.name)
    tensors = list(filter(_is_external, _walk_messages(model)))
    directory, total_bytes = data_directory or file.parent, len(content)
    for tensor in tensors:
        location = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
        try:
            length = ExternalDataInfo(tensor).length
            total_bytes += length or (directory / location).stat().st_size
            if total_bytes >= MAX_GRAPH_BYTES:
                raise SpooflensError(f"{file.name} with its external data is larger than {MAX_GRAPH_BYTES >> 30} GiB")
            load_external_data_for_tensor(tensor, str(directory))  # it refuses links, and paths that lead outside
        except (onnx.checker.ValidationError, OSError, ValueError, RuntimeError):
            raise SpooflensError(
                f"{file.name} points to data in other files, and {location!r} is missing, truncated, or not a regular"
                " file in the model's directory; keep it beside the model, or export with external_data=False"
            ) from None
    return model.SerializeToString() if tensors else content


def _parse_model(content: bytes, name: str) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise SpooflensError(f"{name} is not an ONNX model, or it is truncated")
    return model


def _is_external(message: Message) -> TypeGuard[onnx.TensorProto]:
    return isinstance(message, onnx.TensorProto) and message.data_location == message.EXTERNAL


def _walk_messages(message: Message) -> Iterator[Message]:
    """Yield `message` and all nested ones: attributes, subgraphs and functions also hold tensors and nodes."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        if field.is_repeated:
            for child in getattr(message, field.name):
                yield from _walk_messages(child)
        elif message.HasField(field.name):
            yield from _walk_messages(getattr(message, field.name))
