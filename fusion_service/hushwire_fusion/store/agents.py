"""What the store knows of agents, beyond their sensors' readings. Any instance and thread may read it."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Engine, func, select

from hushwire_fusion.records import Enrolment
from hushwire_fusion.store.schema import enrolments, fleets, sensors, usage
from hushwire_fusion.usage import Usage

TWIN_SHOWN_S = 86_400
"""Longer than a refused agent usually waits between hellos."""


class Presence(NamedTuple):
    """An agent's sensors in one fleet, and how many of them are online."""

    agent: str
    fleet: int
    sensors: int
    online: int


class AgentReader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def fleets_of(self, agent: str) -> set[int]:
        query = select(sensors.c.fleet).distinct().where(sensors.c.agent == agent, ~sensors.c.retired)
        with self._engine.connect() as connection:
            return set(connection.scalars(query))

    def presence(self, fleet_ids: Collection[int]) -> list[Presence]:
        key = sensors.c.agent, sensors.c.fleet
        query = select(*key, func.count(), func.count().filter(sensors.c.online)).group_by(*key)
        with self._engine.connect() as connection:
            rows = connection.execute(query.where(sensors.c.fleet.in_(fleet_ids), ~sensors.c.retired))
            return [Presence._make(row) for row in rows]

    def twins(self, now: float) -> dict[str, set[str]]:
        """The names that two agents have lately used at once, each with its fleets."""
        query = select(enrolments.c.record).where(
            enrolments.c.twin_s > now - TWIN_SHOWN_S, enrolments.c.fleet == fleets.c.id, ~fleets.c.retired
        )
        found: dict[str, set[str]] = {}
        with self._engine.connect() as connection:
            for enrolment in map(Enrolment.model_validate, connection.scalars(query)):
                found.setdefault(enrolment.agent, set()).update(enrolment.present_fleets)
        return found

    def usage(self, agents: Collection[str]) -> dict[str, list[Usage]]:
        """Agents of one name may serve different fleets, and each has its own usage."""
        query = select(usage.c.agent, usage.c.record).where(
            usage.c.agent.in_(agents), usage.c.fleet == fleets.c.id, ~fleets.c.retired
        )
        with self._engine.connect() as connection:
            rows = [(agent, Usage.from_json(record)) for agent, record in connection.execute(query)]
        # An agent whose first fleet has changed has left an older copy of its count there.
        found: dict[str, dict[int, Usage]] = {}
        for agent, own in sorted(rows, key=lambda row: row[1].counted_s):
            found.setdefault(agent, {})[own.meter.serial] = own
        return {agent: list(by_serial.values()) for agent, by_serial in found.items()}
