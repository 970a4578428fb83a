"""The scatter plot of a projection. A point's `customdata` is its sample ID and its score under each model."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from spooflens.app.presentation.chart_utils import create_chart, escape_plot_text
from spooflens.app.presentation.palette import (
    LABEL_COLORS,
    LABEL_SYMBOLS,
    LIVE_COLOR,
    NEUTRAL_COLOR,
    SERIES_COLORS,
    SPOOF_COLOR,
)
from spooflens.app.services.embeddings.projection import QueryPoint
from spooflens.core.metrics.thresholds import UNKNOWN_ATTACK
from spooflens.data_catalog.datasets.contents import UNLABELED

COLOR_MODES = ("label", "domain", "attack", "score", "error")
MAX_SVG_POINTS = 3000
MAX_GROUPS = 12
OTHERS, NO_DOMAIN, CORRECT = "others", "none", "right"
UNTYPED_ATTACK = f"attack of {UNKNOWN_ATTACK} type"
PALE_GRAY = "#b9bec7"
OUTLINE_PADDING = 6  # pixels; an outline stays visible around a marker at the same coordinates
FALSE_ACCEPT, FALSE_REJECT = "spoof accepted", "live rejected"
FIXED_COLORS = {
    "label": LABEL_COLORS | {UNLABELED: NEUTRAL_COLOR},
    "error": {CORRECT: PALE_GRAY, UNLABELED: NEUTRAL_COLOR, FALSE_ACCEPT: SPOOF_COLOR, FALSE_REJECT: LIVE_COLOR},
    "attack": {"live": NEUTRAL_COLOR, UNLABELED: PALE_GRAY, UNTYPED_ATTACK: SPOOF_COLOR},
}
GROUP_COLORS = [*SERIES_COLORS[:-1], "#1b4f72", "#8c564b", "#e6194b", "#9acd32", "#00ced1", "#ffb6c1"]
HIGHLIGHT_COLOR = "#c2185b"


def build_projection_chart(
    points: pd.DataFrame, color_mode: str, ui_revision: str, query_point: QueryPoint | None = None
) -> go.Figure:
    """Build the scatter plot.

    Args:
        points: The result of `EmbeddingProjection.get_points`.
        color_mode: One of `COLOR_MODES`.
        ui_revision: Plotly preserves the zoom while this value is unchanged.
        query_point: An uploaded face to draw as a star, with lines to its neighbors.
    """
    figure = create_chart(height=580)
    points = points.assign(label=points["label"].astype(object).fillna(UNLABELED))
    points["group"] = _assign_groups(points, color_mode)
    by_size = points["group"].value_counts().index  # small groups are drawn last, on top
    fixed = FIXED_COLORS.get(color_mode, {})
    palette = dict(zip(by_size.difference(list(fixed), sort=False), GROUP_COLORS, strict=False)) | fixed
    style = {"size": 9 if len(points) < 300 else 7 if len(points) < MAX_SVG_POINTS else 4, "opacity": 0.85}
    trace_class, is_comparison = go.Scatter if len(points) <= MAX_SVG_POINTS else go.Scattergl, points["adapted"].any()
    points["customdata"] = _build_customdata(points)
    outline_size = style["size"] + OUTLINE_PADDING
    for group in by_size:
        for adapted, members in points[points["group"] == group].groupby("adapted"):
            name = escape_plot_text(group) + ((", after" if adapted else ", before") if is_comparison else "")
            for index, (label, rows) in enumerate(members.groupby("label")):
                symbol = LABEL_SYMBOLS.get(str(label), "square")
                color: dict[str, Any] = {"color": palette[group]}
                if color_mode == "score":
                    color = {"color": rows["p_live"].to_numpy("float32"), "coloraxis": "coloraxis"}
                marker = style | color | {"symbol": symbol}
                if is_comparison and not adapted:
                    marker |= {"symbol": f"{symbol}-open", "size": outline_size}
                figure.add_trace(
                    trace_class(
                        _build_trace_data(rows), marker=marker, name=name, legendgroup=name, showlegend=not index
                    )
                )
    if points["in_bank"].any():
        ring = {"symbol": "square-open", "size": outline_size + OUTLINE_PADDING, "color": HIGHLIGHT_COLOR}
        figure.add_trace(trace_class(_build_trace_data(points[points["in_bank"]]), marker=ring, name="in the bank"))
    if query_point:
        _add_query_point(figure, trace_class, query_point)
    axis = {"showticklabels": False, "showgrid": False, "zeroline": False}
    scale = {"colorscale": [SPOOF_COLOR, "#d0d0d0", LIVE_COLOR], "cmin": 0, "cmax": 1}
    return figure.update_layout(
        xaxis=axis,
        yaxis=axis,
        margin={"l": 4, "r": 4, "t": 28, "b": 4},
        coloraxis=scale | {"colorbar": {"title": {"text": "p_live"}, "thickness": 12, "outlinewidth": 0}},
        legend={"itemsizing": "constant", "traceorder": "normal"},
        modebar={"bgcolor": "rgba(0,0,0,0)", "color": NEUTRAL_COLOR, "activecolor": SERIES_COLORS[0]},
        showlegend=True,
        dragmode="lasso",
        hovermode="closest",
        uirevision=ui_revision,
    )


def _assign_groups(points: pd.DataFrame, color_mode: str) -> pd.Series:
    if color_mode == "error":
        outcomes = {("spoof", "live"): FALSE_ACCEPT, ("live", "spoof"): FALSE_REJECT}
        pairs = zip(points["label"], points["verdict"], strict=True)
        return pd.Series(
            [label if label == UNLABELED else outcomes.get((label, predicted), CORRECT) for label, predicted in pairs]
        )
    if color_mode == "domain":
        return _merge_rare_groups(points["domain"].astype(object).fillna(NO_DOMAIN))
    if color_mode == "attack":
        attacks = points["attack"].astype(object)[points["label"] == "spoof"].dropna()
        typed = _merge_rare_groups(attacks[~attacks.isin(["", UNKNOWN_ATTACK])])
        return typed.reindex(points.index).fillna(points["label"].replace("spoof", UNTYPED_ATTACK))
    return points["label"]


def _merge_rare_groups(values: pd.Series) -> pd.Series:
    counts = values.value_counts()
    return values if len(counts) <= MAX_GROUPS else values.where(values.isin(counts.index[: MAX_GROUPS - 1]), OTHERS)


def _build_customdata(points: pd.DataFrame) -> list[list[float]]:
    """Return `[sample, *scores]` for each row. A sample's two markers can coincide, so each holds both scores."""
    by_sample: dict[int, list[float]] = {}
    for sample, score in zip(points["id"].tolist(), points["p_live"].round(3).tolist(), strict=True):
        by_sample.setdefault(sample, [sample]).append(score)
    return [by_sample[sample] for sample in points["id"].tolist()]


def _build_trace_data(rows: pd.DataFrame) -> dict[str, Any]:
    return {
        "x": rows["x"].to_numpy(),
        "y": rows["y"].to_numpy(),
        "customdata": rows["customdata"].tolist(),
        "mode": "markers",
        "hoverinfo": "none",
    }


def _add_query_point(figure: go.Figure, trace_class: type, query_point: QueryPoint) -> None:
    x, y = query_point.point.tolist()
    neighbor_lines = {
        axis: [value for end in query_point.neighbors[axis].tolist() for value in (center, end, None)]
        for axis, center in (("x", x), ("y", y))
    }
    line, star = {"color": HIGHLIGHT_COLOR, "width": 1}, {"symbol": "star", "size": 20, "color": HIGHLIGHT_COLOR}
    figure.add_trace(trace_class(neighbor_lines, mode="lines", line=line, hoverinfo="skip", showlegend=False))
    figure.add_trace(trace_class(x=[x], y=[y], mode="markers", marker=star, hoverinfo="skip", name="your picture"))
