"""Under torchrun, the other ranks may be on machines for which the catalog is on a network disk."""

import os
import subprocess
import sys

from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.data_catalog.runs.records import list_runs

SCRIPT = """
import os, sys
import spooflens
from spooflens.app.services.protocols.runner import run_protocol
from spooflens.core.inference import distributed
from spooflens.data_catalog.storage import catalog_file

def fail(*_):
    raise AssertionError("a rank other than zero used the catalog")

def damage_crops():
    for file in workspace.root.glob("datasets/*/crops/*"):
        file.write_bytes(b"damaged")

if os.environ["RANK"] != "0":
    catalog_file.attach_catalog = spooflens.Workspace.lock = fail
settings = {"backbone": "tiny", "steps": 2, "batch_size": 4, "queries": 2, "margin": 1}
with distributed.join_process_group():
    workspace = distributed.run_on_rank_zero(spooflens.Workspace, sys.argv[1])
    distributed.run_on_rank_zero(damage_crops)
    spooflens.train(workspace, ["first"], "trained", **settings)
    spooflens.evaluate(workspace, ["second"], "trained")
    run_protocol(workspace, "leave-one-out", data=["first", "second"], tasks=["first"], changes=settings)
"""


def test_only_rank_zero_uses_the_catalog(workspace, face_directory, tiny_backbone, tmp_path):
    for name in ("first", "second"):
        import_dataset(workspace, face_directory, name, cropped=True, margin=1.0)
    (script := tmp_path / "ranks.py").write_text(SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    environment = os.environ | {"SPOOFLENS_DEVICE": "cpu", "SPOOFLENS_ENGINE": "fp32"}
    subprocess.run([*torchrun, script, workspace.root], env=environment, cwd=tmp_path, check=True)
    runs = [run for run in list_runs(workspace) if run.kind in ("train", "evaluate", "protocol")]
    assert {run.kind for run in runs} == {"train", "evaluate", "protocol"}
    assert {(run.status, run.settings["processes"]) for run in runs} == {("finished", 2)}
