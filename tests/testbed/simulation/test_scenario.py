import math

import pytest
from click.testing import CliRunner

from hushwire_agent.core import placement
from hushwire_agent.core.data_plan import DataPlan
from hushwire_agent.core.outbox import Outbox
from hushwire_agent.events.trigger import Trigger
from hushwire_agent.sums import SumsSensor
from hushwire_fusion.events.budget import Budget
from hushwire_fusion.query import live
from hushwire_fusion.query.stored import stored_points
from hushwire_testbed.cli import main
from hushwire_testbed.simulation import Broken, promises, simulate

REAL_OBSERVE, REAL_POINTS = Trigger.observe, stored_points
REAL_SUM = SumsSensor.observe
RARE_SEEDS = [96, 414, 465, 585, 801, 814, 1666, 2185, 2432, 3035, 3252, 3371, 3481, 3509, 3595, 4242]
RARE_SEEDS += [6118, 7500, 7609, 9428]


@pytest.mark.parametrize("seed", [*range(40), *RARE_SEEDS])
def test_the_promises_hold(seed):
    assert simulate(seed)["readings in history"] > 30


def test_a_seed_always_gives_the_same_run():
    assert simulate(7) == simulate(7)


def forget_all_in_flight(outbox, _stored):
    for entry in [entry for entry in outbox.entries.values() if entry.key not in outbox.waiting]:
        outbox._remove(entry)
    outbox._flight.clear()
    return False


def never_speak_up(trigger, value, missed=0):
    return REAL_OBSERVE(trigger, value, missed) and not trigger._path


def sum_wrongly(sensor, slot, value):
    return REAL_SUM(sensor, slot, value and value + slot % 2)


def fill_gaps(times_us, found, settings):
    return REAL_POINTS(times_us, found._replace(time_us=times_us), settings)


@pytest.mark.parametrize(
    ("target", "name", "sabotage", "complaint"),
    [
        (Outbox, "acknowledge", forget_all_in_flight, "was lost"),
        (Trigger, "observe", never_speak_up, "does not bound"),
        (promises, "stored_points", fill_gaps, "twice"),
        (
            placement,
            "_whole_slots",
            lambda jump_s, period_s: math.ceil(jump_s / period_s) - 9,
            "its time|lost",
        ),
        (live, "stale_slots", lambda *_: 10**9, "should be"),
        (DataPlan, "_spent", lambda _: 0, "was exceeded"),
        (Budget, "threshold", lambda *_: 0.0, "over budget"),
        (SumsSensor, "observe", sum_wrongly, "wrong sums"),
        (SumsSensor, "forget_slots", lambda _: None, "not whole"),
    ],
)
def test_the_simulation_catches_a_broken_core(monkeypatch, target, name, sabotage, complaint):
    monkeypatch.setattr(target, name, sabotage)
    with pytest.raises(Broken, match=complaint) as caught:
        list(map(simulate, range(60)))
    assert caught.value.__notes__[0].startswith("seed ")


def test_the_command_reports_what_it_checked():
    result = CliRunner().invoke(main, ["simulate", "--seeds", "2", "--first", "100"])
    assert "readings in history" in result.output
    assert "live values within their bounds" in result.output
    assert result.output.endswith("Every promise held in 2 runs.\n")


def test_the_command_names_every_seed_that_fails(monkeypatch):
    monkeypatch.setattr(live, "stale_slots", lambda *_: 10**9)
    result = CliRunner().invoke(main, ["simulate", "--seeds", "2"])
    assert result.exit_code == 1
    assert all(said in result.output for said in ("seed 0: ", "seed 1: ", "broke in 2 of 2 runs"))
