"""spooflens: a workbench for face anti-spoofing. The public names are imported lazily, on first use."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# PyTorch's idle threads spin for milliseconds by default, which starves decoding, other sessions and the browser.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

if TYPE_CHECKING:
    from spooflens.app.services.audit.audit_datasets import audit_datasets as audit_datasets
    from spooflens.app.services.calibration.calibrate import calibrate as calibrate
    from spooflens.app.services.datasets.edit_labels import mend_dataset as mend_dataset
    from spooflens.app.services.datasets.edit_labels import undo_edit as undo_edit
    from spooflens.app.services.datasets.export import export_list as export_list
    from spooflens.app.services.datasets.import_dataset import import_dataset as import_dataset
    from spooflens.app.services.datasets.preview import preview_import as preview_import
    from spooflens.app.services.embeddings.embed import embed as embed
    from spooflens.app.services.evaluation.compare_models import compare as compare
    from spooflens.app.services.evaluation.evaluate import evaluate as evaluate
    from spooflens.app.services.evaluation.split_dataset import split_dataset as split_dataset
    from spooflens.app.services.evaluation.thresholds import set_threshold as set_threshold
    from spooflens.app.services.models.export import export_model as export_model
    from spooflens.app.services.results.query import query as query
    from spooflens.app.services.scoring.scorer import Scorer as Scorer
    from spooflens.app.services.streams.adaptation import adapt as adapt
    from spooflens.app.services.streams.sweep import sweep as sweep
    from spooflens.app.services.training.improve import improve as improve
    from spooflens.app.services.training.trainer import train as train
    from spooflens.core.scoring.results import Result as Result
    from spooflens.core.utils.errors import SpooflensError as SpooflensError
    from spooflens.data_catalog.storage.workspace import Workspace as Workspace

_MODULE_BY_NAME = {
    "Result": "core.scoring.results",
    "Scorer": "app.services.scoring.scorer",
    "SpooflensError": "core.utils.errors",
    "Workspace": "data_catalog.storage.workspace",
    "adapt": "app.services.streams.adaptation",
    "audit_datasets": "app.services.audit.audit_datasets",
    "calibrate": "app.services.calibration.calibrate",
    "embed": "app.services.embeddings.embed",
    "compare": "app.services.evaluation.compare_models",
    "evaluate": "app.services.evaluation.evaluate",
    "export_list": "app.services.datasets.export",
    "export_model": "app.services.models.export",
    "import_dataset": "app.services.datasets.import_dataset",
    "improve": "app.services.training.improve",
    "mend_dataset": "app.services.datasets.edit_labels",
    "preview_import": "app.services.datasets.preview",
    "query": "app.services.results.query",
    "sweep": "app.services.streams.sweep",
    "set_threshold": "app.services.evaluation.thresholds",
    "split_dataset": "app.services.evaluation.split_dataset",
    "train": "app.services.training.trainer",
    "undo_edit": "app.services.datasets.edit_labels",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'spooflens' has no attribute {name!r}")
    return getattr(import_module(f"spooflens.{_MODULE_BY_NAME[name]}"), name)
