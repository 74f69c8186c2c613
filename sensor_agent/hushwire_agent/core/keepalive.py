"""How long an agent's connection may stay silent.

A NAT forgets a connection that is idle for too long, and tells neither end. So when several connections in a
row end in the longest silence that they have had, the keepalive steps below that silence.

`now` is monotonic seconds.
"""

import logging
import math

from hushwire.protocol.limits import LONGEST_KEEPALIVE_S, keepalive_below
from hushwire_agent.core.data_plan import DataPlan

log = logging.getLogger(__name__)

USUAL_S = (30, LONGEST_KEEPALIVE_S)
"""By default the keepalive is the shortest heartbeat, within these limits."""
LOSSES = 3
"""On a link that fails at random, two in a row are common."""
SHORTEST_SILENCE_S = 1.5
"""A connection that ends sooner was not idle."""
JITTER = 0.02
"""Silences that differ by no more than this share count as equally long."""
ANSWERS_REMEMBERED = 20_000
"""After about so many pings, or 4 MB, the timeout is forgotten: the device may have changed network."""


class Keepalive:
    """`chosen_s` is the config's keepalive, and `saved` is what `state` gave in an earlier run.

    Whoever holds the connection calls `speak` and `hear` for every packet, pings too, and `lose` when it ends
    unasked.
    """

    def __init__(self, chosen_s: int | None, plan: DataPlan | None, saved: dict[str, float] | None) -> None:
        self.broker_cap_s = 65_535
        self.revised = False
        """Something was learned that has not been saved."""
        self._chosen_s, self._plan, self._heartbeat_s = chosen_s, plan, 0.0
        self._fatal_s = float(saved["fatal_s"]) if saved else math.inf
        self._answers = int(saved["answers"]) if saved else 0
        if not self._fatal_s >= SHORTEST_SILENCE_S:
            raise ValueError("the saved keepalive is damaged")
        self._losses_s: list[float] = []
        self._active_at: float | None = None
        self._held_s = self._doubted_s = 0.0
        """This connection's longest silences before it was last heard from, and since."""
        self._choose()

    @property
    def seconds(self) -> int:
        return min(self._wanted_s, self.broker_cap_s)

    def follow(self, heartbeat_s: float) -> None:
        """Take the shortest heartbeat of the agent's fleets, or 0 while none is known."""
        self._heartbeat_s = heartbeat_s
        self._choose()

    def state(self) -> dict[str, float] | None:
        return {"fatal_s": self._fatal_s, "answers": self._answers} if self._fatal_s < math.inf else None

    def connect(self, now: float) -> None:
        self._active_at, self._held_s, self._doubted_s = now, 0.0, 0.0

    def speak(self, now: float) -> None:
        if self._active_at is not None and now > self._active_at:
            self._doubted_s, self._active_at = max(self._doubted_s, now - self._active_at), now

    def hear(self, now: float) -> None:
        self.speak(now)
        if self._fatal_s < math.inf and self._doubted_s >= (1 - JITTER) * self.seconds:
            self._answers += 1
            if self._answers >= ANSWERS_REMEMBERED:
                self._fatal_s, self.revised = math.inf, True
                self._choose()
        self._held_s, self._doubted_s = max(self._held_s, self._doubted_s), 0.0

    def lose(self, now: float) -> None:
        if self._active_at is None:
            return
        quiet_s, self._active_at = now - self._active_at, None
        silence_s, losses_s = max(quiet_s, self._doubted_s), self._losses_s
        if (1 - JITTER) * silence_s < max(self._held_s, SHORTEST_SILENCE_S):
            losses_s.clear()
            return
        # A loss that shows before the agent speaks may be a broker's restart. An idle timeout repeats itself.
        if quiet_s > self._doubted_s and losses_s and abs(quiet_s - losses_s[-1]) > JITTER * quiet_s:
            losses_s.clear()
        losses_s.append(silence_s)
        if len(losses_s) >= LOSSES:
            self._learn(max(losses_s))
            self._losses_s = [self.seconds] * (LOSSES - 1)  # if the very next one goes too, step again

    def _learn(self, fatal_s: float) -> None:
        if fatal_s >= (1 - JITTER) * self._fatal_s:
            return
        self._fatal_s, self._answers, self.revised = fatal_s, 0, True
        self._choose()
        remedy = f"the keepalive is now {self.seconds} s"
        if self._holding_s() == math.inf:
            remedy = "the data plan cannot pay for the pings that would hold it"
        log.warning("the network forgets a connection that is idle for %.0f s; %s", fatal_s, remedy)

    def _choose(self) -> None:
        usual_s = self._chosen_s or min(max(self._heartbeat_s or math.inf, USUAL_S[0]), USUAL_S[1])
        usual_s = max(usual_s, self._affordable_s(needed=bool(self._chosen_s)))
        self._wanted_s = math.ceil(min(usual_s, self._holding_s()))

    def _holding_s(self) -> float:
        """A keepalive that may hold the connection. Infinite if none is needed, or none can be paid for."""
        if self._fatal_s == math.inf:
            return math.inf
        limit_s = (1 - JITTER) * self._fatal_s
        holding_s = max(keepalive_below(limit_s), self._affordable_s(needed=True))
        return holding_s if holding_s < limit_s else math.inf

    def _affordable_s(self, *, needed: bool) -> float:
        return self._plan.shortest_keepalive_s(needed=needed) if self._plan else 0
