import time
from contextlib import ExitStack, closing

import pytest
from sqlalchemy.exc import SQLAlchemyError

from hushwire_fusion.store import locks
from hushwire_fusion.store.writer import Writer
from tests.support import postgres
from tests.support.rig import eventually
from tests.support.rows import changes, reading, stored

pytestmark = pytest.mark.parametrize("location", ["postgresql"], indirect=True)


@pytest.fixture
def other(store):
    with closing(Writer(store.engine)) as writer:
        yield writer


def test_a_fleet_has_one_owner_until_it_is_released_or_the_writer_closes(store, other):
    with closing(Writer(store.engine)) as first:
        assert first.locks.take("barn")
        assert first.locks.take("shed")
        first.rollback()
        assert not other.locks.take("barn")
        first.locks.release("barn")
        assert other.locks.take("barn")
        assert not other.locks.take("shed")
    eventually(lambda: other.locks.take("shed"))


def test_only_instances_with_a_broker_share(store, other):
    assert other.locks.share(5, ready=False) == 5
    assert store.writer.locks.share(5, ready=True) == 5
    assert other.locks.share(5, ready=False) == 0
    assert other.locks.share(5, ready=True) == 3


def test_an_owner_whose_session_ended_cannot_commit_even_on_a_new_one(store, location, other):
    fleet = store.fleet()
    assert other.locks.take(fleet.name)
    other.write(fleet.id, changes({0: [reading(1)]}))
    writing = (
        "SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND datname = current_database()"
    )
    postgres.execute(location, f"SELECT pg_terminate_backend(pid, 30000) FROM ({writing}) AS w")
    with pytest.raises(SQLAlchemyError):
        other.commit()
    other.rollback()  # after which SQLAlchemy quietly reconnects
    other.write(fleet.id, changes({0: [reading(2)]}))
    with pytest.raises(SQLAlchemyError, match="held the locks"):
        other.commit()
    assert stored(store.reader, fleet) == {}


def test_silent_owners_are_ended_even_in_mid_statement_and_a_busy_one_is_not(store, monkeypatch):
    monkeypatch.setattr(locks, "SILENT_OWNER_S", 2)
    with ExitStack() as stack:
        idle, halfway, busy = (stack.enter_context(closing(Writer(store.engine))) for _ in range(3))
        for writer, fleet in ((idle, "a"), (halfway, "b"), (busy, "c")):
            assert writer.locks.take(fleet)
        # A statement with no Sync after it, for which PostgreSQL's idle timeouts would wait for ever.
        wire = halfway._connection.connection.driver_connection.pgconn
        wire.enter_pipeline_mode()
        wire.send_query_params(b"SELECT 1", None)
        wire.send_flush_request()
        wire.flush()
        began = time.monotonic()

        def taken():
            busy.commit()
            store.writer.locks.share(3, ready=True)
            store.writer.commit()
            return store.writer.locks.take("a") and store.writer.locks.take("b")

        eventually(taken)
        assert time.monotonic() - began > 1
        assert not store.writer.locks.take("c")
