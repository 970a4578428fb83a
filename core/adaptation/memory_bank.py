"""3A-TTA's memory bank (section 2.3): one FIFO queue for each class."""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from spooflens.core.models.base import Tensors, concatenate_tensors, select_rows


class BankEntry(NamedTuple):
    """A stored sample: its stream position and its model inputs."""

    position: int  # index in the stream
    inputs: Tensors  # with a batch dimension of 1


class MemoryBank:
    """Two queues of up to `queue_size` entries each, indexed by class: 0 is spoof and 1 is live."""

    def __init__(self, queue_size: int) -> None:
        self.queues: tuple[deque[BankEntry], deque[BankEntry]] = (
            deque(maxlen=queue_size),
            deque(maxlen=queue_size),
        )  # spoof, live
        self._last_batch: dict[int, Tensors] = {}

    def admit(self, positions: list[int], inputs: Tensors, labels: Tensor, admitted: Tensor) -> None:
        """Append the admitted faces of a batch to the queues of their labels.

        Args:
            positions: The index of each face in the stream.
            inputs: The tensors to store, with one row for each face.
            labels: [B], the class indices.
            admitted: [B], a boolean mask. The other rows are retained until the next call, for `move`.
        """
        # Indexing by a list copies, so the batch can be freed.
        self._last_batch = {position: select_rows(inputs, [row]) for row, position in enumerate(positions)}
        for row in admitted.nonzero()[:, 0].tolist():
            self.queues[int(labels[row])].append(BankEntry(positions[row], self._last_batch[positions[row]]))

    def move(self, position: int, label: int | None) -> None:
        """Remove the face at `position` and, if it is in the last batch, append it to the queue of `label`, if any."""
        for queue in self.queues:
            for index in [index for index, entry in enumerate(queue) if entry.position == position]:
                del queue[index]
        if label is not None and position in self._last_batch:
            self.queues[label].append(BankEntry(position, self._last_batch[position]))

    def __len__(self) -> int:
        return sum(map(len, self.queues))

    def copy(self) -> "MemoryBank":
        """Return a bank with independent queues that share the stored tensors."""
        bank = MemoryBank(0)
        bank.queues = (self.queues[0].copy(), self.queues[1].copy())
        return bank

    @property
    def entries(self) -> list[BankEntry]:
        """Spoof then live entries, oldest first. `positions`, `labels` and `stack_inputs` use the same order."""
        return [*self.queues[0], *self.queues[1]]

    @property
    def positions(self) -> list[int]:
        return [entry.position for entry in self.entries]

    @property
    def labels(self) -> Tensor:
        return torch.tensor([label for label, queue in enumerate(self.queues) for _ in queue], dtype=torch.long)

    def stack_inputs(self) -> Tensors:
        """Concatenate the stored tensors of all entries."""
        return concatenate_tensors([entry.inputs for entry in self.entries])
