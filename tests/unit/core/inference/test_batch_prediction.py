import numpy as np
import pytest

from spooflens.core.inference.batch_prediction import predict_batches
from spooflens.core.utils.errors import CanceledError


@pytest.mark.parametrize("parallel", [False, True])
def test_predict_batches_preserves_order_and_reports_each_batch(parallel):
    reports = []
    batches = predict_batches(
        np.stack, range(40), np.uint8, lambda *report: reports.append(report), "Reading", parallel=parallel
    )
    assert [len(batch) for batch in batches] == [16, 16, 8]
    assert np.concatenate(batches).tolist() == list(range(40))
    assert reports == [("Reading", 0, 40), ("Reading", 16, 40), ("Reading", 32, 40)]


@pytest.mark.parametrize("parallel", [False, True])
def test_progress_callback_cancels_remaining_batches(parallel):
    loaded_faces = []

    def cancel_after_first_batch(stage, done, total):
        if done:
            raise CanceledError

    with pytest.raises(CanceledError):
        predict_batches(len, range(1600), loaded_faces.append, cancel_after_first_batch, parallel=parallel)
    assert 16 <= len(loaded_faces) < 1600
