"""Runs and blocks, enrolments, and fleets whose period has changed. Events stay as they are."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    name = sa.String().with_variant(sa.String(collation="C"), "postgresql")

    def key(column: str, kind: sa.types.TypeEngine[int] | type[sa.Integer] = sa.Integer) -> sa.Column[int]:
        return sa.Column(column, kind, primary_key=True, autoincrement=False)

    op.create_table(
        "runs",
        key("fleet"),
        key("sensor"),
        key("last_us", sa.BigInteger),
        key("sent_us", sa.BigInteger),
        key("first_us", sa.BigInteger),
        key("clock"),
        sa.Column("period_s", sa.Double, nullable=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "blocks",
        key("fleet"),
        key("sensor"),
        key("last_us", sa.BigInteger),
        sa.Column("first_us", sa.BigInteger, nullable=False),
        sa.Column("period_s", sa.Double, nullable=False),
        sa.Column("entries", sa.Integer, nullable=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )
    for table in ("enrolments", "usage"):
        op.create_table(
            table,
            key("fleet"),
            sa.Column("agent", name, primary_key=True),
            sa.Column("record", sa.Text, nullable=False),
        )
    op.add_column("enrolments", sa.Column("twin_s", sa.Double))
    op.create_table(
        "sensor_settings",
        key("fleet"),
        sa.Column("name", name, primary_key=True),
        sa.Column("label", sa.Text),
        sa.Column("location", sa.Text),
        sa.Column("alarm_above", sa.Double),
        sa.Column("alarm_below", sa.Double),
        sa.Column("configured", sa.Text),
    )
    op.create_table(
        "owed",
        key("fleet"),
        sa.Column("output", name, primary_key=True),
        key("number", sa.BigInteger),
        sa.Column("spans", sa.LargeBinary, nullable=False),
    )
    _create_alarms(name)
    op.create_table(
        "stints",
        key("fleet"),
        key("number"),
        sa.Column("clock", sa.Integer, nullable=False),
        sa.Column("boot", sa.Text, nullable=False),
        *(sa.Column(column, sa.Double, nullable=False) for column in ("offset_s", "first_s", "last_s")),
        sa.Column("doubted", sa.Boolean, nullable=False),
    )
    op.create_table(
        "proven_time",
        *(sa.Column(column, sa.Double, nullable=False) for column in ("proven_s", "claimed_s", "stood_s")),
    )
    op.create_table(
        "clocked_windows",
        key("fleet"),
        key("number", sa.BigInteger),
        key("clock"),
        sa.Column("record", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.execute("INSERT INTO clocked_windows SELECT fleet, number, 0, record FROM windows")
    op.drop_table("windows")
    op.rename_table("clocked_windows", "windows")
    op.add_column("backlog", sa.Column("clock", sa.Integer))
    op.add_column("fleets", sa.Column("eras", sa.Text))
    op.add_column("sensors", sa.Column("former_names", sa.Text, nullable=False, server_default=""))
    op.add_column("sensors", sa.Column("heard_since_us", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("progress", sa.Column("ties", sa.Text))
    op.add_column("progress", sa.Column("heard_since_us", sa.BigInteger))
    op.execute("INSERT INTO events SELECT * FROM recent WHERE true ON CONFLICT DO NOTHING")
    op.drop_table("recent")
    _convert_rounds()


def _create_alarms(name: sa.String) -> None:
    op.create_table(
        "alarms",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("fleet", sa.Integer, nullable=False),
        sa.Column("sensor", sa.Integer),
        sa.Column("agent", name, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("opened_us", sa.BigInteger, nullable=False),
        sa.Column("last_us", sa.BigInteger, nullable=False),
        sa.Column("limit", sa.Double),
        sa.Column("value", sa.Double),
        sa.Column("ended_us", sa.BigInteger),
        sa.Column("is_open", sa.Boolean, nullable=False),
        sa.Index("alarms_by_sensor", "is_open", "fleet", "sensor", "ended_us"),
        sa.Index("alarms_by_time", "opened_us", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alarm_events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("fleet", sa.Integer, nullable=False),
        sa.Column("alarm", sa.Integer, nullable=False),
        sa.Column("is_opening", sa.Boolean, nullable=False),
        sa.Index("alarm_events_by_fleet", "fleet", "id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "webhook_cursors",
        sa.Column("fleet", sa.Integer, primary_key=True),
        sa.Column("output", name, primary_key=True),
        sa.Column("event", sa.Integer, nullable=False),
    )


def _convert_rounds() -> None:
    """An events fleet keeps its threshold, its open round and its demand. Its account starts afresh."""
    connection = op.get_bind()
    for fleet, text in connection.execute(sa.text("SELECT fleet, state FROM progress")).all():
        if "ledger" in (old := json.loads(text or "null") or {}):
            keys = "epoch", "opened_slot", "deadline_slot"
            state = {
                "threshold": old["threshold"],
                "epoch": old["bulletin"][0],
                "round": old["round"] and dict(zip(keys, old["round"], strict=True)),
                "budget": {"balance": 0, "sensors": 0, "demand": old["ledger"]["demand"]},
            }
            change = sa.text("UPDATE progress SET state = :state WHERE fleet = :fleet")
            connection.execute(change, {"state": json.dumps(state), "fleet": fleet})
