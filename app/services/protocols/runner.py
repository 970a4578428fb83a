"""Running a protocol: train on each task's sources, evaluate on its targets, and build the tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any, Literal

import pandas as pd

from spooflens.app.services.distributed_samples import broadcast_samples
from spooflens.app.services.evaluation.distributed_run import open_distributed_run
from spooflens.app.services.protocols.stages import ProtocolStage, ProtocolTarget, StageCache, get_protocol_engine
from spooflens.app.services.protocols.tables import ProtocolCell, ProtocolReport, build_count_row, build_protocol_report
from spooflens.app.services.training.samples import select_labeled_faces
from spooflens.app.services.training.trainer import TrainingPlan
from spooflens.core.adaptation.registry import find_method
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.inference.distributed import run_on_rank_zero
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.training.config import resolve_preset
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import CLASSES
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets.records import Dataset, find_datasets
from spooflens.data_catalog.protocols.definition import (
    Protocol,
    ProtocolRow,
    ProtocolTask,
    read_protocol,
    select_by_name,
)
from spooflens.data_catalog.protocols.selection import (
    ResolvedDataset,
    check_set_names,
    resolve_datasets,
    select_samples,
)
from spooflens.data_catalog.storage.models import find_model
from spooflens.data_catalog.storage.workspace import Workspace

PlannedStage = tuple[ProtocolTask, ProtocolRow, TrainingPlan | ModelRef, dict[str, ProtocolTarget]]


def run_protocol(
    workspace: Workspace,
    name: str,
    *,
    data: Sequence[str] = (),
    use: Mapping[str, str] | None = None,
    tasks: Sequence[str] = (),
    rows: Sequence[str] = (),
    models: Mapping[str, str] | None = None,
    repeats: int | None = None,
    changes: Mapping[str, Any] | None = None,
    again: bool = False,
    progress: ProgressCallback = null_progress,
) -> ProtocolReport:
    """Run a protocol. All inputs are validated before training starts, and finished stages are reused.

    Args:
        workspace: The workspace that holds the datasets, and receives the runs and models.
        name: A built-in protocol, or the path of a TOML file.
        data: Dataset names. They replace the protocol's tasks by leave-one-out over these datasets.
        use: The dataset name for each of the protocol's sets. Other sets are found by their import format.
        tasks: The tasks to run. The default is all.
        rows: The rows to run. The default is all.
        models: A source model for each task that should not train one.
        repeats: The number of shuffled orders for each adapted stream.
        changes: Overrides of model and training settings, as `train` takes them.
        again: Whether to repeat finished stages.
        progress: Receives progress reports.

    Raises:
        SpooflensError: A dataset is missing, or a setting, task or row is unknown.
    """
    protocol, use, changes = read_protocol(name), use or {}, dict(changes or {})
    if data or not protocol.tasks:
        protocol = protocol.with_leave_one_out_tasks(data)
        run_on_rank_zero(find_datasets, workspace, data)
    check_set_names(protocol, use)
    protocol = protocol.select(tasks, rows)
    protocol = protocol.with_changes(
        repeats=repeats or protocol.repeats, settings=_override_settings(protocol.settings, changes)
    )
    source_models = {
        select_by_name(protocol.tasks, [task], "task")[0].name: run_on_rank_zero(find_model, workspace, model)
        for task, model in (models or {}).items()
    }
    planner = ProtocolPlanner(workspace, protocol, source_models, use, progress)
    steps = [planner.plan_stage(task, row) for task, row in product(protocol.tasks, protocol.rows)]
    recorded = {"protocol": name, "definition": protocol.model_dump(), "models": dict(models or {})}
    with open_distributed_run(
        workspace, "protocol", recorded, datasets=planner.get_datasets(list(planner.resolved_sets))
    ) as run:
        cells = _compute_cells(StageCache(workspace, again), steps, protocol, progress)
        notes = [f"Changed from the protocol: {_format_changes(changes)}."] if changes else []
        notes += [f"{task} uses the model {model.name}." for task, model in source_models.items()]
        report = build_protocol_report(run.id, protocol, cells, _build_count_rows(steps), notes)
        run.metrics = asdict(report)
    return report


class ProtocolPlanner:
    """Resolves a protocol's sets to samples, and each pair of a task and a row to a training plan and its targets."""

    def __init__(
        self,
        workspace: Workspace,
        protocol: Protocol,
        source_models: Mapping[str, ModelRef],
        use: Mapping[str, str],
        progress: ProgressCallback,
    ) -> None:
        self._workspace, self._protocol, self._source_models, self._progress = (
            workspace,
            protocol,
            source_models,
            progress,
        )
        required_keys = {
            key
            for task in protocol.tasks
            for key in task.targets + (() if task.name in source_models else task.sources)
        }
        sets = {key: data for key, data in protocol.sets.items() if key in required_keys}
        self.resolved_sets: dict[str, ResolvedDataset] = run_on_rank_zero(resolve_datasets, workspace, sets, use)
        self._sample_cache: dict[tuple[Dataset, CropSpec], pd.DataFrame] = {}

    def get_datasets(self, keys: Sequence[str]) -> list[Dataset]:
        """Return the distinct datasets of the sets named by `keys`."""
        return list(dict.fromkeys(self.resolved_sets[key].dataset for key in keys))

    def plan_stage(self, task: ProtocolTask, row: ProtocolRow) -> PlannedStage:
        """Validate one row on one task, and return its source model or training plan, with its targets by column."""
        if row.method:
            find_method(row.method, **row.adaptation)
        source = self._source_models.get(task.name) or self._plan_training(task, row)
        crop_spec = (source.config if isinstance(source, TrainingPlan) else read_metadata(source.file).spec).crop_spec
        targets = {column: self._build_target(column, keys, task, crop_spec) for column, keys in task.columns.items()}
        return task, row, source, targets

    def _plan_training(self, task: ProtocolTask, row: ProtocolRow) -> TrainingPlan:
        changes = _override_settings(self._protocol.settings, row.settings)
        spec, settings = resolve_preset(**changes)
        samples = pd.concat(
            [self._select_samples(key, "source", task.source_attacks, spec.crop_spec) for key in task.sources]
        )
        faces = select_labeled_faces(samples, f"the source of {task.name}")
        preset = changes.get("preset", "quick")
        datasets, rule = self.get_datasets(task.sources), self._protocol.video_score
        return TrainingPlan(datasets, faces, preset, spec, settings, engine=get_protocol_engine(), video_score=rule)

    def _build_target(
        self, column: str, keys: Sequence[str], task: ProtocolTask, crop_spec: CropSpec
    ) -> ProtocolTarget:
        samples = pd.concat([self._select_samples(key, "target", task.target_attacks, crop_spec) for key in keys])
        if missing := set(CLASSES) - set(samples["label"][samples["status"] == "ok"]):
            raise SpooflensError(f"the target of {column} has no {' or '.join(sorted(missing))} faces")
        return ProtocolTarget(
            self.get_datasets(keys), samples.reset_index(drop=True), self._protocol.get_video_score(keys)
        )

    def _select_samples(
        self, key: str, role: Literal["source", "target"], attacks: Sequence[str], crop_spec: CropSpec
    ) -> pd.DataFrame:
        dataset, form = self.resolved_sets[key].dataset, self.resolved_sets[key].form
        if (dataset, crop_spec) not in self._sample_cache:
            self._sample_cache[dataset, crop_spec] = broadcast_samples(
                self._workspace, [dataset], crop_spec, self._progress
            )
        samples = select_samples(
            self._sample_cache[dataset, crop_spec], form.domain, getattr(form, role), attacks, role
        )
        if samples.empty:
            raise SpooflensError(f"{dataset.name!r} has no labelled samples that this protocol takes as a {role}")
        by_frame = role == "target" and self._protocol.sets[key].video_score == "frames"
        return samples.assign(video=None) if by_frame else samples


