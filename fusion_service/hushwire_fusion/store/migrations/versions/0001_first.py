"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    name = sa.String().with_variant(sa.String(collation="C"), "postgresql")

    def key(column: str, kind: type[sa.Integer] = sa.Integer) -> sa.Column[int]:
        return sa.Column(column, kind, primary_key=True, autoincrement=column == "id")

    op.create_table(
        "fleets",
        key("id"),
        sa.Column("name", name, nullable=False, unique=True),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("configured", sa.Text),
        sa.Column("origin_s", sa.Double, nullable=False),
        sa.Column("retired", sa.Boolean, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
    )
    op.create_table(
        "progress",
        key("fleet"),
        sa.Column("counters", sa.Text, nullable=False),
        sa.Column("state", sa.Text),
        sa.Column("fault", sa.Text),
    )
    op.create_table(
        "sensors",
        key("fleet"),
        key("number"),
        sa.Column("name", name, nullable=False),
        sa.Column("agent", name, nullable=False),
        sa.Column("online", sa.Boolean, nullable=False),
        sa.Column("retired", sa.Boolean, nullable=False),
        sa.UniqueConstraint("fleet", "name", name="sensors_by_name"),
    )
    for table in ("events", "recent"):
        op.create_table(
            table,
            key("fleet"),
            key("sensor"),
            key("slot", sa.BigInteger),
            key("serial", sa.BigInteger),
            sa.Column("payload", sa.LargeBinary, nullable=False),
            sqlite_with_rowid=False,
        )
    op.create_table(
        "rounds",
        key("fleet"),
        key("epoch", sa.BigInteger),
        sa.Column("deadline_slot", sa.BigInteger, nullable=False),
        sa.Column("record", sa.Text, nullable=False),
    )
    op.create_table(
        "backlog",
        key("fleet"),
        key("number", sa.BigInteger),
        sa.Column("job", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "windows",
        key("fleet"),
        key("number", sa.BigInteger),
        sa.Column("record", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "commands",
        key("id"),
        sa.Column("fleet", sa.Integer, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("argument", sa.Text),
        sqlite_autoincrement=True,
    )
