"""The activation that a CLIP checkpoint was trained with. Its tensors do not record it."""

import json
import math
from pathlib import Path
from typing import Any

from safetensors import safe_open

from spooflens.core.checkpoints.backbone_weights import CLIP_FILES, find_local_backbone
from spooflens.core.checkpoints.model_config import CLIP_HEAD_WIDTH, CLIP_MEAN, CLIP_STD, Activation
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.hashing import compute_cached_sha256

INITIAL_LOGIT_SCALE = math.log(1 / 0.07)


def find_activation(backbone: str) -> Activation:
    """Return the activation for a new model on `backbone`. A saved model stores its activation in its config.

    Raises:
        UsageError: `backbone` is a local CLIP whose activation is unknown, or whose configuration is unsupported.
    """
    if (path := find_local_backbone(backbone)) is None:
        return "quick_gelu"  # every CLIP that is downloaded is OpenAI's
    with safe_open(path, framework="numpy") as file:
        if not {"visual.proj", "logit_scale"} <= set(file.keys()):
            return "quick_gelu"  # not a CLIP vision transformer, so the value is not used
        is_untrained = math.isclose(file.get_tensor("logit_scale").item(), INITIAL_LOGIT_SCALE, abs_tol=1e-6)
        text_width = file.get_slice("token_embedding.weight").get_shape()[1]
    if (config_path := path.with_suffix(".json")).is_file():
        return _read_activation(config_path, text_width)
    if is_untrained or compute_cached_sha256(path) in {pinned.sha256 for pinned in CLIP_FILES.values()}:
        return "quick_gelu"
    raise UsageError(
        f"{path.name} does not record whether it was trained with GELU or QuickGELU; save its open_clip_config.json as"
        f' {config_path}, or write {{"quick_gelu": false}} (LAION) or {{"quick_gelu": true}} (OpenAI) to that file'
    )


def _read_activation(config_path: Path, text_width: int) -> Activation:
    try:
        config = json.loads(config_path.read_bytes())
        model_config = config.get("model_cfg", config)
        quick_gelu = model_config.get("quick_gelu", False if "vision_cfg" in model_config else None)
        unsupported = _find_unsupported_setting(model_config, config.get("preprocess_cfg", {}), text_width)
    except (ValueError, AttributeError, TypeError, RecursionError):
        quick_gelu = unsupported = None
    if not isinstance(quick_gelu, bool):
        raise UsageError(f"{config_path} is neither an open_clip configuration nor an object with a boolean quick_gelu")
    if unsupported:
        raise UsageError(f"{config_path} sets {unsupported}")
    return "quick_gelu" if quick_gelu else "gelu"


def _find_unsupported_setting(model: dict[str, Any], preprocess: dict[str, Any], text_width: int) -> str | None:
    """These settings change no tensor's shape, so a checkpoint with other values would load and compute wrongly."""
    vision, text = model.get("vision_cfg", {}), model.get("text_cfg", {})
    supported: list[tuple[dict[str, Any], str, Any]] = [
        (vision, "head_width", CLIP_HEAD_WIDTH),
        (vision, "pool_type", "tok"),
        (text, "heads", text_width // CLIP_HEAD_WIDTH),
        (text, "pool_type", "argmax"),
        (text, "no_causal_mask", False),
        (preprocess, "mean", list(CLIP_MEAN)),
        (preprocess, "std", list(CLIP_STD)),
    ]
    for section, name, expected in supported:
        if section.get(name, expected) != expected:
            return f"{name} to {section[name]}, but only {expected} is supported"
    return None
