"""Resolving sets to datasets, and selecting samples."""

import pandas as pd
import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import create_dataset
from spooflens.data_catalog.protocols.definition import SampleSelection, read_protocol
from spooflens.data_catalog.protocols.selection import resolve_datasets, select_samples


def test_sets_are_found_by_layout_and_the_missing_ones_are_named(workspace):
    sets = read_protocol("cfpl-1").sets
    for name, layout in {"o": "oulu-npu", "c": "casia-fasd", "mine": "plain"}.items():
        create_dataset(workspace, name, "", layout, 1, 16)
    with pytest.raises(SpooflensError, match=r"missing datasets: Replay-Attack \(I\), MSU-MFSD \(M\);"):
        resolve_datasets(workspace, sets, {})
    create_dataset(workspace, "o again", "", "oulu-npu", 1, 16)
    with pytest.raises(SpooflensError, match=r"O=NAME \(`use`\)"):
        resolve_datasets(workspace, sets, {})
    found = resolve_datasets(workspace, sets, {"O": "o", "I": "mine", "M": "mine"})
    assert [resolved.dataset.name for resolved in found.values()] == ["o", "c", "mine", "mine"]


def test_selection_filters_splits_attacks_and_frames():
    rows = [("live", None, "test", "long", "ok")] * 5 + [("spoof", "print", "test", "faceless", "no_face")] * 2
    rows += [("live", None, "test", "late", status) for status in ("no_face", "ok")]
    rows += [
        ("spoof", "mask", "test", None, "ok"),
        ("spoof", "print", "dev", None, "ok"),
        (None, None, "test", None, "ok"),
    ]
    samples = pd.DataFrame(rows, columns=["label", "attack", "split", "video", "status"])
    assert select_samples(samples, None, SampleSelection(splits=["test"], frames=2)).index.tolist() == [0, 3, 5, 8, 9]
    assert select_samples(samples, None, SampleSelection(frames=1), attacks=["print"]).index.tolist() == [0, 5, 8, 10]
    assert select_samples(samples, None, SampleSelection(most_per_class=2)).index.tolist() == [0, 4, 5, 9]
