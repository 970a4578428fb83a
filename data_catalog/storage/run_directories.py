"""Moving runs' files out of `runs/<id>`, where older versions stored them and where training scripts store theirs."""

import zipfile
from itertools import count, takewhile
from pathlib import Path

import duckdb

from spooflens.core.utils.atomic_io import replace_file
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.owned_files import remove_empty_directory
from spooflens.data_catalog.storage.workspace_directory import get_run_directory

CHECKPOINT_KEYS = (b"optimiser", b"scaler", b"step", b"weights")
NUMBERED_FILES = (  # a stream's: the name, the first number, and the query for the numbers that the catalog has
    ("maps/{}.npy", 1, "SELECT step FROM store.stream_steps WHERE run = ?"),
    ("crops/{}.png", 0, "SELECT position FROM store.predictions WHERE run = ? AND sample IS NULL"),
)


def move_run_files(database: duckdb.DuckDBPyConnection, root: Path) -> None:
    """Move the files that the catalog or their content shows to be a run's own. The caller holds the catalog's lock."""
    sql = """SELECT id, kind, status FROM store.runs WHERE (kind = 'train' AND status <> 'finished')
        OR (kind = 'adapt' AND (len(dataset_ids) > 0 OR (settings ->> 'record') = 'true'))"""
    for run, kind, status in database.execute(sql).fetchall():
        source, target = root / "runs" / str(run), get_run_directory(root, run)
        if source.is_dir() and not target.exists():
            was_killed = status in ("running", "interrupted")
            files = (
                _find_checkpoint(source) if kind == "train" else _find_stream_files(database, run, source, was_killed)
            )
            _move_files(files, source, target)


def _find_stream_files(database: duckdb.DuckDBPyConnection, run: int, directory: Path, was_killed: bool) -> list[Path]:
    files = list(filter(_is_model_file, directory.glob("model-[0-9]*-[0-9]*.safetensors")))
    for name, first_number, sql in NUMBERED_FILES:
        numbers = [number for (number,) in database.execute(sql, [run]).fetchall()]
        files += filter(Path.is_file, (directory / name.format(number) for number in numbers))
        if was_killed:  # it wrote the files of its last batches, but not their rows
            later = (directory / name.format(number) for number in count(max(numbers, default=first_number - 1) + 1))
            files += takewhile(Path.is_file, later)
    return files


def _is_model_file(file: Path) -> bool:
    from spooflens.core.checkpoints.metadata import (
        read_metadata,
    )  # slow to import, and every command imports this module

    try:
        return bool(read_metadata(file))
    except (SpooflensError, OSError):
        return False


def _find_checkpoint(directory: Path) -> list[Path]:
    """Look for the keys in the pickle's bytes, which needs neither torch nor unpickling."""
    file = directory / "checkpoint.pt"
    try:
        with zipfile.ZipFile(file) as archive, archive.open("archive/data.pkl") as member:
            state = member.read(16 << 20)
    except (OSError, KeyError, zipfile.BadZipFile):
        return []
    return [file] if all(key in state for key in CHECKPOINT_KEYS) else []


def _move_files(files: list[Path], source: Path, target: Path) -> None:
    """`target` appears only when it is complete, so the next start continues an interrupted move."""
    staging = target.with_name(f".{target.name}")
    if not files and not staging.exists():
        return
    staging.mkdir(mode=0o700, exist_ok=True)
    for file in files:
        replace_file(file, staging / file.relative_to(source))
        remove_empty_directory(file.parent)
    staging.rename(target)
    remove_empty_directory(source)
