"""The memory bank's queues."""

import torch

from spooflens.core.adaptation.memory_bank import MemoryBank


def test_full_queue_evicts_oldest_entry():
    bank = MemoryBank(2)
    labels, admitted = torch.tensor([1, 0, 1, 1, 1]), torch.tensor([1, 1, 1, 0, 1]).bool()
    bank.admit([10, 11, 12, 13, 14], {"x": torch.arange(5.0)}, labels, admitted)
    assert (bank.positions, bank.labels.tolist(), bank.stack_inputs()["x"].tolist()) == (
        [11, 12, 14],
        [0, 1, 1],
        [1, 2, 4],
    )
