import json
from functools import partial

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.services.models.files import add_model, copy_model, list_models
from spooflens.app.services.models.model_store import open_model
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS
from spooflens.core.models.baselines.tta_fas import TTA_FAS_PREFIX_MAP
from spooflens.core.models.factory import build_network
from spooflens.core.onnx import graph_cache
from spooflens.core.training.config import resolve_preset
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.storage.models import delete_model, find_model, list_model_names


def test_models_command_saves_adds_renames_and_deletes(trained_workspace, tmp_path):
    def run_models_command(*arguments):
        environment = {"SPOOFLENS_HOME": str(trained_workspace.root)}
        return CliRunner().invoke(cli, ["models", *map(str, arguments)], env=environment, catch_exceptions=False).stdout

    run_models_command("rename", "tiny", "../a b")
    run_models_command("save", "../a b", tmp_path)
    with pytest.raises(SpooflensError, match="exists"):
        run_models_command("save", "starter", tmp_path / "a-b.safetensors")
    original = find_model(trained_workspace, "../a b").hash
    run_models_command("delete", "../a b")
    assert run_models_command("add", tmp_path / "a-b.safetensors") == "Added a-b.\n"
    assert find_model(trained_workspace, "a-b").hash == original and (tmp_path / "a-b.safetensors").exists()
    listed = [json.loads(line) for line in run_models_command("--format", "jsonl").splitlines()]
    assert [row["name"] for row in listed] == [*PRETRAINED_MODELS, "a-b"] and listed[-1]["origin"] == "trained on faces"
    with pytest.raises(UsageError, match="rename NAME NEW_NAME"):
        run_models_command("rename", "a-b")


def test_add_model_converts_tta_fas_state_dict(workspace, tmp_path):
    state = build_network(resolve_preset(arch="resnet18")[0]).state_dict()
    tta_fas_state = {
        prefix + name.removeprefix(target_prefix): tensor
        for prefix, target_prefix in TTA_FAS_PREFIX_MAP.items()
        for name, tensor in state.items()
        if name.startswith(target_prefix)
    }
    torch.save(tta_fas_state, tmp_path / "OMR.tar")
    stored = load_file(add_model(workspace, tmp_path / "OMR.tar").file)
    assert torch.equal(stored["head.classifier.2.weight"], tta_fas_state["classifier.classifier_layer3.weight"])
    assert list_models(workspace)[-1].origin == "converted from OMR.tar"


def test_corrupt_files_are_rejected_and_corrupt_model_stays_listed(trained_workspace, tmp_path):
    good = copy_model(trained_workspace, "tiny", tmp_path)
    weights, metadata = load_file(good), safe_open(good, "pt").metadata()
    (tmp_path / "zeroed.safetensors").write_bytes(good.read_bytes()[:-64] + bytes(64))
    metadata = {"spooflens": json.dumps(json.loads(metadata["spooflens"]) | {"format": 1, "checksum": None})}
    save_file({name: tensor * torch.nan for name, tensor in weights.items()}, tmp_path / "nan.safetensors", metadata)
    save_file(dict(list(weights.items())[:2]), tmp_path / "few.safetensors", metadata)
    (tmp_path / "cut.safetensors").write_bytes(good.read_bytes()[:-9])
    (tmp_path / "text.pth").write_text("no weights")
    causes = {"nan": "not finite", "few": "does not fit", "cut": "truncated", "text": "not a plain state dict"}
    for stem, cause in (causes | {"zeroed": "is damaged"}).items():
        with pytest.raises(SpooflensError, match=cause):
            add_model(trained_workspace, next(tmp_path.glob(f"{stem}.*")))
    assert list_model_names(trained_workspace) == [*PRETRAINED_MODELS, "tiny"]
    save_file(weights, find_model(trained_workspace, "tiny").file, metadata)  # format 1 has no checksum
    for use in (open_model, partial(copy_model, out=tmp_path / "copy")):
        with pytest.raises(SpooflensError, match="'tiny' is missing or damaged"):
            use(trained_workspace, "tiny")
    find_model(trained_workspace, "tiny").file.unlink()
    assert "missing" in list_models(trained_workspace)[-1].origin


def test_delete_model_removes_cached_graphs(trained_workspace, tmp_path, monkeypatch):
    cache_directory = tmp_path / "cache"
    monkeypatch.setattr(graph_cache, "get_cache_directory", lambda: cache_directory)
    open_model(trained_workspace, "tiny", engine="int8")
    assert list(cache_directory.glob("*/*.onnx"))
    delete_model(trained_workspace, "tiny")
    assert not list(cache_directory.glob("*/*.onnx"))
