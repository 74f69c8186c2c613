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

    def forecast(self, value: float, threshold: float, errors: Sequence[float], bound: float) -> bytes:
        """The body of a reading that ends a silence, which had these `errors` under this `bound`."""

    def state(self) -> dict[str, Any]:
        """What is worth keeping across a restart, ready for JSON."""

    def restore(self, state: Mapping[str, Any]) -> None:
        """Raises KeyError, TypeError or ValueError if the state is damaged."""