def _override_settings(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `settings`. An override of `steps` removes `epochs`."""
    return {name: value for name, value in settings.items() if name != "epochs" or "steps" not in changes} | {**changes}


def _compute_cells(
    result_cache: StageCache, steps: Sequence[PlannedStage], protocol: Protocol, progress: ProgressCallback
) -> list[ProtocolCell]:
    cells = []
    first_seed = resolve_preset(**protocol.settings)[1].seed
    for number, (task, row, source, targets) in enumerate(steps, 1):
        labeled_progress = _add_progress_label(progress, f"{task.name}, {row.name} ({number} of {len(steps)})")
        stage = ProtocolStage(result_cache, task.name, row, source, labeled_progress)
        for column, target in targets.items():
            cells.append(
                ProtocolCell(
                    row.name, column, stage.compute_results(target, range(first_seed, first_seed + protocol.repeats))
                )
            )
    return cells


def _add_progress_label(progress: ProgressCallback, label: str) -> ProgressCallback:
    return lambda stage, done, total: progress(f"{label}: {stage}", done, total)


def _build_count_rows(steps: Sequence[PlannedStage]) -> list[list[str]]:
    rows = []
    for task, _, source, targets in {step[0].name: step for step in steps}.values():
        if isinstance(source, TrainingPlan):
            rows.append(build_count_row(task, "source", source.datasets, source.faces))
        datasets = [dataset for target in targets.values() for dataset in target.datasets]
        rows.append(
            build_count_row(task, "target", datasets, pd.concat([target.samples for target in targets.values()]))
        )
    return rows


def _format_changes(changes: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in changes.items())
