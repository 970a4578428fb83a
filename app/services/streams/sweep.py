"""Grid search over adaptation methods, orders, seeds and settings, with each face encoded once."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.adaptation import AdaptationResult, check_labels_available, run_stream
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.method_loader import MethodReference, resolve_method
from spooflens.app.services.streams.sources import create_dataset_source
from spooflens.app.services.streams.stream import AdaptationStream
from spooflens.core.adaptation.registry import DEFAULT_METHOD, AdaptationMethod, apply_setting_changes
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.metrics.seed_statistics import SeedStatistics, compute_seed_statistics
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.workspace import Workspace

SWEEP_RATES = ("hter", "far", "bpcer", "auc")
MAX_RUNS = 10_000


@dataclass(frozen=True)
class SweepVariant:
    """One combination of method, settings and order, with one run for each seed."""

    method: str
    order: str
    constants: dict[str, Any]
    """The settings that vary in this sweep."""
    runs: list[AdaptationResult]

    @property
    def unadapted(self) -> dict[str, SeedStatistics | None]:
        return {
            rate: compute_seed_statistics([run.unadapted.as_dict()[rate] for run in self.runs]) for rate in SWEEP_RATES
        }

    @property
    def adapted(self) -> dict[str, SeedStatistics | None]:
        return {
            rate: compute_seed_statistics([run.adapted.as_dict()[rate] for run in self.runs]) for rate in SWEEP_RATES
        }

    @property
    def asked(self) -> float:
        return sum(run.asked for run in self.runs) / len(self.runs)

    def as_dict(self) -> dict[str, Any]:
        """Return the variant and its statistics over seeds as nested dictionaries."""
        rates = {
            side: {rate: statistics and statistics._asdict() for rate, statistics in statistics_by_rate.items()}
            for side, statistics_by_rate in (("unadapted", self.unadapted), ("adapted", self.adapted))
        }
        return vars(self) | rates | {"asked": self.asked, "runs": [run.as_dict() for run in self.runs]}


def sweep(
    workspace: Workspace,
    data: Sequence[str],
    model: str = STARTER,
    methods: Sequence[MethodReference] = (DEFAULT_METHOD,),
    *,
    orders: Sequence[str] = ("shuffled",),
    seeds: Sequence[int] = (0,),
    length: int = 0,
    mixed: bool = False,
    ask: int = 0,
    progress: ProgressCallback = null_progress,
    **changes: Any,
) -> list[SweepVariant]:
    """Run adaptation for every combination of methods, orders, seeds and setting values, and store each run.

    Args:
        workspace: Holds the datasets and receives the runs.
        data: The names of the datasets.
        model: The name or path of the source model.
        methods: Registered names, `FILE.py:CLASS` references, or `Adapter` subclasses.
        orders: Keys of `stream_order.ORDERS`.
        seeds: The seeds of the orders.
        length: Repeat each dataset until it has at least this many faces.
        mixed: Order all datasets as one, instead of streaming them one after another.
        ask: The maximum number of labels that each run may query from the datasets.
        progress: Receives progress updates.
        **changes: Overrides for the methods' settings. A list or tuple gives the values to sweep.

    Returns:
        One variant for each combination except the seed, with the mean and standard deviation over the seeds.

    Raises:
        UsageError: An argument is invalid, or the number of runs is 0 or above `MAX_RUNS`.
    """
    values: dict[str, Sequence[Any]] = {
        name: value if isinstance(value, list | tuple) else [value] for name, value in changes.items()
    }
    groups = _group_methods([resolve_method(method) for method in methods], values)
    orders, seeds = list(dict.fromkeys(orders)), list(dict.fromkeys(seeds))
    if not 0 < (run_count := sum(map(len, groups)) * len(orders) * len(seeds)) <= MAX_RUNS:
        raise UsageError(f"that would be {run_count:,} runs; choose from 1 to {MAX_RUNS:,}")
    datasets, loaded = find_datasets(workspace, data), open_model(workspace, model, progress)
    samples = load_samples(workspace, datasets, loaded.crop_spec, progress)
    results: dict[tuple[str, int, int], list[AdaptationResult]] = defaultdict(list)
    with tempfile.TemporaryFile(dir=workspace.root) as cache_file:
        encoder = BatchEncoder(loaded, cache_file)
        for order in orders:  # validate every order before any run is stored
            check_labels_available(create_dataset_source(encoder, datasets, samples, order, 0, length, mixed), ask)
        streams = list(product(orders, seeds, range(len(groups))))
        for stream_number, (order, seed, group_index) in enumerate(streams, 1):

            def report_progress(_: str, step: int, steps: int, stream_number: int = stream_number) -> None:
                progress(f"Stream {stream_number} of {len(streams)}", step, steps)

            source = create_dataset_source(encoder, datasets, samples, order, seed, length, mixed)
            for method_index, run in enumerate(
                run_stream(
                    AdaptationStream(workspace, encoder, source, groups[group_index], label_budget=ask), report_progress
                )
            ):
                results[order, group_index, method_index].append(run)
    varied_settings = [name for name, candidates in values.items() if len(candidates) > 1]
    return [
        SweepVariant(
            runs[0].method,
            order,
            groups[group_index][method_index].settings.model_dump(include=set(varied_settings)),
            runs,
        )
        for (order, group_index, method_index), runs in results.items()
    ]


def _group_methods(methods: list[AdaptationMethod], values: dict[str, Sequence[Any]]) -> list[list[AdaptationMethod]]:
    """Group the variants that can share a stream. A method that lacks a swept setting appears only once."""
    distinct_methods: list[AdaptationMethod] = []
    groups: dict[tuple[int, int], list[AdaptationMethod]] = defaultdict(list)
    for combination_index, combination in enumerate(product(*values.values())):
        for method in apply_setting_changes(methods, dict(zip(values, combination, strict=True))):
            if method not in distinct_methods:
                distinct_methods.append(method)
                groups[combination_index, method.settings.batch_size].append(method)
        if len(distinct_methods) > MAX_RUNS:
            break
    return list(groups.values())
