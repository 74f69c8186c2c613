"""The array type that the numerical code passes around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
