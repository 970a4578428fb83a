"""A protocol's results, arranged as the papers' tables are. This module does not import torch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean
from typing import Any, Literal

import pandas as pd
from pydantic import TypeAdapter

from spooflens.app.services.formatting import RATE_NAMES, format_rate
from spooflens.core.evaluation.prediction_table import aggregate_by_file
from spooflens.core.metrics.temporal_pooling import MEAN, WORST_WINDOW
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.protocols.definition import Protocol, ProtocolRow, ProtocolTask
from spooflens.data_catalog.runs.records import Run

MAX_COLUMNS = 20
HEADINGS = RATE_NAMES | {
    "apcer": "APCER",
    "bpcer": "BPCER",
    "far": "FAR",
    "hter_test_threshold": "HTER at test EER",
    "tpr_at_fpr_1": "TPR@FPR=1%",
    "seconds": "time (s)",
}
EXPLANATIONS = {
    "hter": "HTER is at a threshold and a checkpoint that were chosen without the target.",
    "hter_test_threshold": "HTER at test EER puts the threshold at the target's own equal-error point.",
    "seconds": "Time is summed over the targets, and depends on the hardware.",
}
VIDEO_SCORES = {MEAN: ", with the mean of its frames", WORST_WINDOW: ", with the score of its worst stretch"}
INTERVAL_MEASURES = ("far", "bpcer", "hter", "hter_test_threshold", "hter_at_half", "auc", "tpr_at_fpr_1")
COUNTS_HEADER = ["task", "role", "datasets", "live", "spoof", "unscored", "live (quoted)", "spoof (quoted)"]


@dataclass(frozen=True)
class ProtocolCell:
    """The results of one row on one target column."""

    row: str
    column: str
    results: list[dict[str, Any]]
    """One result for each repeat, with its run ID."""

    def compute_mean(self, measure: str) -> float | None:
        """Return the mean of `measure` over the repeats, or None if no repeat has it."""
        values = [result[measure] for result in self.results if result.get(measure) is not None]
        return fmean(values) if values else None


@dataclass(frozen=True)
class ReportTable:
    """A table of formatted cells."""

    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class ProtocolReport:
    """The tables and notes of a protocol run, with the results that they were built from."""

    run: int
    title: str
    tables: list[ReportTable]
    whole: ReportTable
    """The columns of all `tables` in one table."""
    counts: ReportTable
    notes: list[str]
    cells: list[ProtocolCell]

    @property
    def intervals(self) -> ReportTable:
        """The counts and confidence intervals, which the papers' tables omit. Results of older versions have none."""
        rows = [
            [
                cell.row,
                cell.column,
                str(result["run"]),
                *(format_rate(result["estimates"].get(n)) for n in INTERVAL_MEASURES),
            ]
            for cell in self.cells
            for result in cell.results
            if "estimates" in result
        ]
        return ReportTable(
            "Counts and 95% intervals", ["method", "target", "run", *map(_get_heading, INTERVAL_MEASURES)], rows
        )

    @property
    def appendices(self) -> list[ReportTable]:
        return [self.counts, *([self.intervals] if self.intervals.rows else [])]


@dataclass(frozen=True)
class ReportColumn:
    """A column of a protocol table."""

    name: str
    source_columns: list[str]
    """The cell columns that this column averages, or only its own name."""


def build_protocol_report(
    run: int, protocol: Protocol, cells: list[ProtocolCell], counts: list[list[str]], notes: Sequence[str]
) -> ProtocolReport:
    """Arrange results as tables.

    Args:
        run: The ID of the protocol's run.
        protocol: Gives the rows, the measures and the quoted figures.
        cells: The results.
        counts: Rows from `build_count_row`.
        notes: Notes to append to the standard ones.
    """
    blocks, tables = list(_group_columns(protocol.tasks)), []
    for title, columns in blocks:
        if len(columns) * len(protocol.measures) <= MAX_COLUMNS:
            tables.append(_build_table(title, protocol, cells, columns, protocol.measures))
        else:
            tables += [_build_table(_get_heading(name), protocol, cells, columns, [name]) for name in protocol.measures]
    whole = _build_table(
        "", protocol, cells, [column for _, columns in blocks for column in columns], protocol.measures
    )
    samples = ReportTable("Photos and videos", COUNTS_HEADER, counts)
    return ProtocolReport(run, protocol.title, tables, whole, samples, [*_build_notes(protocol, cells), *notes], cells)


