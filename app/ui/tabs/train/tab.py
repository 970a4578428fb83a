"""The Train tab, which improves, calibrates, adds, trains and manages models."""

from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.tabs.train.add_model import build_add_model_section
from spooflens.app.ui.tabs.train.calibration import build_calibration_section
from spooflens.app.ui.tabs.train.from_backbone import build_from_backbone_section
from spooflens.app.ui.tabs.train.improve import build_improve_section
from spooflens.app.ui.tabs.train.models import build_models_section

SECTIONS = {
    "improve": ("Improve", build_improve_section),
    "calibrate": ("Calibrate", build_calibration_section),
    "add": ("Add yours", build_add_model_section),
    "models": ("Models", build_models_section),
    "scratch": ("From scratch", build_from_backbone_section),
}


def build_train_tab(context: UiContext) -> None:
    """Build the Train tab, with one nested tab per entry of `SECTIONS`."""
    context.build_section_tabs(SECTIONS)
