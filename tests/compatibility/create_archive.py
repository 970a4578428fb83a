"""Archive a small workspace in the current formats, with the values that every later version must read from it.

    python tests/compatibility/create_archive.py

Run it once for each new format, and never for a released one.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import torch

import spooflens
from spooflens.app.services.datasets.demo import ensure_example_images
from spooflens.app.services.models.model_store import store_model
from spooflens.core.checkpoints import metadata
from spooflens.core.checkpoints.model_config import ModelConfig
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS
from spooflens.core.models.factory import build_network
from spooflens.core.models.trained_model import TrainedModel
from spooflens.data_catalog.storage import workspace as workspaces
from spooflens.data_catalog.storage.models import list_model_names


def build_patterned_cfpl():
    """Weights that repeat, so that the archive is small."""
    network = build_network(ModelConfig(queries=2, statistic_layers=(7,), matching="product"))
    for number, weight in enumerate(weight for weight in network.parameters() if weight.requires_grad):
        pattern = 0.02 * (torch.arange(weight.numel()) % 61 + number).sin().view_as(weight)
        weight.data = pattern + (weight.mean() > 0.9)  # a norm's gains lie around 1
    return TrainedModel(network, 0.4, {"datasets": ["none"]})


def main():
    os.environ["SPOOFLENS_ENGINE"] = "fp32"
    with tempfile.TemporaryDirectory() as scratch:
        workspace, captures = spooflens.Workspace(Path(scratch, "stored", "workspace")), Path(scratch, "captures")
        for image_path in ensure_example_images(spooflens.Workspace(Path(scratch, "examples")))[:4]:
            label, *_, person = image_path.stem.split("-")
            (captures / label / person).mkdir(parents=True)
            shutil.copy(image_path, captures / label / person)
        spooflens.import_dataset(workspace, captures, "portraits")
        spooflens.mend_dataset(workspace, "portraits", where={"label": "spoof"}, attack="print")
        spooflens.train(workspace, ["portraits"], "linear", arch="clip-v", tune="none", steps=30, views=1)
        store_model(workspace, build_patterned_cfpl(), "cfpl")
        spooflens.adapt(workspace, ["portraits"], "linear", batch_size=2, ask=1, save="adapted")
        spooflens.calibrate(workspace, "calibrated", data=["portraits"], model="linear", trust_labels=True)
        runs = {
            name: spooflens.evaluate(workspace, ["portraits"], name).run
            for name in list_model_names(workspace)[len(PRETRAINED_MODELS) :]
        }
        views = [row["name"] for row in workspace.fetch_rows("SHOW TABLES")]
        expected = {"evaluations": runs, "views": {view: workspace.fetch_rows(f"FROM {view}") for view in views}}
        Path(scratch, "stored", "expected.json").write_text(json.dumps(expected, default=str))
        shutil.rmtree(workspace.root / "locks")
        name = Path(__file__).with_name(f"workspace-{workspaces.FORMAT}-model-{metadata.FORMAT_VERSION}")
        shutil.make_archive(name, "xztar", Path(scratch, "stored"))


if __name__ == "__main__":
    main()
