"""Run a converted network on ONNX Runtime. Each sample runs separately, so that scores are batch-invariant."""

from collections.abc import Callable, Sequence

import numpy as np

from spooflens.core.onnx.graph_cache import OnnxGraphs
from spooflens.core.onnx.session import INPUT_PREFIX, Arrays, OnnxSession
from spooflens.core.utils.parallel import count_usable_cores, is_worker_thread, map_with_prefetch


class OnnxNetwork:
    """The ONNX sessions of a network's trunk, neck and head."""

    def __init__(self, graphs: OnnxGraphs) -> None:
        self._sessions = {stage: OnnxSession(graph) for stage, graph in graphs.items()}

    def run(self, arrays: Arrays, stages: Sequence[str] = ("trunk", "neck", "head")) -> Arrays:
        """Pass `arrays` through `stages`, and return the last one's outputs. The trunk's input is `crops`."""

        def run_stages(sample: Arrays) -> Arrays:
            for stage in stages:
                sample = self._sessions[stage].run({INPUT_PREFIX + name: array for name, array in sample.items()})
            return sample

        return run_per_sample(run_stages, arrays)


def run_per_sample(run: Callable[[Arrays], Arrays], arrays: Arrays) -> Arrays:
    """Call `run` on each row of `arrays`, in parallel unless this is a worker, and concatenate the results."""
    sample_count = len(next(iter(arrays.values())))
    samples = ({name: array[row : row + 1] for name, array in arrays.items()} for row in range(sample_count))
    worker_count = 1 if is_worker_thread() else min(sample_count, count_usable_cores())
    results = list(map_with_prefetch(run, samples, worker_count) if worker_count > 1 else map(run, samples))
    return {name: np.concatenate([result[name] for result in results]) for name in results[0]}
