import json
import math
from statistics import NormalDist

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.protocol.rounds import MAX_REFERENCE, MOST_READINGS, RUNGS, Decision, Summary
from hushwire.settings import FleetSettings
from hushwire_fusion.events.budget import AIM, HORIZON, SLOWEST
from hushwire_fusion.events.rounds import MAX_WILD_NAMES, Rounds

STEADY = FleetSettings(forecast="constant")
NORMAL = Summary(
    10_000, 3, [10_000, *(round(20_000 * NormalDist().cdf(-(2 ** ((3 + r) / 4)))) for r in RUNGS)]
)
"""From a sensor whose errors are N(0, 1)."""


def crossed_by(share):
    return pytest.approx(NormalDist().inv_cdf(1 - share / 2), rel=0.07)


def opened(settings=STEADY, present="ab"):
    rounds = Rounds(settings, None)
    (first,) = rounds.tick(0, present)
    return rounds, first


def test_an_empty_fleet_has_no_round():
    rounds = Rounds(STEADY, None)
    assert (rounds.tick(0, ()), rounds.decision) == ([], Decision())


def test_a_round_closes_when_all_have_answered_and_the_next_opens():
    rounds, first = opened()
    for sensor in "ab":
        assert rounds.tick(5, "ab") == []
        rounds.answer(sensor, NORMAL)
    closed, following = rounds.tick(6, "ab")
    assert (closed.closed_slot, closed.expected, closed.answers) == (6, 2, 2)
    assert rounds.decision.threshold == closed.threshold == crossed_by(AIM * 0.1)
    assert (following.epoch, rounds.take_news()) == (first.epoch + 1, None)


def test_absent_sensors_hold_nothing_up():
    rounds, first = opened()
    empty, second = rounds.tick(first.deadline_slot, "ab")
    assert (empty.answers, empty.threshold) == (0, None)
    rounds.answer("a", NORMAL)
    closed, _ = rounds.tick(second.deadline_slot, "ab")
    assert (closed.answers, closed.threshold) == (1, crossed_by(AIM * 0.1))


@pytest.mark.parametrize(("debt", "share"), [(HORIZON / 2, AIM * math.exp(-0.5)), (1e9, SLOWEST)])
def test_a_debt_widens_the_threshold_but_never_gags_the_fleet(debt, share):
    rounds, _ = opened(present="a")
    rounds.budget.book(0, 0, debt, 0)
    rounds.answer("a", NORMAL)
    assert rounds.tick(1, "a")[0].threshold == crossed_by(0.1 * share)


def test_the_papers_rule_averages_local_thresholds():
    rounds, _ = opened(FleetSettings(rule="average"))
    for sensor, local in (("a", 1.0), ("b", 2.0)):
        rounds.answer(sensor, NORMAL._replace(local=local))
    assert rounds.tick(1, "ab")[0].threshold == 1.5


def test_an_operator_hastens_a_round_and_every_agent_hears_of_it_and_of_its_result():
    rounds, first = opened()
    rounds.open(1, 10)
    (hastened,) = rounds.tick(1, "ab")
    assert (hastened.epoch, hastened.deadline_slot) == (first.epoch, 11)
    assert (rounds.take_news(), rounds.take_news()) == (Decision(asking=True), None)
    rounds.answer("a", NORMAL)
    closed, _ = rounds.tick(11, "ab")
    assert rounds.take_news() == Decision(closed.threshold)


def test_a_new_budget_is_learned_in_one_short_round():
    rounds, _ = opened(present="a")
    rounds.answer("a", NORMAL)
    rounds.tick(1, "a")
    rounds.configure(FleetSettings(forecast="constant", budget=0.5), 2)
    assert rounds.take_news().asking
    rounds.answer("a", NORMAL)
    assert rounds.tick(3, "a")[0].threshold == crossed_by(AIM * 0.5)


def test_a_restart_keeps_the_threshold_and_the_open_round():
    rounds, _ = opened(present="a")
    rounds.answer("a", NORMAL)
    _, second = rounds.tick(1, "a")
    again = Rounds(STEADY, json.loads(json.dumps(rounds.state(), allow_nan=False)))
    assert (again.tick(2, "a"), again.decision, again.state()) == ([], rounds.decision, rounds.state())
    closed, _ = again.tick(second.deadline_slot, "a")
    assert (closed.epoch, closed.threshold) == (second.epoch, rounds.threshold)


def test_wild_sensors_are_named():
    names = [f"{sensor:03}" for sensor in range(300)]
    rounds, _ = opened(present=names)
    for name in names:
        rounds.answer(name, NORMAL._replace(wild=name < "200"))
    assert rounds.tick(1, names)[0].wild == tuple(names[:MAX_WILD_NAMES])


@pytest.mark.parametrize(("sensors", "optimum"), [(2, 1.049116), (10, 1.823397)])
def test_the_collision_threshold_is_that_of_the_sensors_present(sensors, optimum):
    rounds, first = opened(FleetSettings(channel="collision"), present=range(30))
    rounds.answer("a", NORMAL)
    assert rounds.tick(first.deadline_slot, range(sensors))[0].threshold == pytest.approx(optimum, rel=0.05)


def test_unanswered_rounds_do_not_fill_the_store():
    rounds, _ = opened()
    assert sum(bool(rounds.tick(slot, "ab")) for slot in range(1, 20_000)) < 20_000 / 300


summaries = st.integers(1, MOST_READINGS).flatmap(
    lambda readings: st.builds(
        Summary,
        st.just(readings),
        st.integers(-MAX_REFERENCE, MAX_REFERENCE),
        st.lists(st.integers(0, readings), min_size=12, max_size=12),
        st.booleans(),
        st.none() | st.floats(0, allow_infinity=False),
    )
)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from([{}, {"channel": "collision"}, {"rule": "average"}, {"max_error": 1}]),
    st.lists(
        st.tuples(summaries, st.integers(-5, 500), st.integers(0, 3), st.integers(0, 10**4)), max_size=8
    ),
)
def test_no_traffic_breaks_a_round(options, steps):
    rounds, slot = Rounds(FleetSettings(**options), None), 0
    for summary, slots, present, messages in steps:
        rounds.answer("a", summary)
        rounds.budget.book(present, summary.readings, messages, messages / 2)
        rounds.tick(slot := slot + slots, "abc"[:present])
        assert 0 <= (rounds.threshold or 0) < math.inf
        assert json.dumps(rounds.state(), allow_nan=False)
