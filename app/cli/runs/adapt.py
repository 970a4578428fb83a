"""The `adapt` command."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from spooflens.app.cli.options import DataOption, ModelOption, ReplaceOption, ReportFormatOption
from spooflens.app.cli.terminal import ReportFormat, print_json, print_rows, show_progress_bar, stdout_console
from spooflens.app.presentation.arguments import parse_setting_overrides, split_names
from spooflens.app.services.formatting import INTERVAL_NOTE, RATE_NAMES, format_percent, format_rate
from spooflens.core.adaptation.registry import DEFAULT_METHOD, METHODS
from spooflens.core.adaptation.stream_order import ORDERS
from spooflens.core.utils.errors import UsageError

if TYPE_CHECKING:
    from spooflens.app.services.streams.adaptation import AdaptationResult
    from spooflens.app.services.streams.sweep import SweepVariant
    from spooflens.core.metrics.seed_statistics import SeedStatistics


def _create_list_option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=f"{metavar}[,...]", help=help, show_default=False)


def adapt(
    data: DataOption,
    model: ModelOption = "starter",
    method: Annotated[list[str] | None, _create_list_option("NAME", f"{', '.join(METHODS)}, or FILE.py:CLASS")] = None,
    order: Annotated[list[str] | None, _create_list_option("ORDER", ", ".join(ORDERS))] = None,
    seed: Annotated[list[str] | None, _create_list_option("N", "The same seed gives the same run.")] = None,
    ask: Annotated[int, typer.Option(min=0, metavar="N", help="Let the model ask for this many labels.")] = 0,
    length: Annotated[int, typer.Option(min=0, max=10**6, help="Repeat each dataset to this many frames.")] = 0,
    mixed: Annotated[bool, typer.Option("--mixed", help="Mix the datasets, instead of one after another.")] = False,
    save: Annotated[str | None, typer.Option(metavar="MODEL", help="Keep the adapted model under this name.")] = None,
    replace: ReplaceOption = False,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE[,...]", help="Change a constant. Repeatable.")
    ] = None,
    form: ReportFormatOption = ReportFormat.TABLE,
) -> None:
    """Play datasets as a stream, and adapt to it. Several methods, orders, seeds or values run every combination."""
    methods, orders, seeds = (
        split_names(",".join(arguments or [])) or [default]
        for arguments, default in ((method, DEFAULT_METHOD), (order, "shuffled"), (seed, "0"))
    )
    if invalid_seeds := [text for text in seeds if not (text.isdecimal() and len(text) < 19)]:
        raise UsageError(f"--seed takes whole numbers from 0, not {invalid_seeds[0]!r}")
    setting_changes: dict[str, Any] = parse_setting_overrides(changes)
    is_single_run = len(methods + orders + seeds) == 3 and all(
        isinstance(value, str) for value in setting_changes.values()
    )
    if save is not None and not is_single_run:
        raise UsageError("--save keeps one model; give one method, order, seed and value of each constant")

    from spooflens.app.services.streams import adaptation, sweep
    from spooflens.app.services.streams.method_loader import resolve_method
    from spooflens.core.adaptation.registry import apply_setting_changes
    from spooflens.data_catalog.storage.workspace import Workspace

    adaptation_methods = [resolve_method(name) for name in methods]
    apply_setting_changes(
        adaptation_methods,
        {name: value[0] if value and isinstance(value, list) else value for name, value in setting_changes.items()},
    )
    options: dict[str, Any] = setting_changes | {"length": length, "mixed": mixed, "ask": ask}
    with show_progress_bar() as progress:
        arguments = Workspace(), split_names(data), model
        if is_single_run:
            options |= {"order": orders[0], "seed": int(seeds[0]), "save": save, "replace": replace}
            result = adaptation.adapt(*arguments, adaptation_methods[0], progress=progress, **options)
        else:
            options |= {"orders": orders, "seeds": list(map(int, seeds))}
            variants = sweep.sweep(*arguments, adaptation_methods, progress=progress, **options)
    if form == ReportFormat.JSON:
        print_json(result.as_dict() if is_single_run else {"results": [variant.as_dict() for variant in variants]})
    elif is_single_run:
        _print_run(result, model, save)
    else:
        _print_variants(variants)


def _print_run(result: "AdaptationResult", model: str, saved_name: str | None) -> None:
    from spooflens.app.presentation.stream_titles import format_no_update

    stdout_console.print(
        f"Run {result.run}: {result.samples} samples in {result.seconds:.1f} s. Labels used: {result.asked}."
    )
    columns = [("unadapted", result.unadapted)]
    if result.updated:
        columns.append((result.method, result.adapted))
    else:
        stdout_console.print(format_no_update(result.method, result.no_update_reason), soft_wrap=True)
        if saved_name:
            stdout_console.print(f"The saved model {saved_name} gives the same scores as {model}.", soft_wrap=True)
    column_rates = [summary.as_dict() | summary.estimates for _, summary in columns]
    rows = [[title, *(format_rate(rates[name]) for rates in column_rates)] for name, title in RATE_NAMES.items()]
    print_rows([f"per {result.adapted.unit}", *(title for title, _ in columns)], rows)
    for note in (INTERVAL_NOTE, *result.notes):
        stdout_console.print(note, soft_wrap=True)


def _print_variants(variants: list["SweepVariant"]) -> None:
    def format_statistics(statistics: "SeedStatistics | None") -> str:
        deviation = "" if statistics is None or statistics.deviation is None else f" ± {100 * statistics.deviation:.1f}"
        return format_percent(statistics.mean if statistics else None) + deviation

    rows: list[list[Any]] = []
    for index, variant in enumerate(variants):
        if not index or variant.order != variants[index - 1].order:
            rows.append([variant.order, "unadapted", "0", *map(format_statistics, variant.unadapted.values()), ""])
        name = " ".join([variant.method, *(f"{name}={value}" for name, value in variant.constants.items())])
        if unchanged_count := sum(not run.updated for run in variant.runs):
            name += f" (no update in {unchanged_count} of {len(variant.runs)})"
        run_ids = [run.run for run in variant.runs]
        rows.append(
            [variant.order, name, f"{variant.asked:.3g}", *map(format_statistics, variant.adapted.values()), run_ids]
        )
    first_run = variants[0].runs[0]
    stdout_console.print(
        f"Mean ± standard deviation over the seeds, of {first_run.samples} samples, per {first_run.adapted.unit}."
    )
    print_rows(["order", "method", "labels", *(RATE_NAMES[rate] for rate in variants[0].adapted), "runs"], rows)
    for note in ("`spooflens report RUN` gives a run's counts and intervals.", *first_run.notes):
        stdout_console.print(note, soft_wrap=True)
