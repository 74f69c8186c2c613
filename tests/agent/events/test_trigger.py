import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire.protocol.forecast import Limit, value_at
from hushwire.protocol.rounds import Decision
from hushwire.protocol.runs import decode_run, encode_run, runs_of
from hushwire.settings import FleetSettings
from hushwire_agent.events.trigger import RESERVE_MESSAGES, Trigger

pytestmark = pytest.mark.filterwarnings("error")


def told(threshold, **options):
    trigger = Trigger(FleetSettings(**{"kind": "gauge"} | options))
    trigger.hear(Decision(threshold))
    return trigger


def sent(trigger, values):
    """The forecasts that the values cause, by their index."""
    return {
        index: trigger.renew(float(value), 0, caused=True)
        for index, value in enumerate(values)
        if trigger.observe(float(value))
    }


finite = st.floats(allow_nan=False, allow_infinity=False)
OPTIONS = [
    {},
    {"forecast": "constant"},
    {"rule": "average", "buffer": 10},
    {"max_error": 0.5},
    {"budget": 0.001},
]


@settings(max_examples=60)
@given(
    st.lists(finite | st.sampled_from([0.0, 5e-324, 1.0, 1.7e308, -1.7e308]), min_size=1, max_size=8),
    st.lists(st.none() | st.floats(0, allow_infinity=False), min_size=3, max_size=3),
    st.sampled_from(OPTIONS),
    st.none() | st.floats(1e-9, 10),
    st.integers(0, 100),
)
def test_the_bound_holds_for_any_readings_and_thresholds(levels, thresholds, options, plan_share, seed):
    trigger = told(None, **options)
    trigger.plan_share = plan_share
    for slot, value in enumerate(np.random.default_rng(seed).choice(levels, 150).tolist()):
        if slot % 50 == 30:
            trigger.hear(Decision(thresholds[slot // 50]))
        if trigger.observe(value):
            (run,) = runs_of([value])
            forecast = trigger.renew(run.last_reading, run.rounding, caused=True)
            heard = decode_run(encode_run(run._replace(forecast=forecast)))
            path, sent_slot = heard.forecast.path(heard.last_reading), slot
            if "max_error" in options and plan_share is None:
                assert heard.forecast.threshold <= max(0.5, run.rounding)
            trigger.summary()
        assert abs(value - value_at(path, slot - sent_slot)) <= heard.forecast.threshold
    told(None).restore(json.loads(json.dumps(trigger.state(), allow_nan=False)))


@pytest.mark.parametrize("kind", ["learned", "constant"])
@pytest.mark.parametrize("value", [0, 21.3, 1 / 3])
def test_a_reading_equal_to_its_forecast_causes_no_frame(kind, value):
    assert list(sent(told(0, forecast=kind), [value] * 300)) == [0]


def test_a_new_threshold_applies_from_the_next_frame():
    trigger = told(1)
    sent(trigger, [0])
    trigger.hear(Decision(8))
    assert {index: f.threshold for index, f in sent(trigger, [0.5, 2, 5]).items()} == {1: 8}


def test_the_forecast_says_what_set_its_threshold():
    noise = np.random.default_rng(0).normal(0, 100, 2 * RESERVE_MESSAGES)
    limits = [forecast.limit for forecast in sent(told(1), noise).values()]
    assert set(limits[:RESERVE_MESSAGES]) == {Limit.BUDGET}
    assert Limit.RESERVE in limits[RESERVE_MESSAGES:]
    capped = told(1, max_error=0.5)
    assert {(f.limit, f.threshold) for f in sent(capped, noise).values()} == {(Limit.MAX_ERROR, 0.5)}
    capped.plan_share = 0.05
    last = list(sent(capped, noise).values())[-1]
    assert (last.limit, last.threshold > 100) == (Limit.PLAN, True)


def test_a_loud_sensors_demand_counts_only_as_far_as_it_could_be_paid():
    trigger, noise = told(1), np.random.default_rng(0).normal(0, 100, 2000)
    sent(trigger, noise[:1000])
    trigger.summary()
    sent(trigger, noise[1000:])
    summary = trigger.summary()
    assert summary.readings == 1000
    assert 250 <= max(summary.demand) <= 260
    assert trigger.summary() is None


def test_what_was_learned_survives_a_restart():
    wave, first, second = 50 * np.sin(np.arange(2200) / 30), told(2), told(None)
    sent(first, wave[:2000])
    second.restore(json.loads(json.dumps(first.state())))
    assert second.state() == first.state()
    assert sent(second, wave[2000:])[0].threshold == 2


@pytest.mark.parametrize(
    "damage",
    [{"weights": [1]}, {"persistence": math.nan}, {"trust": 2}, {"threshold": -1}, {"reserve": "x"}],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(InputError, match="saved state"):
        told(1).restore(told(1).state() | damage)


def test_a_fit_that_does_not_beat_a_hold_is_not_trusted():
    rng, on_steps, on_cycle = np.random.default_rng(0), told(1, budget=1), told(1, budget=1)
    sent(on_steps, (rng.normal(0, 10, 3000) * (rng.random(3000) < 0.05)).cumsum())
    sent(on_cycle, 10 * np.sin(np.arange(3000) / 10))
    assert on_steps.state()["trust"] <= 0.25 < 0.75 <= on_cycle.state()["trust"]


def test_memory_is_flat():
    trigger, noise = told(1.6), np.random.default_rng(0).normal(size=6000)
    sent(trigger, noise)
    size = len(pickle.dumps(trigger))
    sent(trigger, noise)
    assert len(pickle.dumps(trigger)) < 1.1 * size < 100_000
