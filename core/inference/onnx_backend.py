"""The ONNX Runtime backend, for converted model files and for exports."""

import base64
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.onnx.export import CHECKSUM_LENGTH, DETECTOR_KEY_PREFIX, compute_export_checksum
from spooflens.core.onnx.graph_cache import OnnxGraphs, get_or_convert_graphs
from spooflens.core.onnx.onnx_network import OnnxNetwork, run_per_sample
from spooflens.core.onnx.session import LOAD_ERRORS, Arrays, OnnxSession
from spooflens.core.scoring.scorer import BATCH_SIZE, CropScorer
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress


def load_onnx_network(file: Path, content_hash: str, progress: ProgressCallback = null_progress) -> OnnxNetwork:
    """Return the int8 ONNX network of the model file `file`. The conversion is cached on disk under `content_hash`."""

    def convert() -> dict[str, bytes]:
        from spooflens.core.inference.onnx_conversion import convert_file

        return convert_file(file, progress=progress).serialize_stages()

    return OnnxNetwork(get_or_convert_graphs(content_hash, convert))


class OnnxScorer(CropScorer):
    """A scorer that runs entirely on ONNX Runtime.

    Args:
        run: Maps `crops` to `logits`, and also to `features` if `model_info` has that capability.
        model_info: The model's crop spec, threshold and capabilities.
        engine: The name of the numeric precision.
    """

    def __init__(self, run: Callable[[Arrays], Arrays], model_info: ModelInfo, engine: str = "int8") -> None:
        self._run, self.model_info, self.engine = run, model_info, engine

    def compute_logits(self, crops: Sequence[Crop]) -> Floats:
        return np.concatenate([_get_live_logits(outputs) for outputs in self._run_batches(crops)])

    def compute_logits_and_features(
        self, crops: Sequence[Crop], progress: ProgressCallback = null_progress
    ) -> tuple[Floats, Floats]:
        batches = list(self._run_batches(crops, progress))
        features = np.concatenate([outputs["features"] for outputs in batches], dtype=np.float64)
        return np.concatenate([_get_live_logits(outputs) for outputs in batches]), features

    def _run_batches(self, crops: Sequence[Crop], progress: ProgressCallback = null_progress) -> Iterator[Arrays]:
        for batch in iter_batches(crops, BATCH_SIZE, progress):
            yield self._run({"crops": np.stack(batch)})


def _get_live_logits(outputs: Arrays) -> Floats:
    spoof, live = outputs["logits"].T
    return (live - spoof).astype(np.float64)


def open_onnx_export(path: Path) -> tuple[OnnxScorer, OnnxGraphs]:
    """Return the scorer and the detector graphs of a file that `write_export` wrote.

    Raises:
        SpooflensError: The file's checksum does not match, or its format is newer.
    """
    content = memoryview(path.read_bytes())
    if compute_export_checksum(content[:-CHECKSUM_LENGTH]) != content[-CHECKSUM_LENGTH:]:
        raise SpooflensError(
            f"{path.name} is damaged, or this release did not export it; export it again, or add it with `models add`"
        )
    del content
    try:
        session = OnnxSession(path)
        metadata = session.metadata
        model_info = ModelInfo(
            CropSpec(float(metadata["margin"]), metadata["shape"], int(metadata["crop_size"])),
            float(metadata["threshold"]),
        )
        scorer = OnnxScorer(lambda arrays: run_per_sample(session.run, arrays), model_info, metadata["engine"])
    except (*LOAD_ERRORS, KeyError, ValueError):
        raise SpooflensError(f"{path.name} is from a later release; upgrade spooflens to open it") from None
    graphs = {
        name.removeprefix(DETECTOR_KEY_PREFIX): text
        for name, text in metadata.items()
        if name.startswith(DETECTOR_KEY_PREFIX)
    }
    return scorer, {name: base64.b64decode(text) for name, text in graphs.items()}
