"""The ledger and the comparison, which need no engine."""

import io
import json
from random import Random

import pytest
from click.testing import CliRunner

from hushwire.protocol import topics
from hushwire.protocol.control import Announcement, Notice, Presence
from hushwire.protocol.frames import Message
from hushwire.settings import FleetSettings
from hushwire_agent.core.agent import Agent, Setup
from hushwire_agent.sources import Feeds
from hushwire_testbed.cli import main
from hushwire_testbed.containers.audit import compare_events, compare_sums
from hushwire_testbed.containers.ledger import Ledger, LedgerWriter
from hushwire_testbed.containers.node import SIGNAL


def ledger_of(*entries, slots=range(100)):
    ledger = Ledger(crash_slots=1)
    ledger.add(map(json.dumps, entries), slots)
    return ledger


def point(value, bound=0.0, state="measured", confirmed=True):
    return {"value": value, "bound": bound, "state": state, "confirmed": confirmed}


GAP = point(None, None, "stale", False)
LEDGER = [
    *(["read", slot, "a", value] for slot, value in enumerate([1.0, 1.25, 3.0])),
    ["sent", 2, 1],
    ["start"],
    ["read", 4, "a", 3.5],
    ["sent", 4, 1],
]
FAITHFUL = {0: point(1.0), 1: point(1.25), 2: point(3.0), 3: GAP, 4: point(3.5)}


def test_a_faithful_history_has_no_loss_and_no_violation():
    forecast = {5: point(3.5, 1.0, "inferred", confirmed=False)}
    audit = compare_events(ledger_of(*LEDGER), lambda _: FAITHFUL | forecast)
    assert (audit.exact, audit.forfeited, audit.lost, audit.violations) == (4, 0, 0, 0)
    assert (audit.readings, audit.saved) == (4, 0.5)


@pytest.mark.parametrize(
    ("change", "forfeited", "lost", "violations"),
    [
        ({1: GAP}, 0, 1, 0),
        ({2: GAP}, 1, 0, 0),
        ({4: GAP}, 0, 1, 0),
        ({1: point(1.2, 0.5, "inferred", confirmed=False)}, 0, 1, 0),
        ({1: point(1.2500001)}, 0, 1, 1),
        ({1: point(1.25, 0.1)}, 0, 1, 1),
        ({3: point(3.0)}, 0, 0, 1),
    ],
    ids=["gap", "just before a kill", "last of a live agent", "inferred", "altered", "inexact", "never read"],
)
def test_each_flaw_in_history_is_counted(change, forfeited, lost, violations):
    audit = compare_events(ledger_of(*LEDGER), lambda _: FAITHFUL | change)
    assert (audit.forfeited, audit.lost, audit.violations) == (forfeited, lost, violations)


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
    agent = Agent(Setup("n", {"f": ["a"]}), Random(1), wall_s=1000.0, now=0.0)
    writer = LedgerWriter(out := io.StringIO())
    writer.watch(agent)

    def read(slot, now):
        writer.read(slot, "a", value := 1000.0 * slot**2)
        agent.observe("f", "a", slot, value, now)

    agent.connected(0)
    announcement = Announcement(settings=FleetSettings(), origin_s=900, owner=1)
    agent.receive(Message(topics.announcement("f"), announcement.encode()), 0.0)
    read(101, 1.0)
    (hello,) = agent.tick(1.0)
    answer = Notice(token=Presence.decode(hello.payload).token, time_s=1050.5)
    agent.receive(Message(topics.notices("f", "n"), answer.encode()), 1.0)
    read(152, 2.0)

    ledger = Ledger(crash_slots=1)
    ledger.add(out.getvalue().splitlines(), range(1000))
    (entry,) = agent.outbox.entries.values()
    assert (entry.last_slot - 900, entry.slots) == (152, 2)
    assert ledger.readings["a"] == {151: 1000.0 * 101**2, 152: 1000.0 * 152**2}


def test_up_outside_a_clone_says_what_it_needs(tmp_path):
    result = CliRunner().invoke(main, ["testbed", "up", "--source", str(tmp_path)])
    assert result.exit_code == 1
    assert "is not a clone of hushwire" in result.output


def test_a_missing_engine_is_named(tmp_path):
    result = CliRunner().invoke(main, ["testbed", "down"], env={"DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert result.exit_code == 1
    assert "no container engine answers" in result.output
