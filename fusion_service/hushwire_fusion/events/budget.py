"""A fleet's account of messages, and the threshold that keeps it within its budget.

The least error for a number of messages comes from one threshold that never moves. So each round sets a
*base* from the demand of the long run, and the account only leans on it. Bursts are left to a *brake*, which
widens the threshold slot by slot as the room under the ceiling runs out, and lets go as room returns.

A *pace* is a rate of spending over the budget's rate.
"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from hushwire.settings import FleetSettings
from hushwire_fusion.events.demand import Demand

# Shares of the allowance.
_CEILING, _FLOOR, _IDLE = 1.03, 0.58, 0.55
_RESERVE = 0.12  # left unspent, for bursts
_BRAKING_SHARE = 0.06

# Messages for each sensor.
_MEMORY = 2000
_LARGEST_RESERVE, _LARGEST_DEBT = 100, 50
_SMALLEST_LOAN, _LARGEST_LOAN, _ENROLMENT = 15, 40, 3
_LOAN_FOLD = 15  # borrowing this many widens the threshold e times
_BRAKING_ROOM = 7
_BACKLOG = 3  # more than a slot can hold
_SURGE = 3  # more than chance adds to a round
_START_UP = 25  # steadies the ratios of a young account
_YOUTH, _CAUTION = 8, 4  # how long early demand is soon outweighed, and how long it is mistrusted
_WIDEST_MEMORY = 20

# Paces.
_SURGING, _SLOWEST_BASE, _SLOWEST, _SLOWEST_CROSSING = 1.5, 0.9, 0.3, 0.15

# Factors on the threshold.
_HARD_BRAKE, _LEAST_REACH, _LARGEST_RISE = 1.3, 3, 1.5

_BRAKE_POWER, _LAST_ROOM, _LONGEST_OVERRUN = 0.6, 0.06, 50
_KEPT_IN_NEW_REGIME = 0.1

_LOAN_SLOTS = 750  # a small budget takes long to earn messages, so it borrows fewer
# A generous budget may prove enough for every change, so a fleet that starts with no error borrows more.
_GENEROUS_BUDGET, _LOSSLESS_PACE = 0.2, 1.8
_LOSSLESS_LOAN_SLOTS, _LOSSLESS_DUE_SLOTS = 400, 2000


@dataclass(slots=True)
class _Account:
    """`crossed` counts the messages that a threshold caused. The brake stops at `widest`."""

    age_slots: int = 0
    allowed: float = 0.0
    spent: float = 0.0
    crossed: float = 0.0
    base: float | None = None
    widest: float = 0.0
    lossless_loan: bool = False


class Budget:
    """Messages allowed and spent, and the demand for them, over a past that slowly fades."""

    def __init__(self, settings: FleetSettings, saved: dict[str, Any] | None = None) -> None:
        self.lasting = Demand.restored(saved["demand"]) if saved else Demand()
        self._account = _Account(**saved["account"]) if saved else _Account()
        self._budget = settings.budget
        # A constant forecast assumes a steady signal, which needs no reserve and bears a firm hand.
        self._steady = settings.forecast == "constant"
        self._loan = min(max(_LOAN_SLOTS * settings.budget, _SMALLEST_LOAN), _LARGEST_LOAN)
        self._sensors = 1
        self._round_allowed = self._round_spent = self._missing_share = self._earned = 0.0
        self._room, self._best_room, self._brake = 0.0, -math.inf, 1.0

    def state(self) -> dict[str, Any]:
        return {"account": asdict(self._account), "demand": self.lasting.state()}

    def book(self, slots: int, sensors: int, messages: int) -> None:
        """Enter `messages` from `sensors` over `slots`. A backlog after an outage is mostly left out."""
        allowed, spent = self._budget * sensors * slots, min(messages, _BACKLOG * sensors * max(slots, 1))
        account, self._sensors = self._account, sensors
        account.age_slots += slots
        account.allowed += allowed
        account.spent += spent
        self._round_allowed += allowed
        self._round_spent += spent
        self._balance()

    def threshold(self) -> float | None:
        """The base under the brake; None until a round has set one."""
        base = self._account.base
        return base and min(base * self._brake, self._account.widest)

    def alarmed(self) -> bool:
        """Whether this round outspends its allowance by far, or the brake has no more to give."""
        account, sensors = self._account, self._sensors
        surge = _SURGING * self._round_allowed + _SURGE * sensors + _RESERVE * account.allowed
        if self._round_spent > surge:
            return True
        if self._brake < _HARD_BRAKE or self._room > self._best_room - math.sqrt(sensors):
            return False
        return not account.base or account.base * self._brake * _HARD_BRAKE > account.widest

    def idle(self) -> bool:
        """Whether spending has sunk below the floor, and this round is not lifting it."""
        lagging = self._round_spent < _FLOOR * self._round_allowed - self._sensors
        return lagging and self._account.spent < _IDLE * self._account.allowed

    def unwanted(self) -> float:
        """The messages a slot that would bring spending up to the floor, if it is below."""
        below = self._account.spent < _FLOOR * self._account.allowed
        return _SURGING * self._budget * self._sensors if below else 0.0

    def close_round(self, recent: Demand, missed: int, *, new_regime: bool) -> None:
        """Take in a round's demand, and take back what its `missed` readings were allowed."""
        account = self._account
        self._earned = self._round_allowed / self._sensors
        kept = math.exp(-self._earned / _MEMORY)
        account.allowed = kept * max(account.allowed - min(self._budget * missed, self._round_allowed), 0)
        account.spent, account.crossed = kept * account.spent, kept * (account.crossed + recent.sent)
        self._missing_share = missed / max(missed + recent.readings, 1)
        # A new fleet's first rounds come from untrained forecasts, so they are soon outweighed.
        youth = math.exp(-self._earned * _YOUTH / (self._budget * account.age_slots + 1) ** 2)
        self.lasting = self.lasting.joined(recent, _KEPT_IN_NEW_REGIME if new_regime else kept * youth)
        if new_regime:
            account.base = None
        self._round_allowed = self._round_spent = 0.0
        self._balance()
        account.spent += min(self._room + _LARGEST_DEBT * self._sensors, 0)
        self._best_room = self._room

    def plan(self, recent: Demand, slots: int) -> None:
        """Set the base for the next `slots`, after a round that closed with `recent` demand."""
        account = self._account
        self._review_lossless_loan(recent)
        base = 0.0 if self._lossless() else self._long_run()
        shortfall = (_FLOOR * account.allowed - account.spent) / (self._budget * self._sensors * slots)
        if recent.readings and _FLOOR + shortfall > _SLOWEST:
            base = min(base, self._at_pace(recent, _FLOOR + shortfall))
        # Only busy sensors answer a short round, but the quiet ones took their readings too.
        readings = self._earned * self._sensors / self._budget * (1 - self._missing_share)
        recent = replace(recent, readings=max(recent.readings, readings, 1))
        if self._brake > 1 and self._budget < 1:
            # The longer the latest demand has lasted, the more of it the base takes over from the brake.
            lasted = self._at_pace(recent, 1 + _SURGE / (self._earned + self._budget))
            base = max(base, min(lasted, self.threshold() or lasted) / min(self._brake, _HARD_BRAKE))
        remembered = account.widest * math.exp(-self._earned / _WIDEST_MEMORY)
        account.widest = max(_LEAST_REACH * base, remembered, self._at_pace(recent, _SLOWEST))
        account.base = base

    def _review_lossless_loan(self, recent: Demand) -> None:
        """It is granted at the start, and withdrawn if every change proves too dear before it is drawn on."""
        account = self._account
        if self._budget < _GENEROUS_BUDGET or account.age_slots >= _LOSSLESS_DUE_SLOTS:
            account.lossless_loan = False
        elif account.base is None or (account.lossless_loan and account.spent < account.allowed):
            account.lossless_loan = not self._at_pace(recent, _LOSSLESS_PACE)
        self._balance()

    def _lossless(self) -> bool:
        """Whether the fleet can go on sending every change."""
        account = self._account
        # A few changes more than the budget allows say little about a fleet that has earned only a few.
        young = account.allowed < _SMALLEST_LOAN * self._sensors
        affordable = _LOSSLESS_PACE if young or account.lossless_loan else 1
        return self._budget == 1 or not (account.base or self._at_pace(self.lasting, affordable))

    def _long_run(self) -> float:
        """What the lasting demand asks for. A large rise may rest on one burst, so it is taken in steps."""
        account = self._account
        earned, spent = account.allowed / self._sensors, account.spent / self._sensors
        reserve = _RESERVE / math.hypot(1, _RESERVE * earned / _LARGEST_RESERVE)
        aim, repaid_in = (1.0, earned / 3) if self._steady else (1 - reserve, 2 * earned)
        pace = max(aim + (aim * earned - spent) / (repaid_in + _START_UP), _SLOWEST_BASE)
        if not self._steady:
            pace *= 1 - math.exp(-earned / _CAUTION) / 3
        wanted = self._at_pace(self.lasting, pace)
        return min(wanted, _LARGEST_RISE * account.base) if account.base else wanted

    def _at_pace(self, demand: Demand, pace: float) -> float:
        account = self._account
        # Heartbeats, faults, enrolment and wild sensors: messages that no threshold would save.
        overhead = max(account.spent - account.crossed, 0) / (account.allowed + _START_UP * self._sensors)
        share = self._budget * max(pace - overhead, _SLOWEST_CROSSING)
        threshold = demand.for_budget(share)
        # With no base to rise from, a few steps that cross almost any threshold must not set a huge one.
        return threshold if account.base else min(threshold, 3 * demand.for_budget(2 * share) or threshold)

    def _balance(self) -> None:
        """Bring the room under the ceiling, and the brake, up to date."""
        account, sensors = self._account, self._sensors
        allowed = account.allowed - self._missing_share * self._round_allowed
        # A new fleet has no savings, so it may borrow, but the brake is on while it does.
        loan = self._loan * sensors * math.exp(-allowed / sensors / self._loan)
        borrowed = min(account.spent - allowed - _ENROLMENT * sensors, loan)
        if account.lossless_loan:
            slots = min(_LOSSLESS_LOAN_SLOTS, (_LOSSLESS_DUE_SLOTS - account.age_slots) / 2)
            loan, borrowed = max(loan, self._budget * sensors * slots), 0
        self._room = _CEILING * allowed + loan - account.spent
        self._best_room = max(self._best_room, self._room)
        left = self._room / (_BRAKING_ROOM * sensors + (0 if self._steady else _BRAKING_SHARE * allowed))
        self._brake = 1.0
        if left < 1 or borrowed > 0:
            self._brake = math.exp(max(_log_brake(left), borrowed / sensors / _LOAN_FOLD))


def _log_brake(left: float) -> float:
    """The brake is r^−0.6 for the share r of the braking room that is `left`, which makes the pace about r.

    In the last of the room the logarithm goes on straight, so a burst of any size costs few messages more.
    """
    beyond = min(max(1 - left / _LAST_ROOM, 0), _LONGEST_OVERRUN)
    return _BRAKE_POWER * (beyond - math.log(max(left, _LAST_ROOM)))
