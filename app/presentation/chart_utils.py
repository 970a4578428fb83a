"""Helpers for the charts and images of the UI and of reports."""

import base64
import html
import io

import numpy as np
import plotly.graph_objects as go
from PIL import Image, ImageColor

from spooflens.app.presentation.palette import SERIES_COLORS
from spooflens.core.media.boxes import Crop

GRID_COLOR = "rgba(128,128,128,0.2)"


def create_chart(title: str = "", x: str = "", y: str = "", height: int = 300) -> go.Figure:
    """Return an empty figure with axis titles `x` and `y`. Its background is transparent, to suit both themes."""
    axis = {"gridcolor": GRID_COLOR, "zerolinecolor": GRID_COLOR, "automargin": True}
    return go.Figure(
        layout={
            "template": "none",
            "title": {"text": title, "x": 0.01, "font": {"size": 14}},
            "xaxis": axis | {"title": {"text": x}},
            "yaxis": axis | {"title": {"text": y}},
            "height": height,
            "colorway": SERIES_COLORS,
            "margin": {"l": 50, "r": 12, "t": 36 if title else 12, "b": 40},
            "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
        }
    )


def escape_plot_text(text: object) -> str:
    """Escape user text for a legend or hover label, where Plotly interprets tags and %{templates}."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def to_data_uri(source: Image.Image | Crop, side: int | None = None) -> str:
    """Encode an image as a JPEG data URI, at most `side` pixels per side, so that no file is written or served."""
    image = Image.fromarray(source) if isinstance(source, np.ndarray) else source.copy()
    if side:
        image.thumbnail((side, side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def overlay_heatmap(crop: Crop, heatmap: np.ndarray, color: str, opacity: float = 0.85) -> Image.Image:
    """Return `crop` in grayscale, blended with `color` by `heatmap`, which has values in [0, 1] and any size."""
    image = Image.fromarray(crop).convert("L").convert("RGB")
    mask = Image.fromarray((255 * opacity * heatmap.clip(0, 1)).astype(np.uint8))
    mask = mask.resize(image.size, Image.Resampling.BICUBIC)
    return Image.composite(Image.new("RGB", image.size, ImageColor.getrgb(color)), image, mask)
