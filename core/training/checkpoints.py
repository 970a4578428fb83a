"""Save and restore the state of a training run."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from spooflens.core.inference import distributed
from spooflens.core.models.base import Network
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import Parameter, SpooflensError


@dataclass(frozen=True)
class TrainingCheckpoint:
    """The trainable weights, buffers, optimizer state and gradient scaler state, in one file.

    It holds no random state, because each step derives its own from the seed and the step number.
    """

    file: Path
    network: Network
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, step: int) -> None:
        """Write the state after `step` atomically. Only rank zero writes."""
        if distributed.is_rank_zero():
            state = {"optimiser": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}
            with atomic_write(self.file) as temporary_path, temporary_path.open("wb") as file:
                torch.save(state | {"step": step, "weights": self._get_mutable_tensors()}, file)

    def restore(self) -> int:
        """Load the state, and return the number of completed steps, or 0 if the file does not exist.

        Raises:
            SpooflensError: The file is corrupt.
        """
        if not distributed.run_on_rank_zero(self.file.exists):
            return 0
        try:
            state = torch.load(self.file, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
            raise SpooflensError(
                f"the checkpoint {self.file} cannot be read; train again from the start", Parameter("restart")
            ) from error
        for name, tensor in self._get_mutable_tensors().items():
            tensor.copy_(state["weights"][name])
        self.optimizer.load_state_dict(state["optimiser"])
        self.scaler.load_state_dict(state["scaler"])
        return state["step"]

    def _get_mutable_tensors(self) -> dict[str, Tensor]:
        trainable = {name: weight.detach() for name, weight in self.network.named_parameters() if weight.requires_grad}
        return trainable | dict(self.network.named_buffers())
