from dataclasses import replace

import pytest

from spooflens.app.services.datasets import demo
from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import list_datasets, read_samples


def test_demo_is_simulated_labeled_and_built_once(workspace, monkeypatch):
    monkeypatch.setattr(demo, "DEMO", [replace(spec, images_per_camera=4) for spec in demo.DEMO])
    assert demo.build_demo(workspace) == ["demo-stream", "demo"]
    stream, domains = datasets = list_datasets(workspace)
    samples = read_samples(workspace, domains)
    assert stream.simulated and domains.simulated
    assert samples.groupby(["domain", "label"]).size().tolist() == [4] * 6
    assert set(samples["attack"].dropna()) == {"print", "screen"}
    assert (samples["status"] == "ok").mean() > 0.9
    assert not set(read_samples(workspace, stream)["domain"]) & set(samples["domain"])
    demo.build_demo(workspace, progress=lambda *_: pytest.fail("it was built again"))
    assert list_datasets(workspace) == datasets
    (user_file := workspace.root / "demo/demo/notes.txt").write_text("mine")
    remove_dataset(workspace, "demo")
    assert list(user_file.parent.iterdir()) == [user_file]


def test_demo_does_not_overwrite_user_dataset(workspace, face_directory):
    import_dataset(workspace, face_directory / "live" / "hopper", "demo", cropped=True)
    with pytest.raises(SpooflensError, match="one of your datasets"):
        demo.build_demo(workspace)
    assert [dataset.name for dataset in list_datasets(workspace)] == ["demo"]
