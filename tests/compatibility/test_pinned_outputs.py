"""Both pretrained models give the outputs that `pinned_outputs.py` recorded."""

import json
from pathlib import Path

import pytest

from tests.compatibility.pinned_outputs import record_outputs

TOLERANCE = 2e-3  # processors and thread counts differ in the order of float32 sums


def flatten_json(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, item in items for key, leaf in flatten_json(item, f"{path}/{name}").items()}


def test_outputs_match_the_pinned_outputs(tmp_path):
    expected = json.loads(Path(__file__).with_name("pinned_outputs.json").read_text())
    assert flatten_json(record_outputs(tmp_path)) == {
        path: pytest.approx(value, rel=TOLERANCE, abs=TOLERANCE) if isinstance(value, float) else value
        for path, value in flatten_json(expected).items()
    }
