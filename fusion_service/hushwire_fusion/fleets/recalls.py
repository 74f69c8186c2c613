"""Agents that must say hello again, because the answer would now give them other limits, rows or time."""

from collections.abc import Iterable

WAIT_S = (5.0, 900.0)
"""The wait before an agent is asked again doubles, from the first to the second."""


class Recalls:
    def __init__(self) -> None:
        self.waiting: dict[str, tuple[float, float]] = {}
        """By agent, when to ask next, and the wait after that."""

    def add(self, agents: Iterable[str], at: float = 0.0) -> None:
        self.waiting |= dict.fromkeys(agents, (at, WAIT_S[0]))

    def take_due(self, now: float) -> list[str]:
        due = {agent: wait_s for agent, (at, wait_s) in self.waiting.items() if now >= at}
        self.waiting |= {agent: (now + wait_s, min(2 * wait_s, WAIT_S[1])) for agent, wait_s in due.items()}
        return list(due)
