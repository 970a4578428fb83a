"""Load model files into a process-wide cache. Torch is imported only when a torch network is needed."""

import threading
from functools import cache, partial
from typing import TYPE_CHECKING

from spooflens.core.checkpoints.architectures import get_architecture
from spooflens.core.checkpoints.metadata import CheckpointMetadata, read_verified_metadata
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.detection.detector import Detector, get_default_detector
from spooflens.core.detection.mtcnn import Mtcnn
from spooflens.core.inference.onnx_backend import OnnxScorer, load_onnx_network, open_onnx_export
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.onnx.export import EXPORT_SUFFIX
from spooflens.core.scoring.scorer import CropScorer
from spooflens.core.utils.engine_options import can_use_gpu, get_requested_engine, require_torch
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.core.utils.shared_cache import SharedCache

if TYPE_CHECKING:
    from spooflens.core.inference.torch_backend import Engine
    from spooflens.core.models.trained_model import TrainedModel

MODEL_CACHE_SIZE = 3


class LoadedModel:
    """A model file that is ready to score. Its torch network is loaded on first use, unless scoring needs it.

    Create one with `open_model_ref`. It is shared between sessions: copy a module before modifying or hooking it.

    Attributes:
        ref: The model's name, content hash and file.
        model_info: The model's crop spec, threshold, capabilities and provenance.
        scorer: Maps crops to logits.
    """

    def __init__(self, ref: ModelRef, engine_name: str | None, progress: ProgressCallback) -> None:
        self.ref, self._engine_name = ref, engine_name
        self._get_onnx_network = cache(partial(load_onnx_network, ref.file, ref.hash, progress))
        self._torch_model: tuple[TrainedModel, Engine] | None = None
        self._load_lock = threading.Lock()
        self._embedded_detector: Detector | None = None
        self.scorer: CropScorer
        if ref.file.suffix.lower() == EXPORT_SUFFIX:
            self.scorer, detector_graphs = open_onnx_export(ref.file)
            self.model_info, self._embedded_detector = self.scorer.model_info, Mtcnn(detector_graphs)
        else:
            metadata = read_verified_metadata(ref.file)
            self.model_info = metadata.model_info
            self.scorer = self._create_scorer(metadata, progress)

    @property
    def crop_spec(self) -> CropSpec:
        return self.model_info.crop_spec

    @property
    def detector(self) -> Detector:
        """The detector that an export embeds, or else the default one."""
        return self._embedded_detector or get_default_detector()

    @property
    def model(self) -> "TrainedModel":
        """The torch model. Call `model_info.require("gradients", ...)` first, so that an error names the operation."""
        return self._load_torch_model()[0]

    @property
    def engine(self) -> "Engine":
        """The engine that runs the torch model."""
        return self._load_torch_model()[1]

    def _create_scorer(self, metadata: CheckpointMetadata, progress: ProgressCallback) -> CropScorer:
        """Select the runtime for a checkpoint. No other code makes this choice."""
        if metadata.graph:
            from spooflens.core.scoring.external_onnx.checkpoint import open_external_model

            return open_external_model(self.ref.file, metadata.graph, self.model_info)
        has_graph_builder = get_architecture(metadata.spec.arch).graph
        is_int8_default = has_graph_builder and self._engine_name is None and not can_use_gpu()
        if self._engine_name != "int8" and not is_int8_default:
            require_torch("this engine or device" if has_graph_builder else f"a {metadata.spec.arch} model")
            _, engine = self._load_torch_model(progress)
            if engine.name != "int8":  # it is int8 after all if the GPU turned out to be unusable
                return engine
        return OnnxScorer(self._get_onnx_network().run, self.model_info)

    def _load_torch_model(self, progress: ProgressCallback = null_progress) -> tuple["TrainedModel", "Engine"]:
        self.model_info.require("gradients", "adaptation")
        from spooflens.core.inference.torch_backend import Engine
        from spooflens.core.models.devices import select_thread_safe_device
        from spooflens.core.models.trained_model import load_model

        with self._load_lock:
            if self._torch_model is None:
                model = load_model(self.ref.file, progress)
                network = model.network.to(select_thread_safe_device())
                self._torch_model = model, Engine(network, self._engine_name, self._get_onnx_network, self.model_info)
            return self._torch_model


_model_cache: SharedCache[LoadedModel] = SharedCache(MODEL_CACHE_SIZE)


def open_model_ref(
    model_ref: ModelRef, progress: ProgressCallback = null_progress, engine: str | None = None
) -> LoadedModel:
    """Return the loaded model, from the cache if it was used recently or is still referenced.

    Args:
        model_ref: A checkpoint, an external ONNX model's checkpoint, or an export.
        progress: Called during the backbone download and the ONNX conversion.
        engine: `"int8"`, `"bf16"` or `"fp32"`. The default is `SPOOFLENS_ENGINE`, or else the fastest.

    Raises:
        UsageError: `engine` is unknown, or needs PyTorch and it is not installed.
        SpooflensError: The file is missing or corrupt.
    """
    engine = get_requested_engine(engine)

    def load_file() -> LoadedModel:
        verify_model_file(model_ref)
        return LoadedModel(model_ref, engine, progress)

    return _model_cache.get_or_load((model_ref, engine), load_file)


def verify_model_file(model_ref: ModelRef) -> None:
    """Raise `SpooflensError` unless the file has the hash in `model_ref`. This covers format 1 too."""
    if not model_ref.file.is_file() or compute_content_hash(model_ref.file) != model_ref.hash:
        raise SpooflensError(
            f"the file of the model {model_ref.name!r} is missing or damaged; add a copy, or create it again"
        )
