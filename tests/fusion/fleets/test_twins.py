"""Late wills, restarts, and two agents with one name."""

import pytest

from hushwire_testbed.brokers import available
from tests.support.pair import Pair
from tests.support.rig import Rig, eventually


def values(pair):
    return set(pair.stored["f", "t"].values())


def start_another(pair, value):
    """A device with an empty journal takes the link, as it does from one with its client id."""
    pair.disconnect()
    before, pair.now = pair.agent, pair.now + 1
    pair.boot()
    pair.connect()
    pair.read(value)
    return before


def hand_link_to(pair, agent):
    pair.disconnect()
    before, pair.agent = pair.agent, agent
    pair.connect()
    return before


@pytest.fixture
def twins():
    """The first has read 1 and has the link again. The second has read 2."""
    pair = Pair(period_s=1)
    pair.read(1.0)
    return pair, hand_link_to(pair, start_another(pair, 2.0))


@pytest.mark.parametrize("mode", ["events", "sums"])
def test_a_will_that_comes_after_the_next_hello_leaves_the_agent_online(mode):
    pair = Pair(mode=mode)
    pair.read(1.0)
    hand_link_to(pair, pair.agent)
    frames = len(pair.frames)
    pair.exchange([pair.agent.goodbye()])
    assert list(pair.fleet.roster.present) == ["t"]
    assert len(pair.frames) == frames + (mode == "events")  # which makes its value live again
    pair.disconnect()
    pair.exchange([pair.agent.goodbye()])
    assert not pair.fleet.roster.present


def test_a_twin_is_refused_even_after_it_restarts_and_keeps_its_readings(twins, caplog):
    pair, second = twins
    assert "two agents are named 'pi'" in caplog.get_records("setup")[0].getMessage()
    first = hand_link_to(pair, second)
    pair.read(20.0, 21.0)
    assert "another agent with this name" in caplog.text
    pair.reboot()
    pair.connect()
    pair.read(22.0)
    second = hand_link_to(pair, first)
    pair.read(3.0)
    pair.stop()
    assert values(pair) & {1, 3, 20, 21, 22} == {1, 3}

    pair.fleet.roster.retire("t")
    hand_link_to(pair, second)
    pair.read(23.0)
    pair.stop()
    assert values(pair) >= {20, 21, 22, 23}


def test_the_first_twin_may_restart_and_be_replaced(twins):
    pair, second = twins
    pair.now += 1
    pair.reboot()
    pair.connect()
    assert pair.agent.welcome
    start_another(pair, 4.0)
    assert 4 in values(pair)
    hand_link_to(pair, second)
    assert not second.welcome


def test_a_twin_that_is_still_connected_has_its_frames_refused(twins):
    pair, _ = twins
    pair.read(5.0, 500.0)
    frame = next(message for message in reversed(pair.up) if message.topic.startswith("hw/@"))
    start_another(pair, 6.0)
    pair.stored.clear()
    pair.deliver([frame])
    assert (values(pair), pair.fleet.counters["refused"]) == (set(), 1)


def test_a_twin_sends_no_sums():
    pair = Pair(mode="sums", window=1)
    hand_link_to(pair, hand_link_to(pair, start_another(pair, 2.0)))
    pair.up.clear()
    pair.read(*[2.0] * 5)
    assert not [message for message in pair.up if message.topic.startswith("hw/f/s/")]


def test_restarts_new_devices_and_their_delayed_hellos_are_no_twins(caplog):
    pair = Pair(period_s=1)
    for value in range(1, 13):
        hello = next(message for message in reversed(pair.up) if message.topic == "hw/f/u/pi")
        pair.now += 1
        pair.reboot() if value % 3 else pair.boot()
        pair.connect()
        pair.exchange([hello])
        pair.read(float(value))
        assert value in values(pair)
    assert not caplog.records


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path) as rig:
        yield rig


@pytest.mark.skipif(available() != "mosquitto", reason="amqtt does not close a connection whose id is taken")
def test_real_twins_are_named_in_rest_and_the_log(rig, tmp_path):
    rig.fleet("cloned", period_s=0.2)
    rig.fleet("single", period_s=0.2)

    def start(name, value):
        (folder := tmp_path / name).mkdir()
        (probe := folder / "probe").write_text(value)
        sensors = {"t": {"kind": "file", "path": str(probe)}}
        return probe, rig.agent_thread("cloned", "cloned-pi", sensors, state_dir=folder)

    def live():
        return [estimate["value"] for estimate in rig.get("/cloned/estimates")["estimates"]]

    first, _ = start("first", "1")
    eventually(lambda: live() == [1])
    second, loop = start("second", "2")
    assert "'cloned-pi'" in eventually(lambda: rig.get("/cloned")["warning"])
    assert "twin" in rig.http.get("/v1/agents/cloned-pi").json()["problems"]
    assert rig.get("/single")["warning"] is None
    assert "two agents are named 'cloned-pi'" in rig.service.log.read_text()
    second.write_text("20")
    eventually(lambda: any(20 in entry.values() for entry in list(loop.agent.outbox.entries.values())))
    first.write_text("10")
    eventually(lambda: live() == [10])
    assert 20 not in [point["value"] for point in rig.get("/cloned/sensors/t/history")["points"]]
