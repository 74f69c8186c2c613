"""The ledger and the comparison, which need no engine."""

import io
import json
from random import Random

import pytest
from click.testing import CliRunner

from hushwire.protocol import topics
from hushwire.protocol.control import Announcement, Notice, Presence
from hushwire.protocol.frames import READING, Message
from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Agent
from hushwire_agent.core.outbox import Outbox
from hushwire_agent.sources import Feeds
from hushwire_testbed.cli import main
from hushwire_testbed.containers.audit import compare_events, compare_sums
from hushwire_testbed.containers.ledger import Ledger, Witness
from hushwire_testbed.containers.node import SIGNAL


def ledger_of(*entries, slots=range(100)):
    ledger = Ledger()
    ledger.add(map(json.dumps, entries), slots)
    return ledger


def point(value, bound, state="inferred", confirmed=True):
    return {"value": value, "bound": bound, "state": state, "confirmed": confirmed}


GAP = point(None, None, "stale", False)
LEDGER = [
    *(["read", slot, "a", value] for slot, value in enumerate([1.0, 1.25, 3.0, 3.5])),
    *(["chose", slot, "a"] for slot in (0, 2)),
    ["sent", 0, 1],
    ["sent", 2, 1],
]
FAITHFUL = {
    0: point(1.0, 0.0, "measured"),
    1: point(1.0, 0.5),
    2: point(3.0, 0.0, "measured"),
    3: point(3.0, 1.0, confirmed=False),
    4: point(3.0, 1.0, confirmed=False),
    5: GAP,
}


def test_a_faithful_history_has_no_loss_and_no_violation():
    audit = compare_events(ledger_of(*LEDGER), lambda _: FAITHFUL)
    assert (audit.lost, audit.violations, audit.confirmed, audit.unconfirmed) == (0, 0, 3, 1)
    assert (audit.readings, audit.chosen, audit.saved) == (4, 2, 0.5)
    assert audit.error == pytest.approx(((0.25**2 + 0.5**2) / 4) ** 0.5)


@pytest.mark.parametrize(
    ("change", "lost", "violations"),
    [
        ({2: GAP}, 1, 0),
        ({2: point(2.9, 0.5)}, 1, 0),
        ({2: point(3.001, 0.0, "measured")}, 0, 1),
        ({1: point(1.0, 0.2)}, 0, 1),
        ({4: point(3.0, 1.0)}, 0, 1),
    ],
    ids=["gap", "event only inferred", "wrong reading", "bound too tight", "slot never read"],
)
def test_each_flaw_in_history_is_counted(change, lost, violations):
    audit = compare_events(ledger_of(*LEDGER), lambda _: FAITHFUL | change)
    assert (audit.lost, audit.violations) == (lost, violations)


def test_sums_are_held_against_the_signal():
    truth = SIGNAL.reader(Feeds())
    signal = {0: {"value": truth(0) + 0.3, "stderr": 0.2}, 1: {"value": truth(1) - 0.4, "stderr": 0.1}}
    audit = compare_sums(ledger_of(*LEDGER), signal, range(4))
    assert (audit.slots, audit.solved, audit.covered) == (4, 2, 1)
    assert audit.error == pytest.approx(0.125**0.5)


def test_a_move_applies_to_its_own_process_and_comes_before_the_span_is_cut():
    ledger = ledger_of(
        ["start"],
        ["read", 10, "a", 1.0],
        ["start"],
        ["read", 18, "a", 2.0],
        ["read", 19, "a", 3.0],
        ["moved", 1],
        slots=range(10, 20),
    )
    assert ledger.readings == {"a": {10: 1.0, 19: 2.0}}


def test_the_witness_follows_an_agent_whose_clock_was_wrong():
    agent = Agent("f", "n", ["a"], outbox=Outbox(100), rng=Random(1), wall_s=lambda: 1000.0, now=0.0)
    witness = Witness(out := io.StringIO())
    witness.watch(agent)

    def read(slot, now):
        witness.read(slot, "a", value := 1000.0 * slot**2)
        witness.channel(agent.observe("a", slot, value, now))

    agent.connected(0)
    announcement = Announcement(settings=FleetSettings(heartbeat_slots=1), origin_s=900, owner=1)
    (hello,) = agent.receive(Message(topics.announcement("f"), announcement.encode()), 0.0)
    read(101, 1.0)
    answer = Notice(token=Presence.decode(hello.payload).token, position=150.5)
    agent.receive(Message(topics.notices("f", "n"), answer.encode()), 1.0)
    read(152, 2.0)

    ledger = Ledger()
    ledger.add(out.getvalue().splitlines(), range(1000))
    events = [event for _, event in agent.outbox.entries.values() if event.kind == READING]
    assert ledger.chosen["a"] == {event.slot for event in events} == {151, 152}
    assert ledger.readings["a"] == {151: 1000.0 * 101**2, 152: 1000.0 * 152**2}


def test_up_outside_a_clone_says_what_it_needs(tmp_path):
    result = CliRunner().invoke(main, ["testbed", "up", "--source", str(tmp_path)])
    assert result.exit_code == 1
    assert "is not a clone of hushwire" in result.output


def test_a_missing_engine_is_named(tmp_path):
    result = CliRunner().invoke(main, ["testbed", "down"], env={"DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert result.exit_code == 1
    assert "no container engine answers" in result.output
