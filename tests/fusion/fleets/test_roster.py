from contextlib import closing

import pytest

from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Setup
from hushwire_fusion.records import Command
from hushwire_fusion.store.writer import Writer
from tests.support.instance import Instance, Speaker, rest
from tests.support.pair import Pair


@pytest.fixture
def pair():
    """The sensor "t" has been renamed to "freezer", and its agent has not been told."""
    pair = Pair()
    pair.read(1.0)
    pair.fleet.obey(Command(0, pair.fleet.id, "rename_sensor", ["t", "freezer"]), pair.now)
    return pair


def reconfigure(pair, *sensors):
    pair.setup = Setup("pi", {"f": sensors})
    pair.reboot()
    pair.connect()


def test_a_backlog_under_the_old_name_joins_the_history_and_then_the_name_is_free(pair):
    pair.disconnect()
    pair.read(2.0, 3.0)
    reconfigure(pair, "freezer")
    pair.read(4.0)
    pair.stop()
    assert [value for _, value in sorted(pair.stored["f", "freezer"].items())] == [2, 3, 4]
    assert list(pair.fleet.roster.members) == ["freezer"]

    reconfigure(pair, "freezer")
    reconfigure(pair, "freezer", "t")
    assert {name: member.number for name, member in pair.fleet.roster.present.items()} == {
        "freezer": 0,
        "t": 1,
    }


def test_two_probes_under_the_two_names_are_never_mixed(pair, caplog):
    reconfigure(pair, "t", "freezer")
    pair.read(5.0, 6.0)
    assert not pair.stored["f", "freezer"]
    assert "'t' and 'freezer' are one sensor" in caplog.text


def test_a_sensor_that_is_retired_first_gives_its_old_name_up(pair):
    roster = pair.fleet.roster
    roster.retire("freezer")
    assert roster.rename("freezer", "scrapped")
    assert [roster.admit("pi", name).number for name in ("freezer", "t")] == [1, 2]


def test_the_next_owner_knows_the_old_name(store):
    fleet = store.catalogue.put("f", FleetSettings(), 0)
    store.catalogue.sensors.amend(fleet, "s0", {"alarm_above": 5})
    with Instance(store) as first:
        speaker = Speaker(fleet).join(first)
        store.catalogue.command(fleet, "rename_sensor", ["s0", "freezer"])
        first.step(speaker.frame(1, 1.0), now=1)
    with Instance(store, now=2) as second:
        second.step(speaker.frame(2, 2.0), now=2)
    assert [row["value"] for row in rest(store, 3)("/f/sensors/freezer/readings")["readings"]] == [1, 2]
    with closing(Writer(store.engine)) as writer:
        assert writer.sensor_limits(fleet.id) == {"freezer": (5, None)}
