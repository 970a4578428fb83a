"""The Stream tab's charts of one step."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spooflens.app.presentation.chart_utils import create_chart, escape_plot_text
from spooflens.app.presentation.palette import LABEL_COLORS, LABEL_SYMBOLS, NEUTRAL_COLOR, SERIES_COLORS

if TYPE_CHECKING:
    from spooflens.app.services.streams.replay import StepSnapshot

MAX_CHARTS = 6
CHART_HEIGHT = 290
MAX_POINTS = 400
MAX_DOMAIN_MARKERS = 12
PERCENT_AXIS = {"tickformat": ".0%"}


def plot_stream_charts(snapshot: "StepSnapshot", last_step: int) -> list[go.Figure]:
    """Return the charts that have data for this method and stream. The step axes end at `last_step`."""
    curves = snapshot.curves[snapshot.run.settings["method"]]
    charts = [
        _plot_running_error(snapshot, last_step),
        _plot_selection_plane(snapshot),
        _plot_feature_projection(snapshot),
        _plot_label_quality(curves, last_step),
        _plot_losses(curves, snapshot.losses, last_step),
        _plot_corrections(curves, last_step),
    ]
    return [figure for figure in charts if figure.data]


def _create_step_chart(title: str, curves: pd.DataFrame, last_step: int) -> go.Figure:
    """Create a chart whose x axis spans the full stream, so that it does not rescale during playback."""
    figure = create_chart(title, height=CHART_HEIGHT)
    single_domain_steps = curves.dropna(subset="domain")
    domain_starts = single_domain_steps[single_domain_steps["domain"] != single_domain_steps["domain"].shift()]
    is_sequential = domain_starts["domain"].is_unique and len(domain_starts) <= MAX_DOMAIN_MARKERS + 1
    boundaries = domain_starts[["step", "domain"]].to_numpy().tolist()[1:] if is_sequential else []
    line = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": NEUTRAL_COLOR, "dash": "dot"}}
    annotation = {"yref": "paper", "y": 1, "xanchor": "left", "showarrow": False}
    return figure.update_layout(
        xaxis={"range": [0.5, last_step + 0.5], "title": {"text": "step", "standoff": 2}},
        showlegend=True,
        shapes=[line | {"x0": step, "x1": step} for step, _ in boundaries],
        annotations=[annotation | {"x": step, "text": escape_plot_text(domain)} for step, domain in boundaries],
    )


def _add_line(figure: go.Figure, curves: pd.DataFrame, column: str, name: str, **line: Any) -> None:
    if curves[column].notna().any():
        sampled = curves.iloc[:: -(len(curves) // MAX_POINTS + 1)].iloc[::-1]
        mode = "lines+markers" if len(sampled) < 3 else "lines"
        figure.add_scatter(x=sampled["step"], y=sampled[column].astype(float), name=name, mode=mode, line=line)


def _plot_running_error(snapshot: "StepSnapshot", last_step: int) -> go.Figure:
    method_curves = snapshot.curves[snapshot.run.settings["method"]]
    title = f"Running error, per {snapshot.run.unit}" if snapshot.run.unit else "Running error"
    figure = _create_step_chart(title, method_curves, last_step).update_yaxes(PERCENT_AXIS, rangemode="tozero")
    for index, (method, curves) in enumerate(snapshot.curves.items()):
        _add_line(figure, curves, "error", escape_plot_text(method), color=SERIES_COLORS[index % len(SERIES_COLORS)])
    _add_line(figure, method_curves, "error_unadapted", "unadapted", color=NEUTRAL_COLOR, dash="dash")
    labeled_steps = method_curves[
        method_curves["step"].isin([label_row["step"] for label_row in snapshot.user_label_rows if label_row["label"]])
    ]
    if figure.data and len(labeled_steps):
        name, marker = f"answers: {snapshot.user_label_count}", {"symbol": "star", "size": 11, "color": NEUTRAL_COLOR}
        figure.add_scatter(x=labeled_steps["step"], y=labeled_steps["error"], name=name, mode="markers", marker=marker)
    return figure


def _plot_label_quality(curves: pd.DataFrame, last_step: int) -> go.Figure:
    figure = _create_step_chart("Pseudo-label accuracy and bank purity", curves, last_step)
    _add_line(figure, curves, "pseudo_label_accuracy", "pseudo-labels", color=SERIES_COLORS[0])
    _add_line(figure, curves, "live_purity", "live queue", color=LABEL_COLORS["live"], dash="dash")
    _add_line(figure, curves, "spoof_purity", "spoof queue", color=LABEL_COLORS["spoof"], dash="dot")
    return figure.update_yaxes(PERCENT_AXIS, range=[-0.03, 1.05])


def _plot_losses(curves: pd.DataFrame, losses: pd.DataFrame, last_step: int) -> go.Figure:
    figure = _create_step_chart("Losses", curves, last_step).update_yaxes(rangemode="tozero")
    for name, color in zip(losses.columns, cycle(SERIES_COLORS)):
        steps = curves.assign(loss=curves["step"].map(losses[name]))
        _add_line(figure, steps, "loss", escape_plot_text(name.replace("_", "-")), color=color)
    return figure


def _plot_corrections(curves: pd.DataFrame, last_step: int) -> go.Figure:
    figure = _create_step_chart("How far scores were moved", curves, last_step)
    _add_line(figure, curves, "correction", "mean over the batch, in log-odds", color=SERIES_COLORS[0])
    return figure


def _build_marker(label: str | None, **style: Any) -> dict[str, Any]:
    return {
        "color": LABEL_COLORS.get(label or "", NEUTRAL_COLOR),
        "symbol": LABEL_SYMBOLS.get(label or "", "square"),
    } | style


def _add_batch(figure: go.Figure, faces: list[dict], x: list[float], y: list[float]) -> None:
    """Add a scatter trace for each ground-truth label, and one for unlabeled faces."""
    for label in ("live", "spoof", None):
        if rows := [row for row, face in enumerate(faces) if face["label"] == label]:
            figure.add_scatter(
                x=[x[row] for row in rows],
                y=[y[row] for row in rows],
                text=[f"face {faces[row]['position'] + 1}" for row in rows],
                hoverinfo="text",
                name=f"truly {label}" if label else "this batch",
                mode="markers",
                marker=_build_marker(label, size=11, line={"width": 1, "color": "white"}),
            )


def _plot_selection_plane(snapshot: "StepSnapshot") -> go.Figure:
    figure = create_chart("Selection plane", "score, with the border at 0.5", "similarity margin", CHART_HEIGHT)
    faces = [face for face in snapshot.batch if face["similarity_live"] is not None]
    settings = snapshot.run.settings["adaptation"]
    if faces and {"alpha", "beta"} <= settings.keys():
        alpha, beta = settings["alpha"], settings["beta"]
        margins = [face["similarity_live"] - face["similarity_spoof"] for face in faces]
        _add_batch(figure, faces, [face["confidence"] for face in faces], margins)
        regions = {"live": (alpha, 1.04, beta, 1.1), "spoof": (-0.04, 1 - alpha, -1.1, -beta)}
        style = {"type": "rect", "opacity": 0.18, "line": {"width": 0}, "layer": "below"}
        figure.update_layout(
            shapes=[
                style | {"x0": x0, "x1": x1, "y0": y0, "y1": y1, "fillcolor": LABEL_COLORS[label]}
                for label, (x0, x1, y0, y1) in regions.items()
            ],
            xaxis={"range": [-0.04, 1.04], "tickvals": [1 - alpha, 0.5, alpha], "ticktext": ["1−α", "0.5", "α"]},
            yaxis={"range": [-1.1, 1.1], "tickvals": [-1, -beta, beta, 1], "ticktext": ["−1", "−β", "β", "1"]},
            xaxis_title_standoff=2,
            showlegend=True,
        )
    return figure


def _plot_feature_projection(snapshot: "StepSnapshot") -> go.Figure:
    figure = create_chart("Batch and bank", "towards live →", "how faces differ otherwise", height=CHART_HEIGHT)
    points = np.array([snapshot.step["bank_x"], snapshot.step["bank_y"]]).T
    for label, queue in zip(("spoof", "live"), np.split(points, [len(snapshot.bank["spoof"])]), strict=True):
        if len(queue):
            bank = _build_marker(label, size=6, opacity=0.3)
            figure.add_scatter(x=queue[:, 0], y=queue[:, 1], mode="markers", marker=bank, showlegend=False, name="bank")
            x, y = queue.mean(axis=0)
            prototype = _build_marker(label, size=17, symbol="star", line={"width": 1, "color": "white"})
            figure.add_scatter(x=[x], y=[y], mode="markers", marker=prototype, name=f"{label} prototype", zorder=1)
    _add_batch(figure, snapshot.batch, [face["x"] for face in snapshot.batch], [face["y"] for face in snapshot.batch])
    (left, right), (bottom, top) = snapshot.extent
    pad_x, pad_y = 0.08 * (right - left) + 1e-6, 0.08 * (top - bottom) + 1e-6
    return figure.update_layout(
        xaxis={"range": [left - pad_x, right + pad_x], "showticklabels": False, "title_standoff": 2},
        yaxis={"range": [bottom - pad_y, top + pad_y], "showticklabels": False},
        margin={"l": 28},
        showlegend=True,
    )
