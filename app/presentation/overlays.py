"""Rendering of attribution maps as images, for the UI and for files."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from spooflens.app.presentation.chart_utils import overlay_heatmap
from spooflens.app.presentation.palette import LABEL_COLORS, SERIES_COLORS
from spooflens.core.media.boxes import CROP_SIZE, Box, Crop
from spooflens.explain.attribution.registry import METHODS, Attribution

OPACITY = 0.85
MAX_IMAGE_SIDE = 900
MIN_FIGURE_WIDTH = 384  # fits the caption
COLOR_BAR_START = "#d9d9d9"
FOOTER_HEIGHT = 58
TITLES = {"live": "Evidence for live", "spoof": "Evidence for spoof", "attention": "Attention"}


def get_map_color(name: str) -> str:
    """Return the color of the label `name`, or the first series color if `name` is not a label."""
    return LABEL_COLORS.get(name, SERIES_COLORS[0])


def format_scale_limits(explanation: Attribution) -> tuple[str, str]:
    """Return the labels for the low and high ends of the color bar. The high end includes the unit."""
    return f"{explanation.floor + 0:.2g}", f"{explanation.peak:.2g} {METHODS[explanation.method].unit}"


def render_overlay(crop: Crop, explanation: Attribution, name: str, opacity: float = OPACITY) -> Image.Image:
    """Render the map `name` over `crop` or, if the method is not spatial, as a grid of cells."""
    values = explanation.maps[name]
    if METHODS[explanation.method].spatial:
        return overlay_heatmap(crop, values, get_map_color(name), opacity)
    return _apply_colormap(values, name).resize((CROP_SIZE, CROP_SIZE), Image.Resampling.NEAREST)


def render_titled_overlays(crop: Crop, explanations: list[Attribution]) -> list[tuple[str, Image.Image]]:
    """Return a (title, overlay) pair for each map of each explanation."""
    return [
        (TITLES[name], render_overlay(crop, explanation, name))
        for explanation in explanations
        for name in explanation.maps
    ]


def to_grayscale(source: Image.Image | Crop, side: int = MAX_IMAGE_SIDE) -> Image.Image:
    """Return a grayscale copy in RGB mode, scaled to fit a square of `side` pixels."""
    image = Image.fromarray(source) if isinstance(source, np.ndarray) else source
    return ImageOps.contain(image, (side, side)).convert("L").convert("RGB")


def paste_overlay(tile: Image.Image, source: Image.Image, region: Box) -> Image.Image:
    """Paste `tile` at `region` of a grayscale copy of the full image `source`."""
    canvas = to_grayscale(source)
    region = region.scale(canvas.width / source.width)
    canvas.paste(
        tile.resize((max(region.width, 1), max(region.height, 1)), Image.Resampling.BICUBIC), (region.x, region.y)
    )
    ImageDraw.Draw(canvas).rectangle(region.corners, outline="white")
    return canvas


def add_color_bar(image: Image.Image, explanation: Attribution, name: str, caption: str) -> Image.Image:
    """Return a copy of `image` with a footer that contains the color bar of the map `name` and `caption`."""
    width, top = max(image.width, MIN_FIGURE_WIDTH), image.height
    canvas = Image.new("RGB", (width, top + FOOTER_HEIGHT), "white")
    canvas.paste(image, ((width - image.width) // 2, 0))
    canvas.paste(_apply_colormap(np.linspace(0, 1, width - 16)[None].repeat(10, axis=0), name), (8, top + 26))
    draw, font, (low, high) = ImageDraw.Draw(canvas), ImageFont.load_default(13), format_scale_limits(explanation)
    draw.text((8, top + 6), caption, "black", font)
    draw.text((8, top + 39), low, "black", font)
    draw.text((width - 8, top + 39), high, "black", font, anchor="ra")
    return canvas


def _apply_colormap(values: np.ndarray, name: str) -> Image.Image:
    return ImageOps.colorize(Image.fromarray((255 * values).astype(np.uint8)), COLOR_BAR_START, get_map_color(name))
