"""Create a `StreamPlayer` from the source, model and methods selected in the UI."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams import sources
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.player import StreamPlayer
from spooflens.app.services.streams.stream import AdaptationStream
from spooflens.core.adaptation.registry import apply_setting_changes, find_method
from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class DatasetSourceConfig:
    """Configures a stream of dataset samples."""

    names: Sequence[str]
    order: str = "shuffled"
    seed: int = 0


@dataclass(frozen=True)
class VideoSourceConfig:
    """Configures a stream of frames from a video file."""

    file: Path
    label: str | None = None
    record: bool = False


@dataclass(frozen=True)
class WebcamSourceConfig:
    """Configures a stream of webcam frames."""

    record: bool = False


SourceConfig = DatasetSourceConfig | VideoSourceConfig | WebcamSourceConfig


def start_player(
    workspace: Workspace,
    source_config: SourceConfig,
    model: str,
    methods: Sequence[str],
    changes: dict[str, Any],
    label_budget: int = 0,
) -> StreamPlayer:
    """Start a stream, and return its player.

    Args:
        workspace: Holds the datasets and receives the runs.
        source_config: The source of the faces.
        model: The name of the source model.
        methods: Registered method names only, so that text from the UI can never execute a file.
        changes: Overrides for the methods' settings.
        label_budget: The maximum number of labels to query.
    """
    adaptation_methods = apply_setting_changes([find_method(name) for name in methods], changes)
    encoder = BatchEncoder(open_model(workspace, model))
    return StreamPlayer.from_stream(
        workspace,
        AdaptationStream(
            workspace,
            encoder,
            _create_source(workspace, source_config, encoder),
            adaptation_methods,
            label_budget=label_budget,
        ),
    )


def _create_source(
    workspace: Workspace, source_config: SourceConfig, encoder: BatchEncoder
) -> sources.DatasetSource | sources.FrameSource:
    crop_spec = encoder.loaded.crop_spec
    if isinstance(source_config, WebcamSourceConfig):
        return sources.create_webcam_source(crop_spec, source_config.record)
    if isinstance(source_config, VideoSourceConfig):
        return sources.create_video_source(source_config.file, crop_spec, source_config.label, source_config.record)
    datasets = find_datasets(workspace, source_config.names)
    samples = load_samples(workspace, datasets, crop_spec)
    return sources.create_dataset_source(encoder, datasets, samples, source_config.order, source_config.seed)
