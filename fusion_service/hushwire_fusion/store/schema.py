"""The tables as they are today. Every change here needs a migration."""

import json
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    select,
)

REVISION = "0002"
"""The latest migration."""
AHEAD_US = 1_000_000
"""An agent's clock may be so much ahead, and two slots more."""

metadata = MetaData()


class Json(TypeDecorator[Any]):
    """Kept as text. PostgreSQL's own type refuses infinity, which a standard error can be."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


# Names sort by their bytes in both databases, so that paging does not depend on the server's locale.
_NAME = String().with_variant(String(collation="C"), "postgresql")

fleets = Table(
    "fleets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", _NAME, nullable=False, unique=True),
    Column("settings", Json, nullable=False),
    Column("configured", Json),  # what the config file said when it was last applied
    Column("origin_s", Double, nullable=False),
    Column("retired", Boolean, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("eras", Json),  # once the period has changed
)

# Apart from `fleets`, which operators write: this row belongs to the fleet's owner and changes all the time.
progress = Table(
    "progress",
    metadata,
    Column("fleet", Integer, primary_key=True, autoincrement=False),
    Column("counters", Json, nullable=False),
    Column("state", Json),
    Column("fault", Text),  # why the owner has set the fleet aside
    Column("ties", Json),  # the fleets that share an agent with this one
    Column("heard_since_us", BigInteger),
)

sensors = Table(
    "sensors",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("name", _NAME, nullable=False),
    Column("agent", _NAME, nullable=False),
    Column("online", Boolean, nullable=False),
    Column("retired", Boolean, nullable=False),
    Column("former_names", Text, nullable=False, server_default=""),
    Column("heard_since_us", BigInteger, nullable=False, server_default="0"),
    UniqueConstraint("fleet", "name", name="sensors_by_name"),
)

# Apart from `sensors`, which the fleet's owner writes: these rows belong to operators.
sensor_settings = Table(
    "sensor_settings",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("name", _NAME, primary_key=True),
    Column("label", Text),
    Column("location", Text),
    Column("alarm_above", Double),
    Column("alarm_below", Double),
    Column("configured", Json),  # what the config file said when it was last applied
)

enrolments = Table(
    "enrolments",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("agent", _NAME, primary_key=True),
    Column("record", Json, nullable=False),
    Column("twin_s", Double),
)

usage = Table(
    "usage",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("agent", _NAME, primary_key=True),
    Column("record", Json, nullable=False),
)

stints = Table(
    "stints",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("clock", Integer, nullable=False),
    Column("boot", Text, nullable=False),
    Column("offset_s", Double, nullable=False),
    Column("first_s", Double, nullable=False),
    Column("last_s", Double, nullable=False),
    Column("doubted", Boolean, nullable=False),
)

# One row, which retention keeps.
proven_time = Table(
    "proven_time",
    metadata,
    Column("proven_s", Double, nullable=False),
    Column("claimed_s", Double, nullable=False),
    Column("stood_s", Double, nullable=False),
)

# Readings arrive as runs, and settle into blocks. Times are microseconds of Unix time.
runs = Table(
    "runs",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("sensor", Integer, primary_key=True),
    Column("last_us", BigInteger, primary_key=True),
    Column("sent_us", BigInteger, primary_key=True),
    Column("first_us", BigInteger, primary_key=True),
    # Key columns come first, or SQLite 3.40 reports the table as malformed.
    Column("clock", Integer, primary_key=True),
    Column("period_s", Double, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

blocks = Table(
    "blocks",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("sensor", Integer, primary_key=True),
    Column("last_us", BigInteger, primary_key=True),
    Column("first_us", BigInteger, nullable=False),
    Column("period_s", Double, nullable=False),
    Column("entries", Integer, nullable=False),
    Column("payload", LargeBinary, nullable=False),
)

# What agents of release 0.1 sent, in wire format 1.
events = Table(
    "events",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("sensor", Integer, primary_key=True),
    Column("slot", BigInteger, primary_key=True),
    Column("serial", BigInteger, primary_key=True),
    Column("payload", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# What destinations of history have yet to get.
owed = Table(
    "owed",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("output", _NAME, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("spans", LargeBinary, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("epoch", BigInteger, primary_key=True),
    Column("deadline_slot", BigInteger, nullable=False),
    Column("record", Json, nullable=False),
)

backlog = Table(
    "backlog",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("job", LargeBinary, nullable=False),
    Column("clock", Integer),
)

windows = Table(
    "windows",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("clock", Integer, primary_key=True),
    Column("record", Json, nullable=False),
    sqlite_with_rowid=False,
)

alarms = Table(
    "alarms",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("fleet", Integer, nullable=False),
    Column("sensor", Integer),
    Column("agent", _NAME, nullable=False),
    Column("kind", String, nullable=False),
    Column("opened_us", BigInteger, nullable=False),
    Column("last_us", BigInteger, nullable=False),
    Column("limit", Double),
    Column("value", Double),
    Column("ended_us", BigInteger),
    Column("is_open", Boolean, nullable=False),
    Index("alarms_by_sensor", "is_open", "fleet", "sensor", "ended_us"),
    Index("alarms_by_time", "opened_us", "id"),
    sqlite_autoincrement=True,
)

alarm_events = Table(
    "alarm_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("fleet", Integer, nullable=False),
    Column("alarm", Integer, nullable=False),
    Column("is_opening", Boolean, nullable=False),
    Index("alarm_events_by_fleet", "fleet", "id"),
    sqlite_autoincrement=True,
)

webhook_cursors = Table(
    "webhook_cursors",
    metadata,
    Column("fleet", Integer, primary_key=True),
    Column("output", _NAME, primary_key=True),
    Column("event", Integer, nullable=False),  # the last that was sent
)

commands = Table(
    "commands",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("fleet", Integer, nullable=False),
    Column("kind", String, nullable=False),
    Column("argument", Json),
    sqlite_autoincrement=True,
)

SETTINGS_OF_SENSOR = (sensor_settings.c.fleet == sensors.c.fleet) & (sensor_settings.c.name == sensors.c.name)


def is_doubted(table: Table, fleet: object) -> ColumnElement[bool]:
    """Whether a row of this fleet was timed by a clock that is now contradicted."""
    doubted = select(stints.c.clock).where(stints.c.fleet == fleet, stints.c.doubted)
    return table.c.clock.in_(doubted.correlate(None))


def may_be_live(fleet: object) -> ColumnElement[bool]:
    """Whether a run can speak for the present. One that is dated after it was sent never will."""
    is_timely = runs.c.last_us - runs.c.sent_us <= AHEAD_US + 2e6 * runs.c.period_s
    return is_timely & ~is_doubted(runs, fleet)
