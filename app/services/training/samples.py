"""Select the samples that can be used for training."""

import pandas as pd

from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import CLASSES


def select_labeled_faces(samples: pd.DataFrame, description: str) -> pd.DataFrame:
    """Return the samples that have a face and a label.

    Args:
        samples: The sample rows.
        description: Names the samples in the error message.

    Raises:
        SpooflensError: One of the classes has no faces.
    """
    faces = samples[(samples["status"] == "ok") & samples["label"].notna()]
    if missing := [label for label in CLASSES if label not in faces["label"].to_numpy()]:
        raise SpooflensError(f"{description} has no {' or '.join(missing)} faces; training needs both classes")
    return faces.reset_index(drop=True)


def select_training_faces(samples: pd.DataFrame) -> pd.DataFrame:
    """Return the labeled faces outside the test splits."""
    return select_labeled_faces(samples[~samples["split"].isin(["test"])], "the data outside the test splits")
