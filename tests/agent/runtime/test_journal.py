"""The journal on a sound, a damaged and a full disk."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire_agent.core.agent import Writes
from hushwire_agent.core.outbox import Channel, Kind, Outbox
from hushwire_agent.runtime.journal import FORMAT, Journal
from tests.support.disk import Disk

AIR = Channel("f", "air", 60.0)
RELEASED = Path(__file__).with_name("release-0.1") / "journal.sqlite"


def new_outbox(saved=(), limit=10_000):
    outbox = Outbox(saved)
    outbox.limits["f"] = limit
    return outbox


def add(outbox, value):
    """The slots are not consecutive, so each reading is an entry."""
    outbox.add(AIR, 2 * value + 1, [value], unplaced=False)


def journal_with(path, count, state=None):
    journal, outbox = Journal(path), new_outbox()
    for value in range(count):
        add(outbox, value)
    journal.record(Writes(outbox.drain(), state or {}))
    return journal, outbox


def values(entries):
    return [value for entry in entries for value in entry.values()]


def contents(path):
    with closing(Journal(path)) as journal:
        return values(journal.entries()), journal.state()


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
@given(steps=st.lists(st.sampled_from(["add", "add", "send", "acknowledge", "record", "sync"]), max_size=40))
def test_a_crash_leaves_what_the_outbox_held(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("journal")
    journal, outbox = Journal(folder / "live/agent.db"), new_outbox(limit=900)
    added = 0
    for seq, step in enumerate([*steps, "record"]):
        if step == "add":
            outbox.add(AIR, 100 * (added := added + 1), [seq] * 100, unplaced=False)
        elif step == "send":
            outbox.send(seq, list(outbox.waiting.values()))
        elif step == "acknowledge":
            outbox.acknowledge([(seq - 3, 3)])
        elif step == "record":
            journal.record(Writes(outbox.drain(), {}))
        else:
            journal.sync(outbox.entries.values())
    shutil.copytree(folder / "live", folder / "crashed")
    journal.close()
    assert contents(folder / "crashed/agent.db")[0] == values(outbox.entries.values())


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
    assert contents(path)[0] == [0]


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
    assert contents(path) == ([], {})
    assert path.with_name("agent.db.damaged").exists()


@pytest.mark.parametrize(
    "damage",
    [
        "data = x'00'",
        "data = 7",
        "kind = 1",
        "kind = 9",
        "slots = 2",
        "slots = 1.5, kind = 2",
        "slots = NULL, kind = 2",
        "period_s = 0",
        "last_slot = NULL",
        "sensor = x'ff'",
        "sensor = '#'",
    ],
)
def test_a_damaged_entry_costs_no_other(path, damage):
    journal_with(path, 3, {"kept": 1})[0].close()
    alter(path, f"UPDATE entries SET {damage} WHERE key = 2")
    assert contents(path) == ([0, 2], {"kept": 1})


@pytest.mark.parametrize("text", ["'{\"cut'", "x'ff'", "NULL"])
def test_damaged_state_costs_no_reading(path, text):
    journal_with(path, 1, {"lost": 1})[0].close()
    alter(path, f"UPDATE saved SET json = {text}")
    assert contents(path) == ([0], {})


def test_the_journal_of_a_running_agent_is_not_adopted(path):
    other = path.with_name("other.db")
    with (
        closing(journal_with(other, 2)[0]),
        closing(Journal(path)) as journal,
        pytest.raises(InputError, match="is running"),
    ):
        journal.adopt(other)
    assert contents(other)[0] == [0, 1]


def test_a_journal_of_release_0_1_opens_whole_and_only_once(tmp_path):
    path = Path(shutil.copy(RELEASED, tmp_path / "old+pi.db"))
    with closing(sqlite3.connect(path)) as db:
        payloads = [payload for (payload,) in db.execute("SELECT payload FROM events ORDER BY slot")]
    assert len(payloads) == 15
    for _ in range(2):
        with closing(Journal(path)) as journal:
            assert [(entry.kind, entry.data) for entry in journal.entries()] == [
                (Kind.OLD_EVENT, payload) for payload in payloads
            ]
            assert journal.state()["old"]["announcement"]["settings"]["period_s"] == 0.1


def test_a_first_start_on_a_full_disk(path, disk):
    disk.fill(0)
    journal, outbox = journal_with(path, 3)
    journal.sync(outbox.entries.values())
    assert journal.behind
    disk.free(0)
    journal.record(Writes({}, {"learned": 2}))
    journal.sync(outbox.entries.values())
    assert not journal.behind
    journal.close()
    assert contents(path) == ([0, 1, 2], {"learned": 2})


def test_a_restart_on_a_full_disk_still_has_its_readings(path, disk):
    journal_with(path, 3, {"learned": 1})[0].close()
    disk.fill(0)
    journal = Journal(path)
    outbox = new_outbox(journal.entries(), limit=3)
    assert (values(outbox.entries.values()), journal.state()) == (
        [0, 1, 2],
        {"learned": 1},
    )
    add(outbox, 3)
    journal.record(Writes(outbox.drain(), {}))
    assert journal.behind
    disk.free(0)
    journal.sync(outbox.entries.values())
    journal.close()
    assert contents(path) == ([1, 2, 3], {"learned": 1})
