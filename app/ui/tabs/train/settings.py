"""Controls that are generated from the fields of the model and training settings."""

from typing import Any, get_args

import gradio as gr
from pydantic.fields import FieldInfo

from spooflens.core.checkpoints.architectures import get_architecture
from spooflens.core.checkpoints.backbone_weights import CLIP_FILES
from spooflens.core.checkpoints.model_config import INTERNAL_CONFIG_FIELDS, ModelConfig
from spooflens.core.training.config import TrainingSettings, resolve_preset
from spooflens.core.utils.config import Settings

EXCLUDED_SETTINGS = ("arch", *INTERNAL_CONFIG_FIELDS)
COMMON_MODEL_SETTINGS = ("backbone", "margin", "shape")
LABELS = {"cache_gb": "Feature cache (GB)", "warm_up": "Warm-up", "tune": "Image encoder", "margin": "Crop margin"}
HINTS = {
    "backbone": "ViT-B-16 takes four times as long",
    "prompts": "which Q-Formers there are",
    "style_mixing": "mix the faces' styles in training",
    "gate": "without it, the mean text feature modulates",
    "epochs": "0 to go by steps",
    "steps": "unless epochs are set",
}


class SettingControls:
    """One control for each user-settable field of `ModelConfig` and `TrainingSettings`."""

    def __init__(self) -> None:
        self.controls: dict[str, Any] = {}
        values = _get_preset_values("quick", "cfpl")
        for title, group in (("Model settings", ModelConfig), ("Training settings", TrainingSettings)):
            with gr.Accordion(title, open=False), gr.Row(elem_classes="train-settings"):
                for name, field in group.model_fields.items():
                    if name not in EXCLUDED_SETTINGS:
                        self.controls[name] = _build_control(name, field, values[name])

    def get_default_updates(self, preset: str, arch: str) -> list[dict[str, Any]]:
        """Return updates that reset each control to the preset's value, and hide those that `arch` ignores."""
        values, visible_names = (
            _get_preset_values(preset, arch),
            (*COMMON_MODEL_SETTINGS, *get_architecture(arch).config_fields, *TrainingSettings.model_fields),
        )
        return [gr.update(value=values[name], visible=name in visible_names) for name in self.controls]

    def parse_values(self, values: tuple[Any, ...]) -> dict[str, Any]:
        """Convert the controls' values to keyword arguments of `train`."""
        values_by_name = dict(zip(self.controls, values, strict=True))
        layers = (values_by_name["statistic_layers"] or "").replace(",", " ").split()
        return values_by_name | {"epochs": values_by_name["epochs"] or None, "statistic_layers": layers}


def build_setting_controls(settings: Settings) -> dict[str, Any]:
    """Build one control for each field of `settings`, keyed by the field's name."""
    return {
        name: _build_control(name, field, getattr(settings, name))
        for name, field in type(settings).model_fields.items()
    }


def _get_preset_values(preset: str, arch: str) -> dict[str, Any]:
    config, settings = resolve_preset(preset, arch)
    display_values = {"epochs": settings.epochs or 0, "statistic_layers": ", ".join(map(str, config.statistic_layers))}
    return config.model_dump() | settings.model_dump() | display_values


def _build_control(name: str, field: FieldInfo, value: Any) -> Any:
    label = LABELS.get(name, name.replace("_", " ").capitalize())
    options: dict[str, Any] = {"value": value, "label": label, "info": HINTS.get(name, field.description)}
    if name == "backbone":
        return gr.Dropdown(list(CLIP_FILES), allow_custom_value=True, **options)
    if isinstance(value, bool):
        return gr.Checkbox(**options)
    if not isinstance(value, str):
        return gr.Number(step=1 if isinstance(value, int) else "any", **options)  # type: ignore[arg-type]
    choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
    return gr.Dropdown(choices, **options) if choices else gr.Textbox(**options)