def load_protocol_report(run: Run) -> ProtocolReport:
    """Return the report that a finished run of the kind `protocol` stored."""
    return TypeAdapter(ProtocolReport).validate_python(run.metrics)


def build_count_row(
    task: ProtocolTask, role: Literal["source", "target"], datasets: Sequence[Dataset], samples: pd.DataFrame
) -> list[str]:
    """Return the file counts of a task's source or target, in the columns of `COUNTS_HEADER`."""
    files = aggregate_by_file(samples)
    counts = [(files["label"] == LIVE).sum(), (files["label"] == SPOOF).sum(), (files["status"] != "ok").sum()]
    names = ", ".join(dict.fromkeys(dataset.name for dataset in datasets))
    return [task.name, role, names, *map(str, [*counts, *task.published_counts.get(role, ("", ""))])]


def _group_columns(tasks: Sequence[ProtocolTask]) -> Iterator[tuple[str, list[ReportColumn]]]:
    """Yield a title and columns for each table. Tasks with one target share a table."""

    def with_average(names: list[str], average: str) -> list[ReportColumn]:
        return [ReportColumn(name, [name]) for name in names] + (
            [ReportColumn(average, names)] if len(names) > 1 else []
        )

    if single := [task.name for task in tasks if len(task.columns) == 1]:
        yield "", with_average(single, "average")
    for task in tasks:
        if len(task.columns) > 1:
            yield task.name, with_average(list(task.columns), f"{task.name} average")


def _build_table(
    title: str,
    protocol: Protocol,
    cells: Sequence[ProtocolCell],
    columns: Sequence[ReportColumn],
    measures: Sequence[str],
) -> ReportTable:
    positions, rows = list(product(columns, measures)), []
    for row in protocol.rows:
        row_cells = {cell.column: cell for cell in cells if cell.row == row.name}
        rows.append(
            [
                row.name,
                *(
                    _format_measured([row_cells[name] for name in column.source_columns], measure)
                    for column, measure in positions
                ),
            ]
        )
        if any(quoted := [_format_quoted(protocol, row, column, measure) for column, measure in positions]):
            rows.append([f"{row.name} (quoted)", *quoted])
    has_measure_title = len(measures) == 1 and title == _get_heading(measures[0])
    header = [
        column.name if has_measure_title else f"{column.name} {_get_heading(measure)}" for column, measure in positions
    ]
    return ReportTable(title, ["method", *header], rows)


def _format_measured(cells: Sequence[ProtocolCell], measure: str) -> str:
    values = [value for cell in cells if (value := cell.compute_mean(measure)) is not None]
    if len(values) < len(cells):
        return ""
    return f"{sum(values) if measure == 'seconds' else 100 * fmean(values):.2f}"


def _format_quoted(protocol: Protocol, row: ProtocolRow, column: ReportColumn, measure: str) -> str:
    published = dict(zip(protocol.published_measures, row.published.get(column.name, ()), strict=False))
    return f"{published[measure]:.2f}" if measure in published else ""


def _get_heading(measure: str) -> str:
    return HEADINGS.get(measure, measure)


def _build_unit_notes(cells: Sequence[ProtocolCell]) -> Iterator[str]:
    columns: dict[str, dict[str, None]] = {}
    for cell in cells:
        if unit := cell.results[0].get("unit"):
            rule = VIDEO_SCORES.get(cell.results[0]["video_score"], "")
            columns.setdefault(unit + rule, {})[cell.column] = None
    for counted, names in columns.items():
        yield f"In {', '.join(names) if len(columns) > 1 else 'all columns'} they are per {counted}."


def _build_notes(protocol: Protocol, cells: Sequence[ProtocolCell]) -> Iterator[str]:
    yield "Rates are in percent."
    yield from _build_unit_notes(cells)
    yield from (EXPLANATIONS[measure] for measure in protocol.measures if measure in EXPLANATIONS)
    if protocol.repeats > 1 and any(row.method for row in protocol.rows):
        yield f"A stream's figures are means over {protocol.repeats} shuffled orders."
    if protocol.quoted_from:
        yield f"Rows and counts marked as quoted are from {protocol.quoted_from}; they were not measured here."
    yield from dict.fromkeys(f"{cell.column}: {note}" for cell in cells for note in cell.results[0]["notes"])
