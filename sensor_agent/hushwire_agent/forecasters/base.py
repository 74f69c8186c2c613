"""What a trigger asks of a forecaster."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class Forecaster(Protocol):
    """It reads the sensor's `History`, to which the trigger adds."""

    @property
    def renews(self) -> bool:
        """Whether a forecast starts from the latest reading, so that a message wipes the error out."""

    def learn(self, threshold: float) -> None:
        """Called every few dozen readings."""

    def forecast(self, value: float, threshold: float) -> Sequence[float]:
        """The expected change from the latest reading at each of the first few knots; none for a hold."""

    def state(self) -> dict[str, Any]:
        """What is worth keeping across a restart, ready for JSON."""

    def restore(self, state: Mapping[str, Any]) -> None:
        """Raises KeyError, TypeError or ValueError if the state is damaged."""
