"""The journal on a sound, a damaged and a full disk."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire.protocol import forecast
from hushwire.protocol.frames import READING, Event
from hushwire_agent.core.outbox import Entry, Outbox
from hushwire_agent.runtime.journal import FORMAT, Journal
from tests.support.disk import Disk


def entry(seq, boot=1):
    return Entry("air", Event(READING, boot, seq, 2**33 + seq, 1, forecast.plain(20 + seq / 8, 0.5)))


def journal_with(path, count, state=None):
    journal, outbox = Journal(path), Outbox(10_000)
    for seq in range(count):
        outbox.add(entry(seq))
    journal.record(outbox.drain()._replace(state=state))
    return journal, outbox


def contents(path):
    with closing(Journal(path)) as journal:
        return journal.entries(), journal.state()


def alter(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "agent.db"


@pytest.fixture
def disk(tmp_path):
    with Disk(tmp_path / "state") as disk:
        if not disk.real:
            pytest.skip("needs the right to mount a tmpfs")
        yield disk


@settings(max_examples=25)
@given(steps=st.lists(st.sampled_from(["add", "add", "add", "acknowledge", "record", "sync"]), max_size=40))
def test_a_crash_leaves_what_the_outbox_held(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("journal")
    journal, outbox = Journal(folder / "live/agent.db"), Outbox(5)
    for seq, step in enumerate([*steps, "record"]):
        if step == "add":
            outbox.add(entry(seq))
            outbox.send(entry(seq), 0)
        elif step == "acknowledge":
            outbox.acknowledge([(1, 0, seq - 2)])
        elif step == "record":
            journal.record(outbox.drain())
        else:
            journal.sync(outbox, None)
    shutil.copytree(folder / "live", folder / "crashed")
    journal.close()
    assert contents(folder / "crashed/agent.db")[0] == list(outbox.entries.values())


def test_only_its_owner_can_read_it(path):
    journal, _ = journal_with(path, 1)
    assert {file.stat().st_mode & 0o077 for file in [path.parent, *path.parent.iterdir()]} == {0}
    journal.close()


def test_a_second_agent_is_refused(path):
    journal_with(path, 1)[0].close()
    with closing(Journal(path)), pytest.raises(InputError, match="another agent with this fleet and name"):
        Journal(path)


def test_a_later_format_is_refused_and_left_alone(path):
    journal_with(path, 1)[0].close()
    alter(path, f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(InputError, match="later release"):
        Journal(path)
    alter(path, f"PRAGMA user_version = {FORMAT}")
    assert contents(path)[0] == [entry(0)]


def test_a_state_dir_that_cannot_be_made_is_refused(path):
    path.parent.touch()
    with pytest.raises(InputError, match="cannot keep state in"):
        Journal(path)


@pytest.mark.parametrize("offset", [0, 120, 4096, 3 * 4096])
def test_a_damaged_file_is_set_aside(path, offset):
    journal_with(path, 500)[0].close()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 4096)
    assert contents(path) == ([], None)
    assert path.with_name("agent.db.damaged").exists()


@pytest.mark.parametrize("damage", ["payload = x'00'", "payload = 7", "sensor = x'ff'", "sensor = '#'"])
def test_a_damaged_event_costs_no_other(path, damage):
    journal_with(path, 3, {"kept": 1})[0].close()
    alter(path, f"UPDATE events SET {damage} WHERE seq = 1")
    assert contents(path) == ([entry(0), entry(2)], {"kept": 1})


@pytest.mark.parametrize("text", ["'{\"cut'", "'7'", "x'ff'", "NULL"])
def test_damaged_state_costs_no_event(path, text):
    journal_with(path, 1, {"lost": 1})[0].close()
    alter(path, f"UPDATE state SET json = {text}")
    assert contents(path) == ([entry(0)], None)


def test_a_first_start_on_a_full_disk(path, disk):
    disk.fill(0)
    journal, outbox = journal_with(path, 3)
    journal.sync(outbox, {"learned": 1})
    assert journal.behind
    disk.free(0)
    journal.sync(outbox, {"learned": 2})
    assert not journal.behind
    journal.close()
    assert contents(path) == ([entry(0), entry(1), entry(2)], {"learned": 2})


def test_a_restart_on_a_full_disk_still_has_its_events(path, disk):
    journal_with(path, 3, {"learned": 1})[0].close()
    disk.fill(0)
    journal = Journal(path)
    outbox = Outbox(3, journal.entries())
    assert (list(outbox.entries.values()), journal.state()) == (
        [entry(0), entry(1), entry(2)],
        {"learned": 1},
    )
    outbox.add(entry(3, boot=2))
    journal.record(outbox.drain())
    assert journal.behind
    disk.free(0)
    journal.sync(outbox, None)
    journal.close()
    assert contents(path) == ([entry(1), entry(2), entry(3, boot=2)], {"learned": 1})
