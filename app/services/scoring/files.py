"""Scoring of files and directories, without storing anything."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from spooflens.app.services.scoring.model_lookup import locate_model
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.inference.model_loader import open_model_ref
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.scoring.results import Result
from spooflens.core.utils.file_search import SkippedFiles, find_files
from spooflens.core.utils.progress import ProgressCallback, null_progress

if TYPE_CHECKING:
    from spooflens.data_catalog.storage.workspace import Workspace

MAX_COUNTED_FILES = 20_000  # for the progress bar; a longer search would delay the first row


def load_pipeline(
    model: str | ModelRef, workspace: "Workspace | None" = None, progress: ProgressCallback = null_progress
) -> Pipeline:
    """Load a model and its detector as a scoring pipeline.

    Args:
        model: A `ModelRef`, or a name or path that `locate_model` accepts.
        workspace: The workspace in which to look up a name. The default is the one in SPOOFLENS_HOME.
        progress: Receives download and conversion progress.
    """
    loaded = open_model_ref(locate_model(model, workspace) if isinstance(model, str) else model, progress)
    return Pipeline(loaded.scorer, loaded.detector)


def score_paths(
    pipeline: Pipeline,
    paths: Iterable[Path],
    progress: ProgressCallback = null_progress,
    skipped_files: SkippedFiles | None = None,
    should_score: Callable[[Path], bool] = lambda file: True,
) -> Iterator[Result]:
    """Yield the results of the files under `paths`, in order, then an `error` result for each unreachable path.

    Args:
        pipeline: Scores the files.
        paths: Files, and directories to search. Only a list is counted in advance for `progress`.
        progress: The progress callback.
        skipped_files: Collects what the directory search skips.
        should_score: A filter that is called exactly once for each file, in order.
    """
    skipped_files = skipped_files or SkippedFiles()
    files = filter(should_score, (file for path in paths for file in _expand_path(path, skipped_files)))
    counted_files = list(islice(files, MAX_COUNTED_FILES if isinstance(paths, list) else 0))
    total = len(counted_files) if len(counted_files) < MAX_COUNTED_FILES else 0
    for completed_count, scored in enumerate(pipeline.score_files(chain(counted_files, files), progress), start=1):
        progress("Scoring", completed_count, total)
        yield from scored.results
    for path in filter(should_score, skipped_files.unreachable):
        yield Result(str(path), "error", error=skipped_files.unreachable[path])


def _expand_path(path: Path, skipped_files: SkippedFiles) -> Iterator[Path]:
    """Yield the media files in a directory, or else `path` itself, so that an empty directory gets a result."""
    files = find_files(path, skipped_files=skipped_files) if os.path.isdir(path) else iter(())  # noqa: PTH112
    if first_file := next(files, None):
        yield from chain([first_file], files)
    elif path not in skipped_files.unreachable:
        yield path
