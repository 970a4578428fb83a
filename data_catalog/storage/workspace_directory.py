"""The entries that spooflens owns in a workspace directory, which may also hold the user's files."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from platformdirs import user_data_path

CATALOG_NAME = "catalog.duckdb"
HEX = "[0-9a-f]"
CATALOG_FILES = (CATALOG_NAME, f"{CATALOG_NAME}.wal")
SCRATCH_NAME = f"(scratch|uploads|catalog)-{HEX}{{32}}"
# The subdirectories, with the names that spooflens gives to their entries. A user's project may have them too.
SUBDIRECTORY_PATTERNS = {
    "datasets": f"{HEX}{{12}}",
    "demo": "examples|(demo|london)(-stream)?",
    "derived": f"{HEX}{{12}}",
    "downloads": "london",
    "locks": r"swept|migrated|.+\.lock",
    "models": rf"{HEX}{{32}}\.safetensors",
    "runs": r"\.?spooflens-\d+",
    "scratch": SCRATCH_NAME,
}
PRIVATE_SUBDIRECTORIES = ("datasets", "derived", "models", "runs", "scratch")  # the others hold nothing of users' data


def resolve_workspace_root(root: Path | str | None = None) -> Path:
    """Return the absolute path of `root`, or else of `SPOOFLENS_HOME`, or else of the user data directory."""
    return Path(root or os.environ.get("SPOOFLENS_HOME") or user_data_path("spooflens")).expanduser().resolve()


def get_run_directory(root: Path, run: int) -> Path:
    """Return the directory of a run's files. `runs/<id>` would collide with the output of training scripts."""
    return root / "runs" / f"spooflens-{run}"


def list_owned_entries(root: Path, name: str) -> list[Path]:
    """Return the entries of the subdirectory `name` that have the names which spooflens uses there."""
    return [entry for entry in (root / name).glob("*") if re.fullmatch(SUBDIRECTORY_PATTERNS[name], entry.name)]


def is_private(path: Path) -> bool:
    """Return whether only the owner of `path` has access to it."""
    return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def restrict_permissions(root: Path) -> bool:
    """Deny other accounts access to the files of spooflens, and return whether `root` itself is private.

    If `root` holds anything else, only the entries that spooflens wrote change mode.
    """
    if is_private(root):
        return True
    with suppress(OSError):  # it is another account's, as a container's volume often is
        if all(map(_has_only_owned_entries, root.iterdir())):
            root.chmod(0o700)
            return True
    owned = [root / name for name in CATALOG_FILES]
    for name in PRIVATE_SUBDIRECTORIES:
        with suppress(OSError):  # a full disk
            (root / name).mkdir(mode=0o700, exist_ok=True)
            owned += list_owned_entries(root, name)
    for path in owned:
        with suppress(OSError):  # there is no log, or the file system has no permissions
            path.chmod(0o700 if path.is_dir() else 0o600)
    return False


def _has_only_owned_entries(entry: Path) -> bool:
    if entry.name in SUBDIRECTORY_PATTERNS and entry.is_dir():
        return all(re.fullmatch(SUBDIRECTORY_PATTERNS[entry.name], child.name) for child in entry.iterdir())
    return entry.name in CATALOG_FILES


def describe_stored_files(root: Path) -> str:
    """Summarize the files that are unusable without a catalog, or return an empty string if there are none."""
    patterns = {
        "dataset": f"datasets/{HEX * 12}/crops",
        "model": f"models/{HEX * 32}.safetensors",
        "recorded run": "runs/spooflens-*/maps",
    }
    counts = {kind: len(list(root.glob(pattern))) for kind, pattern in patterns.items()}
    return ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items() if count)
