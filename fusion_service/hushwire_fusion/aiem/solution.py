"""What a solve returns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Solution:
    """An estimate of x from y = shuffle(A x + noise).

    Attributes:
        x: the best estimate found, shape (n,).
        stderr: the standard error of each component. It can be relied on only when `trusted`.
        trusted: whether the packets single out this answer.
        residual: the RMS distance from the packets to their matches in A x, in the units of y.
            Matching hides noise, so this is below the noise's standard deviation.
        reason: why the answer is not trusted; None when it is.
    """

    x: NDArray[np.float64]
    stderr: NDArray[np.float64]
    trusted: bool
    residual: float
    reason: str | None = None

    def as_dict(self) -> dict[str, Any]:
        """The fields as JSON values; a number that is not finite becomes None."""
        return {
            "x": [_finite(value) for value in self.x],
            "stderr": [_finite(value) for value in self.stderr],
            "trusted": bool(self.trusted),
            "residual": _finite(self.residual),
            "reason": self.reason,
        }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
