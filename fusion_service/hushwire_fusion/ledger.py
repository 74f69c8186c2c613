"""A fleet's account of messages, and the threshold that keeps it within its budget.

The least error for a number of messages comes from one threshold that never moves, so the threshold follows
the demand of the long run, and the account only leans on it. The latest demand counts only when the account
is about to pass its ceiling or its floor.

A *pace* is a rate of spending over the budget's rate, and a *span* is the time in which a sensor earns ten
messages: the default heartbeat.
"""

import math
from typing import Any

from hushwire.settings import HEARTBEAT_EVENTS, FleetSettings
from hushwire_fusion.demand import Demand

# Shares of the allowance. A constant forecast assumes a steady signal, which needs no reserve for bursts.
_CEILING, _STEADY_CEILING = 1.0, 1.025
_FLOOR, _IDLE = 0.62, 0.58
_RESERVE = 0.12
# How hard a surplus or a shortfall leans on the pace.
_PULL, _STEADY_PULL = 0.5, 3
# A new fleet may borrow the allowance of this many slots, and has repaid it by that slot.
_LOAN_SLOTS, _REPAID_SLOTS = 500, 2000
# Paces.
_SLOWEST_WANTED, _SLOWEST, _SLOWEST_CROSSING = 0.8, 0.3, 0.15
_LOSSLESS_PACE, _BURST_PACE = 1.8, 2.5
# Messages for each sensor.
_MEMORY, _YOUTH, _START_UP = 2000, 15, 25
_LARGEST_RESERVE, _LARGEST_DEBT = 100, 50


