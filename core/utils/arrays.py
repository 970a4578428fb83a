"""Array types and tolerances."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
MIN_NORM = 1e-12
