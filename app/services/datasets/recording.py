"""Record a dataset from the webcam. Frames are held in memory until the user saves them."""

import io
import zipfile
from dataclasses import dataclass, field

from PIL import Image

from spooflens.app.services.datasets.import_dataset import ImportSummary, import_dataset
from spooflens.core.detection.detector import detect_faces
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets.records import list_datasets
from spooflens.data_catalog.storage.names import validate_name
from spooflens.data_catalog.storage.workspace import Workspace

STEP_DIRECTORIES = {"live": "live", "print": "spoof/print", "screen": "spoof/screen"}
FRAMES_PER_STEP = 12
MAX_PEOPLE = 10
MAX_SIDE = 1920


@dataclass
class Recording:
    """For each person, the PNG frames of each step in STEP_DIRECTORIES."""

    people: list[dict[str, list[bytes]]] = field(default_factory=lambda: [{}])

    def get_frames(self, step: str) -> list[bytes]:
        """Return the current person's mutable list of PNG frames for `step`."""
        return self.people[-1].setdefault(step, [])

    def is_full(self, step: str) -> bool:
        """Return whether `step` has reached `FRAMES_PER_STEP` frames."""
        return len(self.get_frames(step)) >= FRAMES_PER_STEP

    def add_frame(self, step: str, frame: Image.Image) -> str | None:
        """Append `frame` to `step` if it has exactly one face. Return a message if the user must correct something."""
        if self.is_full(step):
            return None
        frame.thumbnail((MAX_SIDE, MAX_SIDE))
        faces = detect_faces(frame)
        if not faces:
            return "No face is in view. Come closer, or add light."
        if len(faces) > 1:  # the person who holds a print must not be labeled spoof
            return "More than one face is in view. Only one may show."
        encoded = io.BytesIO()
        frame.save(encoded, "PNG", compress_level=1)
        self.get_frames(step).append(encoded.getvalue())
        return None

    def start_next_person(self) -> None:
        """Start recording another person.

        Raises:
            SpooflensError: The current person has no frames, or the recording has `MAX_PEOPLE` people.
        """
        if not any(self.people[-1].values()):
            raise SpooflensError("record this person first")
        if len(self.people) == MAX_PEOPLE:
            raise SpooflensError(
                f"a recording holds at most {MAX_PEOPLE} people; make a dataset of it and start another"
            )
        self.people.append({})

    def to_files(self) -> dict[str, bytes]:
        """Return the PNG contents by relative path, in the `plain` dataset format."""
        files = {
            f"{STEP_DIRECTORIES[step]}/person-{person}/{number:02}.png": frame
            for person, frames_by_step in enumerate(self.people, 1)
            for step, frames in frames_by_step.items()
            for number, frame in enumerate(frames, 1)
        }
        if not files:
            raise SpooflensError("nothing has been recorded yet")
        return files


def import_recording(
    workspace: Workspace, files: dict[str, bytes], name: str, progress: ProgressCallback = null_progress
) -> ImportSummary:
    """Import `files` as a new dataset. They are archived first, so that the dataset owns and deletes its originals."""
    if any(dataset.name == validate_name(name, "dataset") for dataset in list_datasets(workspace)):
        raise SpooflensError(f"a dataset named {name!r} exists already; give the recording another name")
    with workspace.create_scratch_directory("uploads") as directory:
        path = directory / "webcam.zip"
        with zipfile.ZipFile(path, "w") as archive:
            for member, content in files.items():
                archive.writestr(member, content)
        return import_dataset(workspace, path, name, progress=progress)
