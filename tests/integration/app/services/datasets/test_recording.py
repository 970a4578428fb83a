import pytest
from PIL import Image

from spooflens.app.services.datasets.recording import Recording
from spooflens.core.utils.errors import SpooflensError


def test_recording_accepts_only_single_face_frames(portraits):
    recording, one_face, two_faces = Recording(), portraits["collins"], Image.new("RGB", (640, 320))
    assert "No face" in recording.add_frame("print", two_faces.copy())
    for left in (0, 320):
        two_faces.paste(one_face, (left, 0))
    assert "More than one" in recording.add_frame("print", two_faces)
    with pytest.raises(SpooflensError, match="nothing has been recorded"):
        recording.to_files()
    recording.add_frame("print", one_face.copy())
    recording.start_next_person()
    recording.add_frame("live", one_face.copy())
    assert list(recording.to_files()) == ["spoof/print/person-1/01.png", "live/person-2/01.png"]
