"""Sample selection for the memory bank."""

import pytest
import torch

from spooflens.core.adaptation.registry import find_method
from spooflens.core.adaptation.sample_selection import select_for_bank


@pytest.mark.parametrize(
    ("method", "admitted"), [("3a", [1, 1, 0, 0, 0, 0]), ("m4", [1, 1, 1, 1, 1, 1]), ("m3", [0, 0, 0, 0, 0, 0])]
)
def test_selection_follows_equation_4(method, admitted):
    confidence, margin = torch.tensor([0.9, 0.1, 0.7, 0.1, 0.9, 0.1]), torch.tensor([0.3, -0.3, 0.9, -0.1, -0.9, 0.9])
    admission = select_for_bank(confidence, margin, (margin >= 0).long(), find_method(method).settings)
    assert admission.admitted.int().tolist() == admitted
