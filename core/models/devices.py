"""Select the torch device and precision, and configure torch's thread pool."""

import os
from functools import cache, partial

import torch

from spooflens.core.utils.cpu_quota import read_cpu_quota
from spooflens.core.utils.engine_options import DEVICE_VARIABLE
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.forking import register_after_fork
from spooflens.core.utils.parallel import THREAD_INITIALIZERS, count_usable_cores

CPU = torch.device("cpu")


@cache
def configure_torch_threads() -> None:
    """Limit PyTorch to a worker's CPU allowance, and make it fork-safe. Only the first call has an effect."""
    THREAD_INITIALIZERS.append(torch.get_num_threads)  # a thread's first call resets its thread limit
    # OpenMP's threads do not survive a fork, so a child would deadlock. With one thread it does not use the pool.
    register_after_fork(partial(torch.set_num_threads, 1))
    if read_cpu_quota() and torch.get_num_threads() > count_usable_cores():  # PyTorch counts the host's cores
        torch.set_num_threads(count_usable_cores())


def get_requested_device() -> torch.device:
    """Return the device in `SPOOFLENS_DEVICE`, or else the available accelerator or the CPU, without testing it."""
    if not (device_name := os.environ.get(DEVICE_VARIABLE)):
        return torch.accelerator.current_accelerator(check_available=True) or CPU
    try:
        return torch.device(device_name)
    except RuntimeError:
        raise UsageError(f"{DEVICE_VARIABLE}={device_name} names no device; choose from cpu, cuda, mps") from None


def select_device() -> torch.device:
    """Return the device for single-threaded use, falling back to the CPU if the default accelerator does not work.

    A GPU is reported as available even if this PyTorch build has no kernels for it, so one operation is run as a test.

    Raises:
        UsageError: The device in `SPOOFLENS_DEVICE` does not work.
    """
    configure_torch_threads()
    device = get_requested_device()
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError):  # a build without CUDA raises AssertionError
        if device_name := os.environ.get(DEVICE_VARIABLE):
            raise UsageError(
                f"this PyTorch cannot run on {device_name}; install one that can, or unset {DEVICE_VARIABLE}"
            ) from None
        return CPU
    return device


def select_thread_safe_device() -> torch.device:
    """Return the device for a model that threads share. On MPS that aborts the process (pytorch/pytorch#197805)."""
    return CPU if get_requested_device().type == "mps" else select_device()


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
