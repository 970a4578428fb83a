"""Wrappers around `torch.distributed` for torchrun. Each function also works in a single process."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from spooflens.core.models.devices import get_requested_device, select_device
from spooflens.core.utils.errors import SpooflensError, UsageError

Value = TypeVar("Value")

PROCESS_GROUP_TIMEOUT = timedelta(days=1)  # other ranks wait while rank zero crops a dataset or runs a stream


@contextmanager
def join_process_group() -> Iterator[None]:
    """Initialize the process group if torchrun started this process, and select the GPU of its local rank.

    Raises:
        UsageError: There are more local processes than GPUs.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    backend = "gloo"
    if get_requested_device().type == "cuda" and torch.cuda.is_available():
        if (local_rank := int(os.environ["LOCAL_RANK"])) >= (gpu_count := torch.cuda.device_count()):
            raise UsageError(f"there are more processes than GPUs; start torchrun with --nproc-per-node {gpu_count}")
        torch.cuda.set_device(local_rank)
        backend = "cpu:gloo,cuda:nccl" if select_device().type == "cuda" and dist.is_nccl_available() else backend
    dist.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield
    finally:
        dist.destroy_process_group()


def get_world_size() -> int:
    """Return the number of processes, or 1 if no process group is initialized."""
    return dist.get_world_size() if dist.is_initialized() else 1


def get_rank() -> int:
    """Return the rank of this process, or 0 if no process group is initialized."""
    return dist.get_rank() if dist.is_initialized() else 0


def is_rank_zero() -> bool:
    """Return whether this is the process that writes the catalog, checkpoints and results."""
    return get_rank() == 0


def get_shard_slice() -> slice:
    """Return the slice that selects this process's items from a sequence, round-robin."""
    return slice(get_rank(), None, get_world_size())


def gather_objects(value: Value) -> list[Value]:
    """Return every process's `value`, ordered by rank."""
    values = [value] * get_world_size()
    if get_world_size() > 1:
        dist.all_gather_object(values, value)
    return values


def reduce_sum(tensor: torch.Tensor) -> torch.Tensor:
    """Sum `tensor` over all processes in place, and return it."""
    if get_world_size() > 1:
        dist.all_reduce(tensor)
    return tensor


def run_on_rank_zero(function: Callable[..., Value], *args: Any, **kwargs: Any) -> Value:
    """Call `function` on rank zero only. Every process returns its result, or raises its exception."""
    if get_world_size() == 1:
        return function(*args, **kwargs)
    outcome: list[Any] = [None]
    if is_rank_zero():
        try:
            outcome = [function(*args, **kwargs)]
        except (SpooflensError, OSError) as error:
            outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]
