"""Convert a torch network to ONNX with `torch.onnx.export`, for the architectures that have no graph builder."""

import io
import tempfile
import threading
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import onnx
import onnxruntime
import torch
from onnx import compose, helper
from torch import Tensor, nn

from spooflens.core.models.base import Network, Tensors
from spooflens.core.onnx.conversion import PROGRESS_LABEL, BaseConversion
from spooflens.core.onnx.graph_builder import DYNAMIC_BATCH_AXIS, IR_VERSION, OPSETS
from spooflens.core.onnx.graph_quantization import quantize_token_matmuls, remove_unused_values
from spooflens.core.onnx.quantization import generate_calibration_crops
from spooflens.core.onnx.session import INPUT_PREFIX
from spooflens.core.utils.progress import ProgressCallback, null_progress

_export_lock = threading.Lock()  # the exporter keeps its state in module globals


class TorchConversion(BaseConversion):
    """A network's trunk, neck and head as ONNX graphs that are traced from its torch modules.

    Args:
        network: The network to convert. It is not modified.
        int8: Quantize the linear layers that the trunk and neck apply to token sequences. Convolutions and the head
            stay in float32, so a ResNet is not quantized.
        progress: Called before each stage.
    """

    def __init__(self, network: Network, int8: bool = True, progress: ProgressCallback = null_progress) -> None:
        network = network.copy_with_shared_weights().eval()

        def run_head(inputs: Tensors) -> Tensors:
            head_output = network.head(inputs)
            return {"logits": head_output.logits, "features": network.head.get_features(inputs, head_output)}

        stages: dict[str, Callable[[Tensors], Tensors]] = {
            "trunk": lambda inputs: network.trunk(network.preprocess(inputs["crops"])),
            "neck": network.neck,
            "head": run_head,
        }
        tensors = {"crops": torch.from_numpy(generate_calibration_crops(network.config.crop_size)).to(network.device)}
        self._stages: dict[str, onnx.ModelProto] = {}
        for stage_index, (name, run_stage) in enumerate(stages.items()):
            progress(PROGRESS_LABEL, stage_index, len(stages))
            model, outputs = _export_stage(network, run_stage, tensors)
            if int8 and name != "head":
                arrays = {INPUT_PREFIX + key: tensor.numpy(force=True) for key, tensor in tensors.items()}
                quantize_token_matmuls(model, arrays)
            _set_opsets(model)
            self._stages[name], tensors = model, outputs

    def serialize_stages(self) -> dict[str, bytes]:
        return {name: model.SerializeToString() for name, model in self._stages.items()}

    def serialize_model(self, metadata: Mapping[str, str]) -> bytes:
        graph = onnx.GraphProto(name="spooflens")
        graph.input.append(self._stages["trunk"].graph.input[0])
        graph.input[0].name, previous_prefix = "crops", ""
        for name, model in self._stages.items():
            for value in model.graph.input:
                source = previous_prefix + value.name.removeprefix(INPUT_PREFIX)
                graph.node.append(helper.make_node("Identity", [source], [f"{name}/{value.name}"]))
            stage = compose.add_prefix_graph(model.graph, previous_prefix := f"{name}/")
            graph.node.extend(stage.node)
            graph.initializer.extend(stage.initializer)
        graph.node.extend(
            [
                helper.make_node("Identity", ["head/logits"], ["logits"]),
                helper.make_node("Constant", [], ["class_signs"], value_floats=[-1.0, 1.0]),
                helper.make_node("MatMul", ["logits", "class_signs"], ["live_logit"]),
                helper.make_node("Sigmoid", ["live_logit"], ["p_live"]),
            ]
        )
        shapes: dict[str, list[str | int]] = {"p_live": [DYNAMIC_BATCH_AXIS[0]], "logits": [DYNAMIC_BATCH_AXIS[0], 2]}
        for name, shape in shapes.items():
            graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        remove_unused_values(graph)
        _set_opsets(model := helper.make_model(graph))
        helper.set_model_props(model, dict(metadata))
        return model.SerializeToString()


class _StageModule(nn.Module):
    """Adapts a function on named tensors to the positional inputs and outputs that the exporter needs."""

    def __init__(self, network: Network, run_stage: Callable[[Tensors], Tensors], input_names: list[str]) -> None:
        super().__init__()
        self.network, self.run_stage, self.input_names = network, run_stage, input_names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.run_stage(dict(zip(self.input_names, tensors, strict=True))).values())


@torch.no_grad()
def _export_stage(
    network: Network, run_stage: Callable[[Tensors], Tensors], inputs: Tensors
) -> tuple[onnx.ModelProto, Tensors]:
    """Return the graph of `run_stage`, and its outputs for the example `inputs`."""
    outputs, input_names = run_stage(inputs), [INPUT_PREFIX + name for name in inputs]
    with _export_lock, warnings.catch_warnings(action="ignore"):
        # The TorchScript exporter is deprecated, but its successor needs onnxscript as another dependency.
        torch.onnx.export(
            _StageModule(network, run_stage, list(inputs)).eval(),
            tuple(inputs.values()),
            content := io.BytesIO(),  # type: ignore[arg-type]
            input_names=input_names,
            output_names=list(outputs),
            dynamic_axes=dict.fromkeys([*input_names, *outputs], DYNAMIC_BATCH_AXIS),
            opset_version=OPSETS[0].version,
            dynamo=False,
        )
    model = _fold_constants(content.getvalue())
    # The exporter drops unused inputs, but each stage is given all outputs of the previous one.
    used_names = {value.name for value in model.graph.input}
    for name, tensor in zip(input_names, inputs.values(), strict=True):
        if name not in used_names:
            shape = [DYNAMIC_BATCH_AXIS[0], *tensor.shape[1:]]
            model.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
    return model, outputs


def _fold_constants(content: bytes) -> onnx.ModelProto:
    """Precompute what does not depend on the input, such as all of CoOp's text encoder."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # standard operators only
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "stage.onnx"))
        # That fusion would turn the MatMul nodes that are quantized next into Gemm nodes.
        onnxruntime.InferenceSession(
            content, options, ["CPUExecutionProvider"], disabled_optimizers=["MatMulAddFusion"]
        )
        return onnx.load(options.optimized_model_filepath)


def _set_opsets(model: onnx.ModelProto) -> None:
    domains = {"", *(node.domain for node in model.graph.node)}
    model.ClearField("opset_import")
    model.opset_import.extend(opset for opset in OPSETS if opset.domain in domains)
    model.ir_version = IR_VERSION
