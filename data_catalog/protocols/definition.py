"""Protocol definitions, read from TOML files. docs/guides/protocols.md describes the format."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from spooflens.core.metrics.error_rates import ErrorRates
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.utils.config import Settings
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError

MAX_FILE_BYTES = 1 << 20
MAX_NESTING = 4
MEASURES = (*(field.name for field in fields(ErrorRates) if field.name != "apcer_by_attack"), "seconds")


class SampleSelection(Settings):
    """A selection of a dataset's samples. An omitted field selects all."""

    splits: tuple[Literal["train", "dev", "test"], ...] = ()
    attacks: tuple[str, ...] = ()
    frames: int | None = Field(default=None, ge=1, description="per video")
    most_per_class: int | None = Field(default=None, ge=1)


class DistributionFormat(Settings):
    """One of the formats in which a set is distributed, with the samples that it gives as a source and as a target."""

    layout: str | None = None
    domain: str | None = Field(default=None, description="where one import holds several sets")
    source: SampleSelection = SampleSelection()
    target: SampleSelection = SampleSelection()


class ProtocolDataset(Settings):
    """A set that the protocol's tasks refer to by key."""

    title: str
    forms: tuple[DistributionFormat, ...] = Field(
        default=(DistributionFormat(),), min_length=1, description="the preferred one first"
    )
    video_score: Pooling | Literal["frames"] | None = Field(default=None, description="in place of the protocol's")


class ProtocolTask(Settings):
    """A choice of source sets and target sets."""

    name: str
    sources: tuple[str, ...] = Field(min_length=1)
    targets: tuple[str, ...] = Field(min_length=1)
    source_attacks: tuple[str, ...] = ()
    target_attacks: tuple[str, ...] = ()
    pooled: bool = Field(default=False, description="the targets are scored as one set")
    published_counts: dict[Literal["source", "target"], tuple[int, int]] = Field(default_factory=dict)

    @property
    def columns(self) -> dict[str, tuple[str, ...]]:
        """The target sets of each table column."""
        if self.pooled or len(self.targets) == 1:
            return {self.name: self.targets}
        return {f"{self.name}→{target}": (target,) for target in self.targets}


class ProtocolRow(Settings):
    """One row of the table: training settings, an optional adaptation method, and the quoted figures."""

    name: str
    settings: dict[str, Any] = Field(default_factory=dict)
    method: str | None = Field(default=None, description="of test-time adaptation")
    adaptation: dict[str, Any] = Field(default_factory=dict)
    published: dict[str, tuple[float, ...]] = Field(default_factory=dict)


