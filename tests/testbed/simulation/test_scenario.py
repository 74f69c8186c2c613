import pytest
from click.testing import CliRunner

from hushwire_agent.core.agent import Agent
from hushwire_agent.core.outbox import Outbox
from hushwire_fusion.query import history
from hushwire_testbed.cli import main
from hushwire_testbed.simulation import Broken, simulate


@pytest.mark.parametrize("seed", [*range(60), 4704])
def test_the_promises_hold(seed):
    tally = simulate(seed)
    assert tally["events stored"] > 30
    assert tally["confirmed points"] > 100


def test_a_seed_always_gives_the_same_run():
    assert simulate(7) == simulate(7)


def forget_all_in_flight(outbox, _runs):
    for key in list(outbox._flight):
        outbox._remove(key)
    outbox._urgent = None


def leave_events_where_guessed(agent, shift):
    agent.first_slot += shift
    agent.outbox.revise(lambda event: event._replace(unplaced=False))


@pytest.mark.parametrize(
    ("target", "name", "sabotage", "complaint"),
    [
        (Outbox, "acknowledge", forget_all_in_flight, "lost"),
        (history, "_widened", lambda threshold, _shift: threshold / 2, "does not bound"),
        (Agent, "_place", leave_events_where_guessed, "does not bound|should be"),
        (history, "live", lambda *_, **__: history.Point(0, 1, 0, "inferred", False), "should be"),
    ],
)
def test_the_simulation_catches_a_broken_core(monkeypatch, target, name, sabotage, complaint):
    monkeypatch.setattr(target, name, sabotage)
    with pytest.raises(Broken, match=complaint) as caught:
        list(map(simulate, range(40)))
    assert caught.value.__notes__[0].startswith("seed ")


def test_the_command_reports_what_it_checked():
    result = CliRunner().invoke(main, ["simulate", "--seeds", "2", "--first", "100"])
    assert "confirmed points" in result.output
    assert result.output.endswith("Every promise held in 2 runs.\n")
