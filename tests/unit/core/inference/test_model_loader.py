"""Opening model files."""

import pytest

from spooflens.core.checkpoints.pretrained import get_pretrained_model
from spooflens.core.inference.model_loader import open_model_ref
from spooflens.core.utils.errors import UsageError


def test_unknown_engine_is_rejected(monkeypatch):
    monkeypatch.setenv("SPOOFLENS_ENGINE", "int4")
    with pytest.raises(UsageError, match="unknown engine 'int4'"):
        open_model_ref(get_pretrained_model())
