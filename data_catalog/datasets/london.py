"""The index and the download of the Face Research Lab London Set (DeBruine and Jones 2017, CC BY 4.0)."""

import csv
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from http.client import HTTPException
from importlib.resources import files
from pathlib import Path
from urllib.request import urlopen

from pydantic import TypeAdapter

from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError, format_error
from spooflens.core.utils.file_search import find_files
from spooflens.core.utils.progress import ProgressCallback, null_progress

CREDIT = "Face Research Lab London Set (DeBruine and Jones 2017, CC BY 4.0, doi:10.6084/m9.figshare.5047666.v5)"
REPOSITORY = "debruine/webmorphR.stim"
URL = f"https://raw.githubusercontent.com/{REPOSITORY}/fa8b78fda2d659bb74ce62fcd99c4407551d2a77/inst"
TIMEOUT_SECONDS = 30
HOLDOUT_INTERVAL = 4


@dataclass(frozen=True)
class LondonPhoto:
    """One row of `london.csv`."""

    path: str
    subject: str
    gender: str
    ethnicity: str
    """Self-reported, as is the gender."""
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def list_london_photos() -> list[LondonPhoto]:
    """Return the neutral photos of the 102 subjects, followed by their smiling ones."""
    lines = (files("spooflens.data_catalog.datasets") / "london.csv").read_text(encoding="utf-8").splitlines()
    return TypeAdapter(list[LondonPhoto]).validate_python(list(csv.DictReader(lines)))


def get_held_out_subjects() -> set[str]:
    """Return the subjects that `starter` is not trained on: a quarter of each self-reported group."""
    people = sorted({(photo.ethnicity, photo.gender, photo.subject) for photo in list_london_photos()})
    return {subject for *_, subject in people[::HOLDOUT_INTERVAL]}


def find_photos(photos: Sequence[LondonPhoto], directory: Path) -> list[Path]:
    """Find each photo by its name, at any depth below `directory`.

    Raises:
        SpooflensError: A photo is missing.
    """
    found = {file.name.lower(): file for file in find_files(directory)}
    if missing := [photo.name for photo in photos if photo.name not in found]:
        raise SpooflensError(
            f"{directory} lacks {len(missing)} of the London set's photos, such as {missing[0]};"
            f" name a folder that holds a copy of github.com/{REPOSITORY}"
        )
    return [found[photo.name] for photo in photos]


def download_photos(
    photos: Sequence[LondonPhoto], directory: Path, progress: ProgressCallback = null_progress, url: str = URL
) -> list[Path]:
    """Download `photos` to `directory`. Intact files are reused, so an interrupted download resumes.

    Raises:
        SpooflensError: A download fails, or has the wrong checksum.
    """
    for done, photo in enumerate(photos):
        progress("Downloading the London set", done, len(photos))
        file = directory / photo.name
        if not (file.is_file() and _is_intact(photo, file.read_bytes())):
            with atomic_write(file) as temporary_path:
                temporary_path.write_bytes(_download_photo(photo, url))
    return [directory / photo.name for photo in photos]


def _download_photo(photo: LondonPhoto, url: str) -> bytes:
    remedy = f"try again, or name a folder that holds a copy of github.com/{REPOSITORY}"
    try:
        with urlopen(f"{url}/{photo.path}", timeout=TIMEOUT_SECONDS) as response:
            content = response.read(photo.size + 1)
    except (OSError, HTTPException) as error:
        raise SpooflensError(f"could not download {photo.name} ({format_error(error)}); {remedy}") from error
    if not _is_intact(photo, content):
        raise SpooflensError(f"the download of {photo.name} has the wrong checksum; {remedy}")
    return content


def _is_intact(photo: LondonPhoto, content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == photo.sha256
