import pytest
import torch
from safetensors.torch import load_file

from spooflens.app.services.training.latest_run import get_latest_training
from spooflens.app.services.training.trainer import resume_training, train
from spooflens.core.utils.errors import CanceledError, UsageError
from spooflens.data_catalog.storage.models import find_model, list_model_names


@pytest.fixture
def small_settings(tiny_backbone):
    return {"backbone": tiny_backbone, "queries": 2, "steps": 6, "batch_size": 4}


def cancel_at_step_3(stage, done, total):
    if (stage, done) == ("Training", 3):
        raise CanceledError("cancelled")


def test_canceled_training_resumes_to_same_model(trained_workspace, small_settings):
    workspace = trained_workspace
    with pytest.raises(CanceledError):
        train(workspace, ["faces"], "resumed", progress=cancel_at_step_3, **small_settings)
    stopped = get_latest_training(workspace)
    assert (stopped.run.status, stopped.resumable) == ("cancelled", True)
    assert "resumed" not in list_model_names(workspace)
    assert train(workspace, ["faces"], "other", **small_settings | {"seed": 1}).resumed is None

    assert resume_training(workspace, stopped.run.id).resumed == stopped.run.id
    assert get_latest_training(workspace).curves.query("name == 'classification'")["step"].tolist() == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert not list(workspace.root.glob("runs/*/checkpoint.pt"))
    assert (
        "12 faces trained it, and 12 were held out." in train(workspace, ["faces"], "whole", **small_settings).messages
    )
    resumed, uninterrupted = (load_file(find_model(workspace, name).file) for name in ("resumed", "whole"))
    torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=5e-3 if torch.accelerator.is_available() else 0)


@pytest.mark.parametrize("setting", [{"corrections": [3]}, {"adapted": True}])
def test_train_rejects_internal_config_fields(workspace, setting):
    with pytest.raises(UsageError, match="unknown setting") as error:
        train(workspace, ["faces"], "new", **setting)
    choices = str(error.value).split("choose from")[1]
    assert "queries" in choices and "steps" in choices and "corrections" not in choices


def test_restart_deletes_checkpoint_and_full_cache_does_not_grow(trained_workspace, small_settings):
    cached = set(trained_workspace.root.glob("datasets/*/features/*/*"))
    settings = small_settings | {"views": 50, "cache_gb": sum(file.stat().st_size for file in cached) / 1e9}
    with pytest.raises(CanceledError):
        train(trained_workspace, ["faces"], "new", progress=cancel_at_step_3, **settings)
    assert train(trained_workspace, ["faces"], "new", restart=True, **settings).resumed is None
    assert not list(trained_workspace.root.glob("runs/*/checkpoint.pt"))
    assert set(trained_workspace.root.glob("datasets/*/features/*/*")) == cached
