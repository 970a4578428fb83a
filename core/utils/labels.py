"""The two class labels and the decision rule."""

from typing import Final, Literal

Label = Literal["live", "spoof"]

LIVE: Final = "live"
SPOOF: Final = "spoof"
CLASSES: Final[tuple[Label, Label]] = (SPOOF, LIVE)  # the order of every model's logits


def get_verdict(p_live: float, threshold: float) -> Label:
    """Return `live` if `p_live >= threshold`, or else `spoof`. A NaN score is `spoof`."""
    return LIVE if p_live >= threshold else SPOOF
