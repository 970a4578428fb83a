"""Formatting a protocol report as Markdown, LaTeX, CSV or JSON."""

import io
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

from spooflens.app.services.formatting import escape_control_characters
from spooflens.app.services.protocols.tables import ProtocolReport, ReportTable
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.csv_writer import write_csv

LATEX_ESCAPES = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{letter: f"{{{letter}}}" for letter in "[*"},  # at the start of a row, they would belong to the \\ before
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    # LaTeX's default font encoding, OT1, has other glyphs at these three positions.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "→": r"$\rightarrow$",
}


def format_markdown(report: ProtocolReport) -> str:
    """Format the report's tables, appendices and notes as Markdown."""
    parts = [f"## {_escape_markdown(report.title)}"]
    for table in [*report.tables, *report.appendices]:
        parts += [f"### {_escape_markdown(table.title)}"] if table.title else []
        parts.append(_format_markdown_table(table))
    return "\n\n".join([*parts, "\n".join(f"- {_escape_markdown(note)}" for note in report.notes)]) + "\n"


def _format_markdown_table(table: ReportTable) -> str:
    rows = [[_escape_markdown(text) for text in row] for row in [table.header, *table.rows]]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|<>\[\]*`&]|\b_|_\b)", r"\\\1", escape_control_characters(text))


def format_latex(report: ProtocolReport) -> str:
    """Format the report's tables as LaTeX, which needs the packages booktabs and graphicx."""
    captions = [
        " ".join([f"{report.title}.", table.title and f"{table.title}.", *report.notes]) for table in report.tables
    ]
    tables = [*zip(report.tables, captions, strict=True), (report.counts, f"{report.title}. {report.counts.title}.")]
    return "\n".join(_format_latex_table(table, caption) for table, caption in tables)


def _format_latex_table(table: ReportTable, caption: str) -> str:
    def escape_text(value: str) -> str:
        return escape_control_characters(value).translate(str.maketrans(LATEX_ESCAPES))

    def format_row(cells: Sequence[str]) -> str:
        return " & ".join(map(escape_text, cells)) + r" \\"

    tabular = rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    lines = [
        r"\begin{table*}",
        rf"\caption{{{escape_text(caption)}}}",
        r"\resizebox{\linewidth}{!}{%",
        tabular,
        r"\toprule",
    ]
    lines += [
        format_row(table.header),
        r"\midrule",
        *map(format_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def format_csv(table: ReportTable) -> str:
    """Format one table as CSV."""
    text = io.StringIO()
    write_csv(text, table.header, table.rows)
    return text.getvalue()


REPORT_FORMATTERS: dict[str, Callable[[ProtocolReport], str]] = {
    "markdown": format_markdown,
    "csv": lambda report: format_csv(report.whole),
    "latex": format_latex,
    "json": lambda report: json.dumps(asdict(report)) + "\n",
}
REPORT_FILES = {
    "table.md": format_markdown,
    "table.csv": REPORT_FORMATTERS["csv"],
    "table.tex": format_latex,
    "counts.csv": lambda report: format_csv(report.counts),
    "intervals.csv": lambda report: format_csv(report.intervals),
}


def save_report(report: ProtocolReport, directory: Path) -> None:
    """Write each file of `REPORT_FILES` to `directory`."""
    for name, format_report in REPORT_FILES.items():
        with atomic_write(directory / name) as temporary_path:
            temporary_path.write_text(format_report(report), encoding="utf-8")
