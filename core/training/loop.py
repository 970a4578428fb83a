"""The training loop."""

import math
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parallel import DistributedDataParallel

from spooflens.core.inference import distributed
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.models.base import Network, Tensors
from spooflens.core.models.devices import has_fast_bfloat16
from spooflens.core.training.batches import BalancedSampler, TrainingBatch, prefetch_crops
from spooflens.core.training.checkpoints import TrainingCheckpoint
from spooflens.core.training.config import TrainingSettings
from spooflens.core.training.trunk_cache import TrainingExample, TrunkCache
from spooflens.core.utils.errors import SpooflensError, UsageError

PREPARATION_FACE_COUNT = 96
MAX_GRADIENT_NORM = 1.0
UNCACHED_AUGMENTATION_COUNT = 2**31


@dataclass(frozen=True)
class TrainingStep:
    """The loss terms and the learning rate of a completed step."""

    step: int
    losses: dict[str, float]
    learning_rate: float


class LossModule(nn.Module):
    """Wraps a network's losses in `forward`, as DistributedDataParallel requires."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def get_trunk_outputs(self, inputs: Tensor | Tensors) -> Tensors:
        """Run the trunk if `inputs` are pixels. Cached trunk outputs are returned unchanged."""
        return self.network.trunk(inputs) if isinstance(inputs, Tensor) else inputs

    def forward(self, inputs: Tensor | Tensors, labels: Tensor) -> Tensors:
        return self.network.compute_losses(self.get_trunk_outputs(inputs), labels)


def train(
    network: Network,
    examples: Sequence[TrainingExample],
    settings: TrainingSettings,
    checkpoint_file: Path | None = None,
    cache_free_bytes: float = math.inf,
    engine: str | None = None,
) -> Generator[TrainingStep, None, None]:
    """Train a newly built network in place, and yield the result of each step.

    Closing the generator early saves a checkpoint. Under torchrun, each batch is split across the processes.

    Args:
        network: The network to train.
        examples: The training faces.
        settings: The hyperparameters.
        checkpoint_file: The path for checkpoints. If the file exists, training resumes from it.
        cache_free_bytes: How much this process may add to the trunk cache.
        engine: The backend of the frozen trunk. The default is the fastest.

    Raises:
        UsageError: `settings.batch_size` is less than the number of processes.
        SpooflensError: The checkpoint is corrupt, or the loss is not finite.
    """
    settings = settings.resolve_steps(len(examples))
    if settings.batch_size < distributed.get_world_size():
        raise UsageError(
            f"batch_size: {distributed.get_world_size()} processes cannot share {settings.batch_size} faces"
        )
    cache = None if settings.tune == "all" else TrunkCache(Engine(network, engine), cache_free_bytes)
    sampler = BalancedSampler(examples, settings.views if cache else UNCACHED_AUGMENTATION_COUNT, settings.seed)
    if network.config.statistic_layers:
        ((_, inputs),) = _load_inputs(iter([sampler.sample_batch(0, PREPARATION_FACE_COUNT)]), network, cache)
        with torch.no_grad():
            network.fit_normalization(LossModule(network).get_trunk_outputs(inputs))
    trainer = Trainer(network, settings)
    checkpoint = checkpoint_file and TrainingCheckpoint(checkpoint_file, network, trainer.optimizer, trainer.scaler)
    steps = range(1 + (checkpoint.restore() if checkpoint else 0), settings.steps + 1)
    batches = (sampler.sample_batch(step, settings.batch_size).get_local_shard() for step in steps)
    last_save_time = time.monotonic()
    for step, (batch, inputs) in zip(steps, _load_inputs(batches, network, cache), strict=True):
        result = trainer.step(step, batch, inputs)
        if checkpoint and time.monotonic() - last_save_time >= settings.checkpoint_seconds:
            checkpoint.save(step)
            last_save_time = time.monotonic()
        try:
            yield result
        except GeneratorExit:
            if checkpoint:
                checkpoint.save(step)
            raise
    network.eval().requires_grad_(False).zero_grad()


def _load_inputs(
    batches: Iterator[TrainingBatch], network: Network, cache: TrunkCache | None
) -> Iterator[tuple[TrainingBatch, Tensor | Tensors]]:
    if cache:
        return ((batch, cache.get_outputs(batch.samples)) for batch in batches)
    return ((batch, network.preprocess_crops(crops)) for batch, crops in prefetch_crops(batches))


class Trainer:
    """Holds the optimizer and the mixed-precision state of a training run."""

    def __init__(self, network: Network, settings: TrainingSettings) -> None:
        self._network, self._settings = network, settings
        self._autocast_dtype = _select_autocast_dtype(network.device) if settings.mixed_precision else None
        self.optimizer = _build_optimizer(network, settings)
        self.scaler = torch.amp.GradScaler(network.device.type, enabled=self._autocast_dtype == torch.float16)
        loss_module = LossModule(network)
        self._loss_module = DistributedDataParallel(loss_module) if distributed.get_world_size() > 1 else loss_module

    def step(self, step: int, batch: TrainingBatch, inputs: Tensor | Tensors) -> TrainingStep:
        """Run one optimization step on this rank's `batch`, and return the losses summed over all ranks."""
        torch.manual_seed(batch.torch_seed)
        for group in self.optimizer.param_groups:
            group["lr"] = compute_learning_rate(step, group["peak"], self._settings)
        with self._use_autocast():
            losses = self._loss_module(inputs, batch.get_labels(self._network.device))
        terms = torch.stack(list(losses.values())) * len(batch.samples) / self._settings.batch_size
        self.optimizer.zero_grad()
        self.scaler.scale(
            terms.sum() * distributed.get_world_size()
        ).backward()  # gradients are averaged over the processes
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        values = distributed.reduce_sum(terms.detach())
        if not values.isfinite().all():
            raise SpooflensError(f"the loss is no longer finite at step {step}; lower the learning rate")
        return TrainingStep(step, dict(zip(losses, values.tolist(), strict=True)), self.optimizer.param_groups[0]["lr"])

    @contextmanager
    def _use_autocast(self) -> Iterator[None]:
        device_type = self._network.device.type
        # On a CPU, the fused attention kernel's backward pass is slow on short sequences.
        attention = sdpa_kernel(SDPBackend.MATH) if device_type == "cpu" else nullcontext()
        with torch.autocast(device_type, self._autocast_dtype, enabled=self._autocast_dtype is not None), attention:
            yield


