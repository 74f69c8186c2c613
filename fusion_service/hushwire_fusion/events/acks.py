"""Which events to acknowledge to which agent, and when.

Nothing here is stored. The database drops repeats, so a lost acknowledgement costs only a resend.
"""

from collections import deque
from collections.abc import Iterator

MOST_RUNS = 100


class Acks:
    """Runs of [boot, first seq, last seq]. The latest is kept, so the next acknowledgement repeats it."""

    def __init__(self, interval_s: float) -> None:
        self.interval_s = interval_s
        self._runs: dict[str, list[list[int]]] = {}
        self._owed: dict[str, float] = {}
        self._queue: deque[tuple[float, str]] = deque()
        self._urgent: set[str] = set()

    def note(self, agent: str, boot: int, seq: int, urgent: bool, now: float) -> None:
        runs = self._runs.get(agent)
        if runs is None:
            self._runs[agent] = [[boot, seq, seq]]
        elif (run := runs[-1])[2] == seq - 1 and run[0] == boot:
            run[2] = seq
        else:
            runs.append([boot, seq, seq])
            urgent = urgent or len(runs) >= MOST_RUNS
        if urgent:
            self._urgent.add(agent)
        if agent not in self._owed:
            self._owed[agent] = now
            self._queue.append((now, agent))

    def hasten(self, agent: str) -> None:
        self._urgent.add(agent)

    def hasten_all(self) -> None:
        self._urgent.update(self._owed)

    def due(self, now: float) -> Iterator[tuple[str, list[list[int]]]]:
        """The acknowledgements to send once everything noted so far has been committed."""
        agents, self._urgent = self._urgent, set()
        while self._queue and not 0 <= now - self._queue[0][0] < self.interval_s:
            since, agent = self._queue.popleft()
            if self._owed.get(agent) == since:
                agents.add(agent)
        for agent in sorted(agents):
            if self._owed.pop(agent, None) is not None:
                runs = self._runs[agent]
                self._runs[agent] = [runs[-1].copy()]
                yield agent, runs
