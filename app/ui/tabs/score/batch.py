"""Incremental scoring of a batch of files into result cards."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.app.presentation.overlays import render_titled_overlays
from spooflens.app.services.calibration.corrections import was_fitted_on
from spooflens.app.services.explanations.explain import compute_quick_explanations
from spooflens.app.services.explanations.faces import list_scored_faces
from spooflens.app.services.models.model_store import open_model
from spooflens.app.ui.components.face_registry import FaceRegistry
from spooflens.app.ui.tabs.score.cards import FileCard, ScoreBatch, build_file_card
from spooflens.core.media.video.frame_reader import is_video_file
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.scoring.results import ScoredFile
from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.storage.workspace import Workspace

MAX_CARDS = 48
MAX_FACES_WITH_MAPS = 24


class ScoreBatchUpdate(NamedTuple):
    """A progress update for a batch of files that is being scored."""

    batch: ScoreBatch
    cards: list[FileCard]
    is_final: bool
    """True after the last verdict, and after the last map."""


def score_batch(
    workspace: Workspace, face_registry: FaceRegistry, batch: ScoreBatch, progress: ProgressCallback
) -> Generator[ScoreBatchUpdate, None, None]:
    """Score the batch's pending files, and then add the maps.

    Args:
        workspace: Holds the batch's model.
        face_registry: Assigns the face IDs that the cards' buttons hold.
        batch: The batch to score. Its existing rows are retained.
        progress: Receives the progress of model loading and of each video.

    Yields:
        An update after each file, and after each face's maps.
    """
    loaded_model = open_model(workspace, batch.model, progress)
    batch = replace(batch, model_hash=loaded_model.ref.hash)
    cards: list[FileCard] = []
    for file in _score_files(Pipeline(loaded_model.scorer), batch.pending_files, progress):
        named = replace(file, results=[replace(result, path=Path(result.path).name) for result in file.results])
        rows, done = [*batch.rows, *(result.as_dict() for result in named.results)], batch.done_count + 1
        batch = replace(batch, done_count=done, rows=rows, is_running=done < len(batch.files))
        if len(cards) < MAX_CARDS:
            cards.append(card := build_file_card(named, loaded_model.model_info))
            if file.file and card.faces:
                card.is_training_sample = was_fitted_on(workspace, loaded_model.model_info, file.file)
                for face_card, face in zip(card.faces, list_scored_faces(file.file, file), strict=True):
                    face_card.face_id = face_registry.register(face)
        yield ScoreBatchUpdate(batch, cards, not batch.is_running)
    face_cards = [face for card in cards for face in card.faces][:MAX_FACES_WITH_MAPS]
    for face_card in face_cards:
        overlays = render_titled_overlays(face_card.crop, compute_quick_explanations(loaded_model, face_card.crop))
        face_card.maps = [(title, to_data_uri(image)) for title, image in overlays]
        yield ScoreBatchUpdate(batch, cards, face_card is face_cards[-1])


def _score_files(pipeline: Pipeline, files: Sequence[Path], progress: ProgressCallback) -> Iterator[ScoredFile]:
    """Score consecutive photos in parallel, and each video alone, so that the progress is that of one file."""
    for is_video, group in groupby(files, _is_video):
        consecutive = list(group)
        for batch in [[file] for file in consecutive] if is_video else [consecutive]:
            yield from pipeline.score_files(batch, progress)


def _is_video(file: Path) -> bool:
    try:
        return is_video_file(file)
    except (UnreadableFileError, OSError):  # the pipeline reports it in the file's row
        return False
