"""The registry of attribution methods, and their common entry point. Importing it does not import torch."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from spooflens.core.checkpoints.model_info import Capability, ModelInfo
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.labels import LIVE, SPOOF, Label

if TYPE_CHECKING:
    from spooflens.explain.attribution.probe import AttributionProbe

Heatmap = NDArray[np.float32]
"""A 2-D array. For a spatial method it covers the full crop."""


@dataclass(frozen=True)
class AttributionMethod:
    """A registered attribution method.

    Attributes:
        title: Its name in the UI.
        description: Its help text.
        unit: The unit of its raw values.
        import_path: `MODULE:FUNCTION` in this package. The function maps an `AttributionProbe` to 2-D tensors by name.
        required_capability: What the model must support, or None for a black-box method.
        slow: Whether it needs many forward passes.
        spatial: Whether its cells correspond to regions of the crop.
    """

    title: str
    description: str
    unit: str
    import_path: str
    required_capability: Capability | None = "gradients"
    slow: bool = False
    spatial: bool = True


METHODS = {
    "evidence": AttributionMethod(
        "Layer evidence",
        "What each place adds to the score, by the gradient through the whole model.",
        "log-odds",
        "gradients:compute_layer_attribution",
    ),
    "gradcam": AttributionMethod(
        "Grad-CAM",
        "One layer's channels, weighted by their mean gradient.",
        "log-odds",
        "gradients:compute_gradcam_maps",
    ),
    "relevance": AttributionMethod(
        "Relevance",
        "Attention weighted by its gradient (Chefer et al.), as in the CFPL paper.",
        "relevance",
        "attention:compute_relevance",
        "attention",
    ),
    "rollout": AttributionMethod(
        "Attention rollout",
        "Where the image encoder looks. It takes no side between live and spoof.",
        "attention",
        "attention:compute_rollout",
        "attention",
    ),
    "queries": AttributionMethod(
        "Content queries",
        "Where each query of CFPL's content prompt looks.",
        "attention",
        "attention:get_query_attention",
        "content prompt",
    ),
    "gate": AttributionMethod(
        "Gate",
        "The factor that CFPL's prompts give each channel of the image feature. A cell is a channel, not a place.",
        "times",
        "attention:get_gate_factors",
        "gate",
        spatial=False,
    ),
    "integrated": AttributionMethod(
        "Integrated Gradients",
        "Gradients summed on the way from a blank picture to this one.",
        "log-odds",
        "input_attribution:compute_integrated_gradients",
        slow=True,
    ),
    "occlusion": AttributionMethod(
        "Occlusion",
        "What the score loses when a square is blanked.",
        "log-odds",
        "input_attribution:compute_occlusion",
        None,
        slow=True,
    ),
}
DEFAULT_METHOD = "evidence"


@dataclass(frozen=True)
class Attribution:
    """The maps of one method for one face.

    Attributes:
        method: A key of `METHODS`.
        maps: `live` and `spoof`, or class-agnostic maps. They are normalized jointly to [0, 1], so their magnitudes are
            comparable.
        floor: The raw value that maps to 0. It is subtracted because attention is never zero, and would tint the full
            image.
        peak: The raw value that maps to 1.
    """

    method: str
    maps: dict[str, Heatmap]
    floor: float
    peak: float

    def compute_support(self, label: Label) -> Heatmap:
        """Return the map of `label` minus that of the other class, or the mean of class-agnostic maps."""
        if LIVE not in self.maps:
            return np.mean(list(self.maps.values()), axis=0)
        return self.maps[label] - self.maps[SPOOF if label == LIVE else LIVE]


def list_supported_methods(model_info: ModelInfo) -> list[str]:
    """Return the names of the methods whose required capability the model has."""
    return [
        name
        for name, method in METHODS.items()
        if method.required_capability is None or model_info.supports(method.required_capability)
    ]


def check_method(model_info: ModelInfo, method: str) -> None:
    """Raise `UsageError` unless the model supports `method`."""
    if method not in (supported := list_supported_methods(model_info)):
        raise UsageError(f"this model has no method {method!r}; choose from {', '.join(supported)}")


def compute_attribution(probe: "AttributionProbe", method: str = DEFAULT_METHOD) -> Attribution:
    """Compute and normalize the maps of `method` for the crop and model of `probe`.

    Raises:
        UsageError: The model does not support `method`.
    """
    import torch

    check_method(probe.model_info, method)
    with torch.enable_grad():
        grids = resolve_name(f"{__package__}.{METHODS[method].import_path}")(probe)
    maps = {name: values.detach().float().cpu().numpy() for name, values in grids.items()}
    floor, peak = float(np.min(list(maps.values()))), float(np.max(list(maps.values())))
    scaled = {name: (values - floor) / (peak - floor or 1) for name, values in maps.items()}
    return Attribution(method, scaled, floor, peak)
