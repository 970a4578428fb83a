import pytest

from spooflens.app.services.datasets.recording import import_recording
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import create_dataset


def test_name_conflict_does_not_suggest_replace(workspace):
    create_dataset(workspace, "door", "", "plain", 2.7, 0)
    with pytest.raises(SpooflensError, match=r"'door' exists already; give the recording another name$"):
        import_recording(workspace, {"live/01.png": b"a"}, "door")
