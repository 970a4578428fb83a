"""The model file of an external ONNX model: the usual metadata, and the graph's bytes as the only tensor."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from spooflens.core.checkpoints.external_onnx_config import ExternalOnnxConfig
from spooflens.core.checkpoints.metadata import CheckpointMetadata
from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.checkpoints.serialization import serialize_checkpoint
from spooflens.core.scoring.external_onnx.graph import ExternalOnnxGraph
from spooflens.core.scoring.external_onnx.scorer import ExternalOnnxScorer
from spooflens.core.utils.errors import SpooflensError

GRAPH_TENSOR_NAME = "graph"


def serialize_external_model(graph: bytes, metadata: CheckpointMetadata) -> bytes:
    """Return the bytes of a model file that contains the serialized ONNX model `graph`."""
    return serialize_checkpoint({GRAPH_TENSOR_NAME: np.frombuffer(graph, np.uint8)}, metadata)


def open_external_model(file: Path, config: ExternalOnnxConfig, model_info: ModelInfo) -> ExternalOnnxScorer:
    """Return the scorer for the model file `file`. The graph is untrusted, so it is validated on every load."""
    if (content := load_file(file).get(GRAPH_TENSOR_NAME)) is None:
        raise SpooflensError(f"{file.name} lacks its ONNX graph; get a new copy")
    return ExternalOnnxScorer(ExternalOnnxGraph(content.tobytes(), "the model's graph"), config, model_info)
