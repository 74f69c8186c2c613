"""The token bucket that paces a fleet, a sensor and a device.

The least error for a number of messages comes from a threshold that never moves. So a threshold is learned
slowly, for some share of the readings, and a bucket's balance only scales that share.
"""

import math
from dataclasses import dataclass

STRONGEST_LEAN = 20.0
"""As a logarithm. It keeps a share above zero, and finite."""


@dataclass(slots=True)
class Bucket:
    """The balance stays between −`depth` and `depth`."""

    depth: float
    balance: float

    def add(self, tokens: float) -> None:
        """Earn tokens, or spend them if the number is negative."""
        self.balance = min(max(self.balance + tokens, -self.depth), self.depth)

    def lean(self, horizon: float, target: float = 0.0) -> float:
        """The factor on the share: e times more for each `horizon` that the balance is above `target`."""
        return math.exp(min(max((self.balance - target) / horizon, -STRONGEST_LEAN), STRONGEST_LEAN))
