"""The colorblind-safe palette of Okabe and Ito. Live and spoof use the same two colors everywhere."""

LIVE_COLOR = "#0072b2"
SPOOF_COLOR = "#d55e00"
NEUTRAL_COLOR = "#8a8f98"
LABEL_COLORS = {"live": LIVE_COLOR, "spoof": SPOOF_COLOR}
LABEL_SYMBOLS = {"live": "circle", "spoof": "diamond"}
SERIES_COLORS = ["#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#b8a900", NEUTRAL_COLOR]
