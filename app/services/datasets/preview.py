"""Preview an import from the source's file names and list files, without decoding any image."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from spooflens.app.services.datasets.browse import HEADINGS, MAX_LISTED
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets.contents import UNLABELED
from spooflens.data_catalog.importers.archives import unpack_archive
from spooflens.data_catalog.importers.source_scanner import ImportOptions, ScanSummary, SourceScanner
from spooflens.data_catalog.storage.workspace import Workspace

LONG_IMPORT_IMAGE_COUNT = 500
IMAGES_PER_VIDEO = 16

ResultT = TypeVar("ResultT")


@dataclass(frozen=True)
class ImportPreview:
    """The labels, splits and skipped files that an import would produce."""

    source: str
    format_title: str
    scan: ScanSummary
    root: Path
    """The common prefix of the paths in `scan`."""

    @property
    def files(self) -> int:
        return self.scan.counts.total()

    @property
    def is_long(self) -> bool:
        """Whether the estimated image count exceeds LONG_IMPORT_IMAGE_COUNT."""
        return self.files + IMAGES_PER_VIDEO * self.scan.video_count > LONG_IMPORT_IMAGE_COUNT

    @property
    def message(self) -> str:
        return (
            f"Read as {self.format_title}, {self.source} has {self.files:,} files to import. Nothing is imported yet."
        )

    @property
    def table(self) -> tuple[list[str], list[list[Any]]]:
        """The header, and one row for each label with its file count in each split."""
        counts = self.scan.counts
        splits = [split for split in ("train", "dev", "test", None) if any(key[1] == split for key in counts)]
        labels = [LIVE, SPOOF, *([None] if self.scan.unlabeled_examples else [])]
        rows = [[label or UNLABELED, *(counts[label, split] for split in splits)] for label in labels]
        return ["label", *(split or "no split" for split in splits)], rows

    @property
    def details(self) -> list[tuple[str, str]]:
        """`(heading, text)` rows: the inferred metadata, and the unlabeled, skipped and ignored files."""
        scan = self.scan
        lines = [(HEADINGS[facet], _format_top_counts(values)) for facet, values in scan.facets.items() if values]
        if scan.unlabeled_examples:
            count = sum(files for (label, _), files in scan.counts.items() if label is None)
            lines.append(
                ("Unlabelled", f"{count:,}, such as {', '.join(map(self._format_path, scan.unlabeled_examples))}")
            )
        for reason, (first, count) in scan.skipped.items():
            others = f" and {count - 1:,} more" if count > 1 else ""
            lines.append(("Skipped", f"{self._format_path(first)}{others}: {reason}"))
        if scan.ignored_by_suffix:
            suffixes = Counter({suffix or "no suffix": count for suffix, count in scan.ignored_by_suffix.items()})
            lines.append(("Passed over", _format_top_counts(suffixes)))
        return lines

    def _format_path(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()


def _format_top_counts(values: Counter[str]) -> str:
    listed = ", ".join(f"{value} ({files:,})" for value, files in values.most_common(MAX_LISTED))
    return listed + (f" and {len(values) - MAX_LISTED:,} more" if len(values) > MAX_LISTED else "")


def preview_import(
    workspace: Workspace,
    path: Path | str,
    *,
    within: Sequence[Path] | None = None,
    progress: ProgressCallback = null_progress,
    **options: Any,
) -> ImportPreview:
    """Report what `import_dataset` would import, without decoding images or modifying the workspace.

    Args:
        workspace: Its directory is excluded from the scan if the source contains it.
        path: A directory, a `.zip` archive, a CSV list or a Parquet file.
        within: If given, files outside these directories are skipped.
        progress: Called with the stage, the completed count and the total.
        **options: Fields of `ImportOptions`, as for `import_dataset`.

    Returns:
        The detected format, and the file counts by label and split.

    Raises:
        SpooflensError: The source is missing, invalid or has no images or videos.
    """
    source_path, settings = Path(path).expanduser().resolve(), ImportOptions(**options)
    with tempfile.TemporaryDirectory() as temporary_directory:
        source = source_path
        if source_path.suffix.lower() == ".zip" and source_path.is_file():
            source = Path(temporary_directory).resolve()
            within = [source]
            unpack_archive(source_path, source, progress, skip_media_content=True)
        scanner = SourceScanner(source, settings, within, excluded_directory=workspace.root)
        root = source if source.is_dir() else source.parent
        return ImportPreview(source_path.name, scanner.format.title, scanner.scan(progress), root)


def import_or_preview(
    workspace: Workspace, import_function: Callable[..., ResultT], path: Path, name: str, replace: bool, **options: Any
) -> ResultT | ImportPreview:
    """Call `import_function`, or return the preview if the import is long, so that wrong labels are noticed first."""
    preview = preview_import(workspace, path, **options)
    return preview if preview.is_long else import_function(workspace, path, name, replace=replace, **options)
