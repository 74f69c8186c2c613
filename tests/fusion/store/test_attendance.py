import time

import pytest

from hushwire_fusion.store import attendance
from hushwire_fusion.store.attendance import Attendance
from tests.support.rig import eventually


def test_a_mark_lapses_unless_it_is_renewed(store, monkeypatch):
    own = Attendance(store.engine)
    store.writer.attend(own, frozenset({1}))
    assert (own.covers(1), own.covers(2)) == (True, False)
    later = time.monotonic() + attendance.FRESH_S
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert not own.covers(1)


@pytest.mark.parametrize("location", ["postgresql"], indirect=True)
def test_other_instances_see_an_owner_lose_its_broker_or_freeze(store):
    own, other = Attendance(store.engine), Attendance(store.engine)

    def seen_after(*fleets):
        store.writer.commit()
        store.writer.attend(own, frozenset(fleets))
        return {fleet for fleet in (1, 2) if other.covers(fleet)}

    eventually(lambda: seen_after(1, 2) == {1, 2})
    eventually(lambda: seen_after(2) == {2})
    eventually(lambda: not other.covers(2))
