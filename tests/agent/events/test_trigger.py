import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError, MalformedPacket
from hushwire.protocol import forecast, rounds
from hushwire.protocol.rounds import Bulletin
from hushwire.settings import FleetSettings
from hushwire_agent.events.trigger import Trigger
from hushwire_agent.forecasters import season
from hushwire_agent.forecasters.constant import best_centre

pytestmark = pytest.mark.filterwarnings("error")

NEVER = 10**9


def told(threshold, **options):
    trigger = Trigger(FleetSettings(**options))
    trigger.hear(rounds.encode_bulletin(Bulletin(1, NEVER, 1, 1, threshold)))
    return trigger


def sent(trigger, values, first_slot=0):
    bodies = (
        (slot, trigger.observe(slot, float(value), slot == 0))
        for slot, value in enumerate(values, first_slot)
    )
    return {slot: forecast.decode(body) for slot, body in bodies if body}


finite = st.floats(allow_nan=False, allow_infinity=False)


@settings(max_examples=60)
@given(
    st.lists(finite | st.sampled_from([0.0, 5e-324, 1.0, 1.7e308, -1.7e308]), min_size=1, max_size=6),
    st.lists(st.none() | st.floats(0, allow_infinity=False), min_size=3, max_size=3),
    st.sampled_from([{}, {"forecast": "constant"}, {"rule": "average", "buffer": 10}, {"max_error": 0.5}]),
    st.integers(0, 100),
)
def test_the_bound_holds_for_any_readings_and_thresholds(levels, thresholds, options, seed):
    trigger = Trigger(FleetSettings(**options))
    for slot, value in enumerate(np.random.default_rng(seed).choice(levels, 150).tolist()):
        if slot % 50 == 30:
            trigger.hear(rounds.encode_bulletin(Bulletin(slot, slot + 9, 9, 2, thresholds[slot // 50])))
        if body := trigger.observe(slot, value, slot == 0):
            forecast.check(body)
            promise, sent_slot = forecast.decode(body), slot
            assert promise.threshold <= options.get("max_error", math.inf)
            if summary := trigger.summary(slot):
                rounds.decode_summary(summary)
        error = abs(value - promise.at(slot - sent_slot))
        assert error == 0 or (slot > sent_slot and error < promise.threshold)
    Trigger(FleetSettings()).restore(json.loads(json.dumps(trigger.state(), allow_nan=False)))


@pytest.mark.parametrize("kind", ["learned", "constant"])
@pytest.mark.parametrize("value", [0, 21.3, 1 / 3])
def test_a_reading_equal_to_its_forecast_is_never_an_event(kind, value):
    assert list(sent(told(0, forecast=kind), [value] * 300)) == [0]


def test_a_wider_threshold_waits_for_a_message_and_a_narrower_one_does_not():
    trigger = told(1)
    sent(trigger, [0])
    trigger.hear(rounds.encode_bulletin(Bulletin(2, NEVER, 1, 1, 8)))
    assert {slot: f.threshold for slot, f in sent(trigger, [0.5, 2, 5], 1).items()} == {2: 8}
    trigger.hear(rounds.encode_bulletin(Bulletin(3, NEVER, 1, 1, 1)))
    assert sent(trigger, [5], 4)[4].threshold == 1


@pytest.mark.parametrize("urgent", [False, True])
def test_only_an_urgent_round_makes_a_quiet_sensor_speak(urgent):
    trigger = told(1)
    trigger.hear(rounds.encode_bulletin(Bulletin(2, 40, 20, 1, 1, urgent)))
    assert list(sent(trigger, [0] * 60)) == ([0, 30] if urgent else [0])


def test_a_summary_is_given_once_within_the_window_and_counts_missed_slots():
    trigger = told(1)
    trigger.hear(rounds.encode_bulletin(Bulletin(2, 100, 20, 1, 1)))
    sent(trigger, [0] * 50)
    assert trigger.summary(0) is None
    summary = rounds.decode_summary(trigger.summary(90))
    assert (summary.epoch, summary.readings, summary.missed) == (2, 50, 40)
    assert trigger.summary(91) is None


@pytest.mark.parametrize("bulletin", [b"", bytes(29), rounds.encode_bulletin(Bulletin(1, 1, 1, 1, -1))])
def test_a_bad_bulletin_is_refused(bulletin):
    with pytest.raises(MalformedPacket):
        told(1).hear(bulletin)


def test_what_was_learned_survives_a_restart():
    ramp, first, second = np.arange(2000.0), told(2), Trigger(FleetSettings())
    sent(first, ramp)
    second.restore(json.loads(json.dumps(first.state())))
    assert len(sent(second, ramp[:200])) < 200 / 4
    assert sent(second, [0], 200)[200].threshold == 2


@pytest.mark.parametrize(
    "damage",
    [{"weights": [1]}, {"persistence": math.nan}, {"trust": 2}, {"threshold": -1}, {"threshold": "x"}],
)
def test_a_damaged_state_is_refused(damage):
    with pytest.raises(InputError, match="saved state"):
        told(1).restore(told(1).state() | damage)


def test_a_fit_that_does_not_beat_a_hold_is_not_trusted():
    rng, on_steps, on_cycle = np.random.default_rng(0), told(1), told(1)
    sent(on_steps, (rng.normal(0, 10, 3000) * (rng.random(3000) < 0.05)).cumsum())
    sent(on_cycle, 10 * np.sin(np.arange(3000) / 10))
    assert on_steps.state()["trust"] <= 0.25 < 0.75 <= on_cycle.state()["trust"]


def test_memory_is_flat():
    trigger, noise = told(1.6), np.random.default_rng(0).normal(size=6000)
    sent(trigger, noise)
    size = len(pickle.dumps(trigger))
    sent(trigger, noise, 6000)
    assert len(pickle.dumps(trigger)) < 1.1 * size < 100_000


def test_a_cycle_is_found_through_noise_and_trend_and_not_in_noise_alone():
    rng, slots = np.random.default_rng(0), np.arange(2001)
    shape, noise = rng.normal(size=24), rng.normal(size=2001)
    readings = shape[slots % 24] + 0.5 * noise + 0.1 * slots
    assert (season.find_period(readings), season.find_period(noise)) == (24, 0)
    assert season.fold(readings, 24) == pytest.approx(np.roll(shape, -2000) - shape.mean(), abs=0.4)


def test_the_best_centre_beats_every_other_on_a_grid():
    samples = np.random.default_rng(0).exponential(size=400) ** 2

    def cost(centre):
        return np.sort((samples - centre) ** 2)[:280].sum()

    assert cost(best_centre(samples, 0.7)) <= min(map(cost, np.linspace(0, 5, 500)))
