"""Loading the 3A-TTA authors' checkpoints."""

import os
import pickle

import pytest

from spooflens.core.models.baselines.tta_fas import load_tta_fas_checkpoint
from spooflens.core.utils.errors import SpooflensError


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_tta_fas_loader_rejects_pickled_code(tmp_path):
    class CreatesDirectoryOnUnpickle:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model.pt").write_bytes(pickle.dumps(CreatesDirectoryOnUnpickle()))
    with pytest.raises(SpooflensError, match="not a plain state dict"):
        load_tta_fas_checkpoint(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
