import numpy as np
import pytest

from spooflens.app.services.datasets.demo import ensure_example_images
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, get_pretrained_model
from spooflens.core.inference.model_loader import open_model_ref
from spooflens.core.models.base import compute_live_logit
from spooflens.core.scoring.face_extraction import extract_faces
from tests.helpers.random_weights import run_reference_forward


@pytest.mark.parametrize("name", PRETRAINED_MODELS)
def test_int8_keeps_fp32_verdicts_and_is_consistent_across_paths(workspace, name):
    loaded = open_model_ref(get_pretrained_model(name), engine="int8")
    crops = [extract_faces(image, [loaded.crop_spec]).tracks[0][0].crop for image in ensure_example_images(workspace)]
    exact, fast = (
        compute_live_logit(run_reference_forward(loaded.model.network, crops).logits).numpy(),
        loaded.scorer.compute_logits(crops),
    )
    assert np.array_equal(fast >= loaded.model_info.threshold_logit, exact >= loaded.model_info.threshold_logit)
    tolerance = {"starter": 0.08, "swift": 0.15}[name]  # with 9 patches, less of the rounding averages out
    assert np.abs(fast - exact).mean() < tolerance * exact.std()
    unbatched = [loaded.scorer.compute_logits([crop])[0] for crop in crops]
    assert unbatched == pytest.approx(fast, abs=1e-4)  # the number of threads changes the order of a sum
    assert loaded.engine.compute_logits(crops) == pytest.approx(fast, abs=1e-3)
