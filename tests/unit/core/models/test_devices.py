"""Device selection, with mocked GPUs."""

import pytest
import torch

from spooflens.core.models.devices import select_device, select_thread_safe_device
from spooflens.core.utils.errors import UsageError


def patch_accelerator(monkeypatch, device_type, has_kernels=True):
    def create_ones(size, device):
        if not has_kernels:
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return torch.zeros(size)

    monkeypatch.delenv("SPOOFLENS_DEVICE", raising=False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device(device_type))
    monkeypatch.setattr(torch, "ones", create_ones)


@pytest.mark.parametrize(
    ("device_type", "has_kernels", "expected"),
    [("cuda", True, ("cuda", "cuda")), ("cuda", False, ("cpu", "cpu")), ("mps", True, ("mps", "cpu"))],
)
def test_select_device_falls_back_to_cpu_when_gpu_is_unusable(monkeypatch, device_type, has_kernels, expected):
    patch_accelerator(monkeypatch, device_type, has_kernels)
    assert (select_device().type, select_thread_safe_device().type) == expected


@pytest.mark.parametrize(("device_name", "cause"), [("cuda", "cannot run on cuda"), ("gpu", "names no device")])
def test_select_device_rejects_unusable_requested_device(monkeypatch, device_name, cause):
    patch_accelerator(monkeypatch, "cuda", has_kernels=False)
    monkeypatch.setenv("SPOOFLENS_DEVICE", device_name)
    with pytest.raises(UsageError, match=cause):
        select_device()
