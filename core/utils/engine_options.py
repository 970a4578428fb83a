"""The requested engine and device, determined without importing PyTorch."""

import os
import shutil
from importlib.util import find_spec

from spooflens.core.utils.errors import UsageError

ENGINES = ("fp32", "bf16", "int8")
DEVICE_VARIABLE = "SPOOFLENS_DEVICE"
GPU_TOOLS = ("nvidia-smi", "rocm-smi", "xpu-smi")  # each is installed with its vendor's GPU driver


def get_requested_engine(name: str | None = None) -> str | None:
    """Return `name`, or else SPOOFLENS_ENGINE, or else None.

    Raises:
        UsageError: The engine is not one of `ENGINES`.
    """
    name = name or os.environ.get("SPOOFLENS_ENGINE") or None
    if name and name not in ENGINES:
        raise UsageError(f"unknown engine {name!r}; choose from {', '.join(ENGINES)}")
    return name


def require_torch(purpose: str) -> None:
    """Raise a `UsageError` that names `purpose` if PyTorch is not installed."""
    if find_spec("torch") is None:
        raise UsageError(f"{purpose} needs PyTorch, which only the full install has; `export` the model there")


def can_use_gpu() -> bool:
    """Return whether a GPU is requested, or a GPU driver and PyTorch are both installed."""
    if requested_device := os.environ.get(DEVICE_VARIABLE):
        return requested_device != "cpu"
    return any(map(shutil.which, GPU_TOOLS)) and find_spec("torch") is not None