def _select_autocast_dtype(device: torch.device) -> torch.dtype | None:
    if has_fast_bfloat16(device) or device.type == "mps":
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else None


def compute_learning_rate(step: int, peak: float, settings: TrainingSettings) -> float:
    """Return the learning rate at `step`: a linear warm-up to `peak`, then a cosine decay."""
    warm_up = settings.warm_up * settings.steps
    if step <= warm_up:
        return peak * step / warm_up
    floor = min(settings.final_learning_rate, peak)
    return floor + (peak - floor) * (1 + math.cos(math.pi * (step - warm_up) / (settings.steps - warm_up))) / 2


def _build_optimizer(network: Network, settings: TrainingSettings) -> torch.optim.AdamW:
    """Build AdamW and enable train mode, except in frozen modules, whose batch norms must keep their statistics."""
    new_parameters = [weight for weight in network.parameters() if weight.requires_grad]
    trunk, last_layers = network.get_image_encoder_modules()
    tuned = {"none": [], "tail": [last_layers], "all": [trunk, last_layers]}[settings.tune]
    network.train()
    for module in (trunk, last_layers):
        module.train(module in tuned)
    encoder_parameters = [weight for module in tuned for weight in module.parameters()]
    for weight in encoder_parameters:
        weight.data = weight.data.clone()  # copy out of the backbone's memory-mapped file
        weight.requires_grad_()
    prompt_parameters = {weight for module in network.get_prompt_modules() for weight in module.parameters()}
    groups = [
        {
            "params": [weight for weight in new_parameters if weight not in prompt_parameters],
            "peak": settings.learning_rate,
        },
        {
            "params": [weight for weight in new_parameters if weight in prompt_parameters],
            "peak": settings.learning_rate * settings.prompt_rate,
        },
        {"params": encoder_parameters, "peak": settings.encoder_learning_rate},
    ]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
