"""Reading release 0.1's journal, of format 1: one fleet's state, and its events in wire format 1."""

import json
import sqlite3
from typing import Any

from hushwire.protocol.control import Announcement
from hushwire_agent.core.outbox import Channel, Entry, Kind

_UNPLACED = 0x10


def take_contents(db: sqlite3.Connection, fleet: str) -> tuple[list[Entry], dict[str, Any]]:
    """Its entries and saved state in today's form. The old tables are dropped."""
    events = db.execute("SELECT sensor, slot, payload FROM events ORDER BY slot, seq").fetchall()
    saved = db.execute("SELECT CAST(json AS BLOB) FROM state").fetchone()
    db.execute("DROP TABLE events")
    db.execute("DROP TABLE state")
    if not (events or saved):
        return [], {}
    try:
        state = json.loads(saved[0])
        schedule = Announcement.model_validate(state["announcement"])
    except (ValueError, TypeError, KeyError):
        raise sqlite3.DatabaseError("the settings that give its events their times cannot be read") from None
    period_s = schedule.settings.period_s
    origin_slot = round(schedule.origin_s / period_s)
    entries = [
        Entry(
            key,
            Channel(fleet, sensor, period_s),
            Kind.OLD_EVENT,
            last_slot=origin_slot + slot,
            slots=0,
            unplaced=bool(payload[0] & _UNPLACED),
            data=payload,
        )
        for key, (sensor, slot, payload) in enumerate(events, 1)
        if payload and isinstance(payload, bytes) and isinstance(slot, int)
    ]
    return entries, {fleet: state}
