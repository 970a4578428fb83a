"""Charts that compare runs."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import pandas as pd
import plotly.graph_objects as go

from spooflens.app.presentation.chart_utils import GRID_COLOR, create_chart, escape_plot_text
from spooflens.app.presentation.palette import SERIES_COLORS
from spooflens.app.services.formatting import format_rate, format_score
from spooflens.app.services.results.run_metrics import RunSeries
from spooflens.core.metrics.confidence_intervals import Estimate
from spooflens.core.metrics.rate_estimates import Estimates

DASHES = ("solid", "dash", "dot", "dashdot", "longdash")
DET_TICKS = (0.0001, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95)
RADAR_RATES = {"hter": "HTER (smaller is better)", "auc": "AUC", "tpr_at_fpr_1": "TPR at 1% FPR"}
MIN_RADAR_AXES = 3
HEIGHT = 360

RadarRates = Mapping[str, Mapping[str, Mapping[str, Estimate | float | None]]]
"""Rates by line title, domain and rate name."""


def _get_line_style(index: int) -> dict[str, str]:
    return {"color": SERIES_COLORS[index % len(SERIES_COLORS)], "dash": DASHES[index % len(DASHES)]}


def _add_curves(figure: go.Figure, series: Sequence[RunSeries], det: bool, min_rate: float = 0.0) -> None:
    def to_coordinates(rates: Estimates) -> tuple[float, float]:
        far, bpcer = rates["far"].value, rates["bpcer"].value
        return (_to_normal_deviate(far, min_rate), _to_normal_deviate(bpcer, min_rate)) if det else (far, 1 - bpcer)

    for index, item in enumerate(series):
        if not item.curve:
            continue
        for mode, points in (("lines", item.curve), ("markers", [(item.threshold, item.estimates)])):
            x, y = zip(*(to_coordinates(rates) for _, rates in points), strict=True)
            figure.add_scatter(
                x=x,
                y=y,
                text=[_format_hover_text(*point) for point in points],
                mode=mode,
                name=escape_plot_text(item.title),
                legendgroup=str(index),
                showlegend=mode == "lines" and len(series) > 1,
                line=_get_line_style(index),
                marker={"size": 9, "color": _get_line_style(index)["color"]},
                cliponaxis=det,
                hovertemplate="%{text}",
            )


def _format_hover_text(threshold: float, rates: Estimates) -> str:
    far, bpcer = format_rate(rates["far"]), format_rate(rates["bpcer"])
    return f"threshold {format_score(threshold)}<br>attacks accepted {far}<br>live rejected {bpcer}"


def _to_normal_deviate(rate: float, min_rate: float) -> float:
    return NormalDist().inv_cdf(min(max(rate, min_rate), 1 - min_rate))


def plot_roc(series: Sequence[RunSeries]) -> go.Figure:
    """Plot the ROC curve of each series, with a marker at its threshold."""
    figure = create_chart("ROC (the dot is the run's threshold)", "Attacks accepted", "Live accepted", HEIGHT)
    _add_curves(figure, series, det=False)
    axis = {"range": [-0.02, 1.02], "tickformat": ".0%"}
    return figure.update_xaxes(axis).update_yaxes(axis)


def plot_det(series: Sequence[RunSeries]) -> go.Figure:
    """Plot DET curves on normal-deviate axes. These cannot show 0, so a rate of 0 is drawn below the lowest tick."""
    figure = create_chart("DET", "Attacks accepted", "Live rejected", HEIGHT)
    class_sizes = [
        rate.total or 0 for item in series for name in ("bpcer", "far") if (rate := item.estimates.get(name))
    ]
    min_rate = min(0.5 / max([1, *class_sizes]), 0.005)
    _add_curves(figure, series, det=True, min_rate=min_rate)
    ticks = [tick for tick in DET_TICKS if tick > min_rate]
    axis = {
        "range": [_to_normal_deviate(0, min_rate) - 0.15, _to_normal_deviate(0.97, min_rate)],
        "tickvals": [_to_normal_deviate(tick, min_rate) for tick in ticks],
        "ticktext": [f"{100 * tick:g}%" for tick in ticks],
        "zeroline": False,
    }
    return figure.update_xaxes(axis).update_yaxes(axis)


def plot_radars(rates: RadarRates) -> list[go.Figure]:
    """Plot CFPL's Figure 3: a chart per rate, an axis per test domain, and a line per title.

    The result is empty with fewer than `MIN_RADAR_AXES` domains.
    """
    domains = list(dict.fromkeys(domain for by_domain in rates.values() for domain in by_domain))
    return [_plot_radar(rates, domains, rate) for rate in RADAR_RATES] if len(domains) >= MIN_RADAR_AXES else []


def _plot_radar(rates: RadarRates, domains: list[str], rate: str) -> go.Figure:
    figure = create_chart(RADAR_RATES[rate], height=HEIGHT)
    closed_domains = [*domains, domains[0]]
    for index, (title, by_domain) in enumerate(rates.items()):
        values = [by_domain.get(domain, {}).get(rate) for domain in closed_domains]
        figure.add_scatterpolar(
            r=[value.value if isinstance(value, Estimate) else value for value in values],
            text=[format_rate(value) for value in values],
            theta=[escape_plot_text(domain) for domain in closed_domains],
            name=escape_plot_text(title),
            mode="lines+markers",
            line=_get_line_style(index),
            hovertemplate="%{theta}: %{text}",
        )
    grid = {"gridcolor": GRID_COLOR, "linecolor": GRID_COLOR}
    radial = {"tickformat": ".0%", "nticks": 4, "tickfont": {"size": 10}, "ticks": "", "rangemode": "tozero"}
    return figure.update_layout(
        polar={
            "bgcolor": "rgba(0,0,0,0)",
            "radialaxis": grid | radial,
            "angularaxis": grid | {"type": "category", "direction": "clockwise", "ticks": ""},
        },
        showlegend=True,
        margin={"l": 70, "r": 70, "t": 56},
    )


def plot_training_losses(curves: pd.DataFrame) -> go.Figure:
    """Plot each curve except the learning rate against the training step."""
    figure = create_chart("Training losses", "Step")
    for index, (name, curve) in enumerate(curves[curves["name"] != "learning_rate"].groupby("name")):
        figure.add_scatter(x=curve["step"], y=curve["value"], name=escape_plot_text(name), line=_get_line_style(index))
    return figure
