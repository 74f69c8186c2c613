"""What a way of starting gives the search."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from hushwire.arrays import Floats


class Start(NamedTuple):
    """A point to refine, a guess at the noise there, and the most evidence that refining could reach."""

    u: Floats
    noise: float
    most_evidence: float = math.inf


class Starts(Protocol):
    """The starts for one set of packets."""

    @property
    def exhaustive(self) -> bool:
        """Whether every round must run, because a twin of a good answer could be anywhere."""

    def rounds(self) -> Iterator[Iterable[Start]]:
        """At least one round of starts. All the rounds together are very unlikely to miss the truth."""

    def rivals(self, u: Floats, noise: float) -> Iterable[Start]:
        """Where to look for answers that predict nearly the same packets as this one."""
