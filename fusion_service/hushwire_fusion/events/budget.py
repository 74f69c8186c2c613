"""A fleet's bucket of messages, and the threshold that keeps it within its budget.

The threshold is the one at which the fleet's demand of the long run would spend the budget. A fleet that
has overspent aims lower until it is back on budget, and one that has saved aims higher.
"""

import math
from typing import Any

from hushwire.threshold.bucket import Bucket
from hushwire_fusion.events.demand import Demand

# Messages for each sensor.
GRANT = 50
"""Pays for the start, while forecasts are untrained and the demand is unknown."""
MEMORY = 2000
"""Demand fades over the time that earns this many. It is also the most that can be saved or owed."""
HORIZON = 200
"""A debt of this many makes the fleet's share e times smaller. With a shorter horizon, the others would get
much wider bounds after one sensor's burst."""

AIM = 0.85
"""Of the budget, at a balance of zero. Running short in a burst costs far more than a little left over."""
SLOWEST = 0.3
"""Of the budget. However deep its debt, a fleet may still send this."""


class Budget:
    def __init__(self, budget: float, saved: dict[str, Any] | None = None) -> None:
        self.demand = Demand.restored(saved["demand"]) if saved else Demand()
        self._budget = budget
        self._fault_messages: float = saved.get("fault_messages", 0) if saved else 0.0
        self._sensors: int = saved["sensors"] if saved else 0
        self._bucket = Bucket(MEMORY * max(self._sensors, 1), saved["balance"] if saved else 0.0)

    def state(self) -> dict[str, Any]:
        account = {"balance": self._bucket.balance, "sensors": self._sensors}
        return account | {"fault_messages": self._fault_messages, "demand": self.demand.state()}

    def book(self, sensors: int, readings: int, messages: float, faults: float) -> None:
        """Earn for new readings, and pay for messages, of which some told of `faults`.

        The fleet has had at least this many sensors.
        """
        newcomers, self._sensors = max(sensors - self._sensors, 0), max(sensors, self._sensors)
        self._fault_messages += 2 * faults  # each needs another to say that it is over
        self._bucket.depth = MEMORY * max(self._sensors, 1)
        self._bucket.add(GRANT * newcomers + self._budget * readings - messages)

    def learn(self, recent: Demand) -> None:
        kept = math.exp(-self._budget * recent.readings / self._bucket.depth)
        self.demand, self._fault_messages = self.demand.joined(recent, kept), kept * self._fault_messages

    def threshold(self, last: float | None) -> float:
        if self._affords_every_change(had_no_error=last == 0):
            return 0.0
        horizon: float = HORIZON * max(self._sensors, 1)
        if self._bucket.balance > 0:  # savings are spread over as long a time as the fleet remembers
            horizon += self._budget * self.demand.readings
        share = AIM * self._budget * self._bucket.lean(horizon) - self._fault_messages / self.demand.readings
        return self.demand.for_budget(max(share, SLOWEST * self._budget))

    def _affords_every_change(self, *, had_no_error: bool) -> bool:
        """Whether the budget covers every change.

        A fleet that has had no error may spend its grant on that.
        """
        share = self._budget + had_no_error * GRANT * self._sensors / self.demand.readings
        return self._budget == 1 or (self._bucket.balance >= 0 and not self.demand.for_budget(share))
