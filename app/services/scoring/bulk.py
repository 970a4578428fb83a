"""Streaming, sharded and resumable scoring of any number of files."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from spooflens.app.services.scoring.files import score_paths
from spooflens.app.services.scoring.path_lists import CompletedFiles, Shard
from spooflens.app.services.scoring.result_file import ResultFile
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.scoring.results import Result
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.file_search import SkippedFiles
from spooflens.core.utils.progress import ProgressCallback, null_progress

VERIFIED_FILE_COUNT = 3  # files rescored on resume, to verify that the model is the same
MAX_ODDS_RATIO = 1.05


@dataclass
class BulkScoringJob:
    """One run of `spooflens score`, with the counters for its summary.

    Attributes:
        pipeline: Scores the files.
        shard: The subset of the files that this job scores.
        progress: The progress callback.
        skipped_files: What the directory search skipped.
    """

    pipeline: Pipeline
    shard: Shard = field(default_factory=Shard)
    progress: ProgressCallback = null_progress
    skipped_files: SkippedFiles = field(default_factory=SkippedFiles)
    row_counts: Counter[str] = field(default_factory=Counter)
    """Row counts by verdict, or by status if there is none. They include the rows of a resumed file."""
    unrequested_file_count: int = 0
    """The number of files that have rows in a resumed file but were not requested in this run."""

    def iter_results(self, paths: Iterable[Path], output_file: ResultFile | None = None) -> Iterator[Result]:
        """Score the files that have no rows in `output_file` yet.

        Args:
            paths: Files, and directories to search.
            output_file: The file to resume. Each result is appended to it before it is yielded.

        Raises:
            SpooflensError: The existing rows were written by another model or engine.
        """
        completed_files, positions = self._resume(output_file) if output_file else CompletedFiles(()), count(1)

        def should_score(file: Path) -> bool:
            return self.shard.contains(next(positions)) and not completed_files.pop_path(file)

        for result in score_paths(self.pipeline, paths, self.progress, self.skipped_files, should_score):
            self._record_result(result, output_file)
            yield result
        self.unrequested_file_count = len(completed_files)

    def format_summary(self, output_path: Path) -> str:
        """Return a message with the row counts of `output_path`."""
        counts = ", ".join(f"{row_count:,} {kind}" for kind, row_count in sorted(self.row_counts.items()))
        unrequested_message = (
            f" {self.unrequested_file_count:,} of its files were not asked for this time."
            if self.unrequested_file_count
            else ""
        )
        return f"{output_path} has {self.row_counts.total():,} rows{counts and ': '}{counts}.{unrequested_message}"

    def _record_result(self, result: Result, output_file: ResultFile | None = None) -> None:
        self.row_counts[result.verdict or result.status] += 1
        if output_file:
            output_file.append(result)

    def _resume(self, output_file: ResultFile) -> CompletedFiles:
        """Return the files that are already scored. The last one is rescored, since some of its rows may be missing."""
        last_file_rows: list[Result] = []
        rows_to_verify: deque[Result] = deque(maxlen=VERIFIED_FILE_COUNT)

        def iter_completed_paths() -> Iterator[str]:
            for row in output_file.read_results():
                self._record_result(row)
                if (
                    last_file_rows
                    and row.path == last_file_rows[0].path
                    and row.box
                    and row.box != last_file_rows[0].box
                ):
                    last_file_rows.append(row)
                    continue
                last_file_rows[:] = [row]
                rows_to_verify.extend([row] if row.status == "ok" else [])
                yield row.path

        completed_files = CompletedFiles(iter_completed_paths())
        rescored = {row.path: self.pipeline.score(Path(row.path), row.path).results for row in rows_to_verify}
        matches = [
            _is_same_score(row, rescored[row.path][0]) for row in rows_to_verify if rescored[row.path][0].status == "ok"
        ]
        if matches and not any(matches):
            raise SpooflensError(
                "the earlier rows are from another model or engine; resume with that one, or replace them",
                Parameter("replace"),
            )
        if last_file_rows and last_file_rows[0].status == "ok":
            for result in rescored[last_file_rows[0].path][len(last_file_rows) :]:
                self._record_result(result, output_file)
        return completed_files


def _is_same_score(first: Result, second: Result) -> bool:
    """Return whether the thresholds are equal and the odds differ by a factor of at most `MAX_ODDS_RATIO`."""
    first_score, second_score = first.p_live or 0, second.p_live or 0
    numerator, denominator = first_score * (1 - second_score), second_score * (1 - first_score)
    return first.threshold == second.threshold and max(numerator, denominator) <= MAX_ODDS_RATIO * min(
        numerator, denominator
    )
