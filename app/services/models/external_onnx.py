"""Add an external ONNX model to a workspace, and check it on the example images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spooflens.app.services.datasets.demo import ensure_example_images
from spooflens.app.services.models.files import check_file_size, store_model_bytes
from spooflens.core.checkpoints.external_onnx_config import ExternalOnnxConfig, OutputKind
from spooflens.core.checkpoints.metadata import EXTERNAL_ONNX_ARCH, CheckpointMetadata
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import CropShape
from spooflens.core.scoring.external_onnx.checkpoint import serialize_external_model
from spooflens.core.scoring.external_onnx.graph import MAX_GRAPH_BYTES, ExternalOnnxGraph, read_graph
from spooflens.core.scoring.external_onnx.sanity_checks import find_score_warnings
from spooflens.core.scoring.external_onnx.scorer import ExternalOnnxScorer, resolve_config
from spooflens.core.scoring.face_extraction import extract_faces
from spooflens.core.scoring.scorer import sigmoid
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.labels import LIVE, Label, get_verdict
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.storage.models import check_model_name
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class ExampleScore:
    """The model's result on one example image, with the crop that it was given."""

    image_name: str
    label: str
    verdict: Label
    p_live: float
    crop: Crop


@dataclass(frozen=True)
class ExternalOnnxReport:
    """The result of `add_onnx`.

    Attributes:
        name: The model's name in the workspace.
        description: The preprocessing and the interpretation of the output, in English.
        examples: The scores of the example images.
        warnings: Signs that the preprocessing or the output settings are wrong.
    """

    name: str
    description: str
    examples: list[ExampleScore]
    warnings: list[str]

    def save_crops(self, file: Path) -> None:
        """Write the examples' crops to `file` as one image, side by side in the order of `examples`."""
        with atomic_write(file) as temporary_path:
            Image.fromarray(np.hstack([example.crop for example in self.examples])).save(temporary_path)


def add_onnx(
    workspace: Workspace,
    file: Path | str,
    name: str | None = None,
    *,
    margin: float,
    live_index: int,
    shape: CropShape = "box",
    size: int | Sequence[int] | None = None,
    bgr: bool = False,
    scale: float | None = None,
    mean: float | Sequence[float] = 0,
    std: float | Sequence[float] = 1,
    output: str = "",
    output_kind: OutputKind | None = None,
    spoof_score: bool = False,
    threshold: float = 0.5,
    data_directory: Path | None = None,
    replace: bool = False,
    progress: ProgressCallback = null_progress,
) -> ExternalOnnxReport:
    """Validate an external ONNX model, score the example images with it, and register it in `workspace`.

    A pixel from 0 to 255 is passed to the graph as `(pixel * scale - mean) / std`.

    Args:
        workspace: Receives the model.
        file: The ONNX file. External data in its directory is embedded.
        name: The model's name. The default is the stem of `file`.
        margin: The side of the crop, in face sizes.
        live_index: The index of the live class in the output, from 0.
        shape: The shape of the crop.
        size: A side, or a width and a height, in pixels. Required if the graph's input size is dynamic.
        bgr: Whether the graph expects BGR channel order.
        scale: Multiplies each pixel. The default is 1/255 for a float input and 1 for a uint8 input.
        mean: Subtracted after scaling: one value, or one for each channel.
        std: Divides after that: one value, or one for each channel.
        output: The name of the output with the class scores. Detected if empty.
        output_kind: `"logits"` or `"probabilities"`. Detected if None.
        spoof_score: Whether the output is a single value that is high for attacks.
        threshold: The lowest `p_live` that gives the verdict `live`.
        replace: Whether to replace a model that has this name.
        progress: Called at the start of each stage.

    Raises:
        UsageError: An option does not match the graph.
        SpooflensError: The graph is invalid or unsupported, or `name` is in use.
    """
    file = Path(file)
    name = check_model_name(workspace, name or file.stem, replace)
    check_file_size(file, MAX_GRAPH_BYTES)
    progress("Checking the model", 0, 0)
    graph = ExternalOnnxGraph(content := read_graph(file, data_directory), file.name)
    width, height = graph.resolve_crop_size(None if size is None else np.resize(size, 2).tolist())
    if scale is None:
        scale = 1 if graph.pixel_type == np.uint8 else ExternalOnnxConfig().scale
    normalization = {"scale": scale, "mean": np.ravel(mean).tolist(), "std": np.ravel(std).tolist()}
    config = ExternalOnnxConfig().with_changes(
        bgr=bgr, output=output, live_index=live_index, spoof_score=spoof_score, **normalization
    )
    model_config = ModelConfig(arch=EXTERNAL_ONNX_ARCH, backbone="own").with_changes(
        margin=margin, shape=shape, crop_size=width
    )
    metadata = CheckpointMetadata(spec=model_config, backbone_fingerprint="", provenance={"graph": file.name})
    metadata = metadata.with_changes(
        threshold=threshold, graph=config.with_changes(crop_height=None if height == width else height)
    )
    progress("Trying it on the examples", 0, 0)
    metadata, examples, warnings = _score_examples(workspace, graph, metadata, output_kind)
    store_model_bytes(workspace, name, serialize_external_model(content, metadata), replace)
    return ExternalOnnxReport(name, _describe_config(metadata), examples, warnings)


def _score_examples(
    workspace: Workspace, graph: ExternalOnnxGraph, metadata: CheckpointMetadata, output_kind: OutputKind | None
) -> tuple[CheckpointMetadata, list[ExampleScore], list[str]]:
    assert metadata.graph
    images, crop_spec = ensure_example_images(workspace), metadata.model_info.crop_spec
    crops = {image.stem: track[0].crop for image in images for track in extract_faces(image, [crop_spec]).tracks[:1]}
    config = resolve_config(graph, metadata.graph, list(crops.values()), output_kind)
    logits = ExternalOnnxScorer(graph, config, metadata.model_info).compute_logits(list(crops.values()))
    examples = [
        ExampleScore(image, image.partition("-")[0], get_verdict(p_live, metadata.threshold), p_live, crop)
        for (image, crop), p_live in zip(crops.items(), sigmoid(logits).tolist(), strict=True)
    ]
    is_live = np.array([example.label == LIVE for example in examples])
    return (
        metadata.with_changes(graph=config),
        examples,
        find_score_warnings(logits - metadata.model_info.threshold_logit, is_live),
    )


def _describe_config(metadata: CheckpointMetadata) -> str:
    config, crop_spec = metadata.graph, metadata.model_info.crop_spec
    assert config
    pixel_range = (np.array([[0], [255 * config.scale]]) - config.mean) / config.std
    class_description = "one score for attacks" if config.spoof_score else f"live at index {config.live_index}"
    return (
        f"It sees a {crop_spec.shape} crop of {crop_spec.margin:g} face sizes,"
        f" as {' × '.join(map(str, crop_spec.output_size))}"
        f" {'BGR' if config.bgr else 'RGB'} pixels from {pixel_range.min():.3g} to {pixel_range.max():.3g}."
        f" Its output {config.output!r} is read as {config.output_kind}, with {class_description}."
    )
