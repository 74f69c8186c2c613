"""The feed of changes: how a fleet's estimates differ from those that a listener last had."""

from collections.abc import Iterable, Set
from typing import NamedTuple, cast

from hushwire_fusion.query.latest import Estimate


class Change(NamedTuple):
    old: Estimate | None
    """None if the listener has not had this sensor."""
    new: Estimate


class Difference(NamedTuple):
    changed: list[Change]
    removed: list[str]
    """The sensors that the listener had, and that are now gone."""
    present: Set[str]
    """Every sensor, changed or not."""


class Feed:
    """One listener's view of one fleet. It starts empty, so the first difference has every estimate."""

    def __init__(self) -> None:
        self._last: dict[str, Estimate] = {}

    def advance(self, estimates: Iterable[Estimate]) -> Difference:
        """Take all the present estimates. Changes keep their order."""
        last, self._last = self._last, {estimate["sensor"]: estimate for estimate in estimates}
        changed = [
            Change(old, new) for sensor, new in self._last.items() if _differs(old := last.get(sensor), new)
        ]
        return Difference(changed, [sensor for sensor in last if sensor not in self._last], self._last.keys())

    def withdraw(self) -> Difference:
        """Make every value stale, as when the store cannot be read."""
        unknown = {"value": None, "bound": None, "state": "stale", "limited_by": None}
        return self.advance(
            each if each["value"] is None else cast("Estimate", each | unknown)
            for each in self._last.values()
        )


def _differs(old: Estimate | None, new: Estimate) -> bool:
    """Time and age do not count, since they change by themselves."""
    if old is None:
        return True
    return any(
        old.get(key) != new.get(key)
        for key in ("value", "bound", "state", "alarm", "trusted", "agent", "label", "location")
    )
