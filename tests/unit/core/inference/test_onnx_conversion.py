import numpy as np
import pytest
import torch

from spooflens.core.inference.onnx_conversion import convert_file
from spooflens.core.models.trained_model import TrainedModel, save_model
from spooflens.core.scoring.correction import Correction
from spooflens.core.utils.errors import SpooflensError
from tests.helpers.random_weights import CROPS, assert_same_outputs, build_perturbed_network

CFPL_VARIANTS = [
    {"prompts": "content", "gate": False, "depth": 2},
    {"prompts": "style", "statistic_layers": (1, 3)},
    {"adapted": True},
    {"statistic_layers": (1, 2), "shortcut": True, "close_expert": True, "captions": 3, "grid": 3},
]


@pytest.mark.parametrize("changes", [{}, *CFPL_VARIANTS], ids=str)
def test_cfpl_file_converts_with_corrections(tiny_backbone, tmp_path, changes):
    model = TrainedModel(build_perturbed_network("cfpl", **changes))
    if model.network.config.adapted:
        model.network.last_block.ln_2.bias.data += 0.1
    inputs = model.network.neck(model.network.trunk(model.network.preprocess_crops(CROPS)))
    width = model.network.head.get_features(inputs, model.network.head(inputs)).shape[1]
    for is_normalized, bounds in ((False, (-9.0, 9.0)), (True, (-9.0, 9.0)), (False, (-0.01, 0.02))):
        model = model.corrected(Correction(np.sin(np.arange(width)), 0.5, bounds, is_normalized))
    save_model(model, tmp_path / "model.safetensors")
    assert_same_outputs(convert_file(tmp_path / "model.safetensors", int8=False), model.network)


def test_convert_file_rejects_mismatched_weights(tiny_backbone, tmp_path):
    network = build_perturbed_network("cfpl")
    network.head.classifier.weight.data = torch.zeros(2, 7)
    save_model(TrainedModel(network), tmp_path / "model.safetensors")
    with pytest.raises(SpooflensError, match="does not fit its architecture"):
        convert_file(tmp_path / "model.safetensors")