class Ledger:
    """Messages allowed and spent, and the demand for them, over a past that slowly fades."""

    def __init__(self, settings: FleetSettings, saved: dict[str, Any] | None = None) -> None:
        self._budget = settings.budget
        self._steady = settings.forecast == "constant"
        self.age_slots: int = saved["age_slots"] if saved else 0
        self.lasting = Demand.restored(saved["demand"]) if saved else Demand()
        self._allowed: float = saved["allowed"] if saved else 0.0
        self._spent: float = saved["spent"] if saved else 0.0
        self._crossed: float = saved["crossed"] if saved else 0.0
        self._sensors = 1
        self._round_allowed = self._round_spent = self._pace = self._spans = 0.0
        self._best_room = -math.inf

    def state(self) -> dict[str, Any]:
        account = {"age_slots": self.age_slots, "allowed": self._allowed, "spent": self._spent}
        return account | {"crossed": self._crossed, "demand": self.lasting.state()}

    def book(self, slots: int, sensors: int, messages: int) -> None:
        """Enter `messages` from `sensors` over `slots`. A backlog after an outage is mostly left out."""
        allowed, spent = self._budget * sensors * slots, min(messages, 3 * sensors * max(slots, 1))
        self.age_slots += slots
        self._sensors = sensors
        self._allowed += allowed
        self._spent += spent
        self._round_allowed += allowed
        self._round_spent += spent
        self._best_room = max(self._best_room, self._room())

    def alarmed(self) -> bool:
        """Whether this round has used up most of the room, or added to a debt, by more than chance."""
        chance = 2 * math.sqrt(self._sensors) + 0.005 * self._allowed
        return self._room() < min(self._best_room, self._best_room / 4) - chance

    def in_debt(self) -> bool:
        return self._room() < 0

    def idle(self) -> bool:
        """Whether spending has sunk below the floor, and this round is not lifting it."""
        lagging = self._round_spent < _FLOOR * self._round_allowed - self._sensors
        return lagging and self._spent < _IDLE * self._allowed

    def unwanted(self) -> float:
        """The messages a slot that would bring spending up to the floor, if it is below."""
        return 1.5 * self._budget * self._sensors if self._spent < _FLOOR * self._allowed else 0.0

    def close_round(self, recent: Demand, missed: int, *, new_regime: bool) -> None:
        """Take in a round's demand, and take back what its `missed` readings were allowed."""
        earned = self._round_allowed / self._sensors
        kept = math.exp(-earned / _MEMORY)
        self._allowed = kept * max(self._allowed - min(self._budget * missed, self._round_allowed), 0)
        self._spent, self._crossed = kept * self._spent, kept * (self._crossed + recent.sent)
        self._spent += min(self._room() + _LARGEST_DEBT * self._sensors, 0)
        # A new fleet's first rounds come from untrained forecasts, so they are soon outweighed.
        youth = math.exp(-earned * _YOUTH / (self._budget * self.age_slots + 1) ** 2)
        self.lasting = self.lasting.joined(recent, 0.1 if new_regime else kept * youth)
        self._pace = self._round_spent / self._round_allowed if earned else 1.0
        self._spans = earned / HEARTBEAT_EVENTS
        self._round_allowed = self._round_spent = 0.0
        self._best_room = self._room()

    def threshold(self, recent: Demand, old: float | None, slots: int) -> float:
        """The threshold for the next `slots`, after a round at `old`; None if that says nothing any more."""
        if self._budget == 1:
            return 0.0
        coming = self._budget * self._sensors * slots
        wanted, narrowest = self._wanted(old), self._narrowest(recent, old, slots, coming)
        # A fleet that sends every change goes on while it can, and a new one borrows to do so.
        affordable = _LOSSLESS_PACE if self.age_slots < _REPAID_SLOTS else 1
        if not (old or narrowest or self._at_pace(self.lasting, affordable, old)):
            return 0.0
        if (needed := _FLOOR + (_FLOOR * self._allowed - self._spent) / coming) > _SLOWEST:
            wanted = min(wanted, self._at_pace(recent, needed, old))
        return max(wanted, narrowest)

    def _wanted(self, old: float | None) -> float:
        """What the long run asks for. A large rise may rest on one burst, so it is taken in steps."""
        reserve = _RESERVE / math.hypot(1, _RESERVE * self._allowed / self._sensors / _LARGEST_RESERVE)
        aim, pull = (1.0, _STEADY_PULL) if self._steady else (1 - reserve, _PULL)
        surplus = (aim * self._allowed - self._spent) / (self._allowed / pull + _START_UP * self._sensors)
        wanted = self._at_pace(self.lasting, max(aim + surplus, _SLOWEST_WANTED), old)
        if not old or wanted <= 1.5 * old:
            return wanted
        step = 1.05 * math.exp(0.06 * min(self._spans, 10)) * max(1, self._pace / _BURST_PACE) ** 2
        return min(wanted, old * step)

    def _narrowest(self, recent: Demand, old: float | None, slots: int, coming: float) -> float:
        """What keeps the account under its ceiling if the latest demand goes on.

        A short round may hold nothing but a burst, so the rise is limited by the pace that was really seen,
        unless that limit would not save even a fifth of the crossings.
        """
        # A debt is repaid within half the coming round, unless it is small beside the whole account.
        debt = max(-self._room(), 0)
        repaying = 2 * debt / (coming + self._allowed / 4)
        fastest = max(1 + (self._room(slots) + debt) / coming - repaying, _SLOWEST)
        narrowest = self._at_pace(recent, fastest, old)
        if not old:
            return narrowest
        step = max(1.3, math.pow(self._pace / min(fastest, 1), 0.6))
        felt = recent.for_budget(max(0.8 * recent.sent / recent.readings, 1e-9))
        return min(narrowest, max(old * step, felt))

    def _at_pace(self, demand: Demand, pace: float, old: float | None) -> float:
        # Heartbeats, faults, enrolment and wild sensors: messages that no threshold would save.
        overhead = max(self._spent - self._crossed, 0) / (self._allowed + _START_UP * self._sensors)
        share = self._budget * max(pace - overhead, _SLOWEST_CROSSING)
        threshold = demand.for_budget(share)
        # With no old threshold to rise from, a few steps that cross almost any must not set a huge one.
        return threshold if old else min(threshold, 3 * demand.for_budget(2 * share) or threshold)

    def _room(self, ahead_slots: int = 0) -> float:
        """Messages left under the ceiling. A new fleet has no savings, so it may borrow for a time."""
        loan_slots = min(_LOAN_SLOTS, max(_REPAID_SLOTS - self.age_slots - ahead_slots, 0) / 2)
        ceiling = _STEADY_CEILING if self._steady else _CEILING
        return ceiling * self._allowed + self._budget * self._sensors * loan_slots - self._spent
