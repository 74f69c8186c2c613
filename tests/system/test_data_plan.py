"""The data plan from outside the agent: on a live link, and between the cores through long outages."""

import re
from random import Random

import pytest

from hushwire.errors import InputError
from hushwire.protocol import costs
from hushwire_agent.core.agent import PLAN, Setup
from hushwire_agent.core.data_plan import Allowance
from hushwire_agent.core.meter import Meter
from tests.support.pair import Pair
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually

PLAN_BYTES = 60_000
BURST_BYTES = PLAN_BYTES / 10


def test_a_live_agent_keeps_to_its_plan_through_a_dropped_connection_and_a_kill(tmp_path):
    """A minute would be too long to wait, so no span may pass its share of the plan plus the burst."""
    sensors = {f"s{number}": {"kind": "synthetic", "noise": 5} for number in range(3)}
    with Rig(tmp_path) as rig, Relay(("127.0.0.1", rig.broker.port)) as relay:
        rig.fleet("f", period_s=0.02, max_error=0)
        plan = f"{PLAN_BYTES} bytes/minute"
        agent = rig.agent_process("f", "pi", sensors, broker={"port": relay.port}, data_plan=plan)

        def await_more_readings():
            before = rig.get("/f")["counters"].get("readings", 0)
            eventually(lambda: rig.get("/f")["counters"].get("readings", 0) > before + 50)

        await_more_readings()
        relay.drop()
        await_more_readings()
        agent.kill()
        agent.start()
        await_more_readings()
        agent.stop()
    for first, (began, _) in enumerate(relay.passed):
        spent = 0
        for passed_at, size in relay.passed[first:]:
            spent += size + costs.TCP_BYTES
            assert spent <= BURST_BYTES + (PLAN_BYTES - BURST_BYTES) * (passed_at - began) / 60


def smallest(span, sensors):
    tiny = Allowance(1, True, span)
    with pytest.raises(InputError) as refusal:
        Setup("pi", {"f": sensors}).prices(tiny).check(tiny)
    plan = Allowance.parse(re.search(r'would do is "(.*)"', str(refusal.value))[1])
    Setup("pi", {"f": sensors}).prices(plan).check(plan)
    return plan


def run(pair, values):
    """With the link kept as the agent's loop keeps it."""
    for value in values:
        if pair.agent.paused:
            pair.disconnect()
        elif not pair.linked and pair.agent.may_dial:
            pair.connect()
        pair.read(value)


@pytest.mark.parametrize("sensors", ["t", "tuvwxyz"])
def test_the_smallest_plan_works_and_delivers_a_long_backlog(sensors):
    rng, outage_slots = Random(0), 5000 // len(sensors) + 1000
    pair = Pair(Setup("pi", {"f": sensors}, data_plan=smallest("minute", sensors)))
    pair.disconnect()
    pair.read(*[rng.gauss(0, 1) for _ in range(outage_slots)])
    run(pair, [rng.gauss(0, 1) for _ in range(600)])
    for sensor in sensors:
        assert pair.stored["f", sensor].keys() >= set(range(1, outage_slots + 500))


def test_a_frame_is_paid_for_in_the_journal_before_it_leaves():
    rng = Random(0)
    pair = Pair(Setup("pi", {"f": ["t"]}, data_plan=Allowance.parse("1 MB/hour")))
    pair.disconnect()
    pair.read(*[rng.gauss(0, 1) for _ in range(8000)])
    saved = pair.agent.drain(pair.now).state[PLAN]
    pair.linked = True
    pair.agent.connected(pair.now)
    pair.now += 2
    pair.deliver(pair.agent.tick(pair.now))  # the hello
    (frame,) = pair.agent.tick(pair.now)
    assert len(frame.payload) > 15_000
    assert pair.agent.drain(pair.now).state[PLAN] < saved - 15_000


def test_estimates_that_run_ahead_of_the_kernel_hide_no_later_burst():
    meter = Meter(tls=True)
    meter.connect(0)
    meter.correct(1000)
    before = meter.wire_bytes
    meter.correct(2000)
    assert meter.wire_bytes - before == 1000