class Protocol(Settings):
    """A validated protocol file."""

    title: str
    quoted_from: str | None = None
    measures: tuple[str, ...] = Field(default=("hter", "hter_test_threshold", "auc", "tpr_at_fpr_1"), min_length=1)
    published_measures: tuple[str, ...] = ()
    repeats: int = Field(default=1, ge=1, le=1000, description="orders of each adapted stream")
    video_score: Pooling = WORST_WINDOW
    settings: dict[str, Any] = Field(default_factory=dict)
    sets: dict[str, ProtocolDataset] = Field(default_factory=dict)
    tasks: tuple[ProtocolTask, ...] = ()
    rows: tuple[ProtocolRow, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if unknown := [name for name in self.measures + self.published_measures if name not in MEASURES]:
            raise ValueError(f"unknown measure {unknown[0]!r}; choose from {', '.join(MEASURES)}")
        for task in self.tasks:
            if unknown := [name for name in task.sources + task.targets if name not in self.sets]:
                raise ValueError(f"the task {task.name!r} names {unknown[0]!r}, which is not among the sets")
            if shared := set(task.sources) & set(task.targets):
                raise ValueError(f"the task {task.name!r} has {min(shared)!r} as both source and target")
            for targets in task.columns.values():
                self.get_video_score(targets)
        for names in ([row.name for row in self.rows], [column for task in self.tasks for column in task.columns]):
            if len(set(names)) < len(names):
                raise ValueError(f"{max(names, key=names.count)!r} is named twice")
        return self

    def get_video_score(self, keys: Sequence[str]) -> Pooling:
        """Return the pooling rule for sets that are scored as one. Sets that are scored by frame are ignored.

        Raises:
            ValueError: The sets have different rules.
        """
        rules = [rule for key in keys if (rule := self.sets[key].video_score or self.video_score) != "frames"]
        if len(set(rules)) > 1:
            raise ValueError(f"{' and '.join(keys)} are scored as one set, so they need the same video_score")
        return rules[0] if rules else self.video_score

    def with_leave_one_out_tasks(self, datasets: Sequence[str]) -> Self:
        """Return a copy that leaves each of `datasets` out in turn. It has no quoted figures, since none applies."""
        names = list(dict.fromkeys(datasets))
        if len(names) < 2:
            raise UsageError("leaving one out takes at least two datasets", Parameter("data"))
        return self.with_changes(
            title=f"{self.title}, on other data" if self.tasks else self.title,
            quoted_from=None,
            sets={name: {"title": name} for name in names},
            tasks=[{"name": name, "sources": [n for n in names if n != name], "targets": [name]} for name in names],
            rows=[row.with_changes(published={}) for row in self.rows],
        )

    def select(self, tasks: Sequence[str], rows: Sequence[str]) -> Self:
        """Return a copy with only the named tasks and rows. An empty sequence selects all."""
        selected_tasks, selected_rows = (
            select_by_name(self.tasks, tasks, "task"),
            select_by_name(self.rows, rows, "row"),
        )
        if len(selected_tasks) < len(self.tasks):  # the published average is over all of them
            selected_rows = [row.with_changes(published=row.published | {"average": ()}) for row in selected_rows]
        used = {name for task in selected_tasks for name in task.sources + task.targets}
        sets = {name: data for name, data in self.sets.items() if name in used}
        return self.with_changes(tasks=selected_tasks, rows=selected_rows, sets=sets)


Named = TypeVar("Named", ProtocolTask, ProtocolRow)


def select_by_name(items: Sequence[Named], names: Sequence[str], kind: str) -> list[Named]:
    """Return the items with these names, or all of them if `names` is empty.

    Case and punctuation are ignored, so that `oci-m` matches `OCI→M`.

    Raises:
        UsageError: A name is unknown. The message calls the items `kind`.
    """

    def normalize_name(name: str) -> str:
        return re.sub(r"\W", "", name.casefold())

    if unknown := [name for name in names if normalize_name(name) not in {normalize_name(item.name) for item in items}]:
        raise UsageError(f"no {kind} is named {unknown[0]!r}; choose from: {'; '.join(item.name for item in items)}")
    return [item for item in items if not names or normalize_name(item.name) in map(normalize_name, names)]


def list_built_in_protocols() -> dict[str, Path]:
    """Return the file of each built-in protocol, by name."""
    directory = Path(str(files("spooflens.data_catalog.protocols") / "published"))
    return {file.stem: file for file in sorted(directory.glob("[!.]*.toml"), key=lambda file: file.stem)}


def find_protocol_file(name: str, directory: Path = Path()) -> Path:
    """Return the file of the built-in protocol `name`, or else `directory / name`."""
    built_in_files = list_built_in_protocols()
    if not (file := built_in_files.get(name, directory / name)).is_file():
        raise UsageError(f"no protocol or file is named {name!r}; choose from {', '.join(built_in_files)}")
    return file


def read_protocol(name: str) -> Protocol:
    """Read and validate a protocol.

    Args:
        name: A built-in protocol, or a path.

    Raises:
        SpooflensError: The file is missing or invalid.
    """
    file = find_protocol_file(name)
    try:
        return Protocol.model_validate(_read_fields(file, MAX_NESTING))
    except ValidationError as error:
        first_error = error.errors()[0]
        where = "".join(f"{part}: " for part in first_error["loc"])
        raise SpooflensError(f"{file.name}: {where}{first_error['msg'].removeprefix('Value error, ')}") from None


def _read_fields(file: Path, nesting: int) -> dict[str, Any]:
    """Resolve `extends`: merge settings and sets, concatenate the parents' tasks, and replace the rest."""
    if not nesting:
        raise SpooflensError(f"{file.name}: `extends` goes in a circle, or more than {MAX_NESTING} files deep")
    file_fields = _read_toml(file)
    parents = file_fields.pop("extends", [])
    merged: dict[str, Any] = {}
    try:
        for parent in [parents] if isinstance(parents, str) else parents:
            inherited = _read_fields(find_protocol_file(parent, file.parent), nesting - 1)
            merged = _merge(merged, inherited) | {"tasks": merged.get("tasks", []) + inherited.get("tasks", [])}
        return _merge(merged, file_fields)
    except TypeError:
        raise SpooflensError(f"{file.name}: `extends` takes names, and `settings` and `sets` are tables") from None


def _merge(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    return base | overrides | {name: base.get(name, {}) | overrides.get(name, {}) for name in ("settings", "sets")}


def _read_toml(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise SpooflensError(f"{file.name} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit for a protocol file")
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise SpooflensError(f"{file.name} is not TOML in UTF-8: {error}") from None
