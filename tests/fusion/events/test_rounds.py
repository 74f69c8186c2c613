import contextlib
import json
import math
from statistics import NormalDist

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.errors import MalformedPacket
from hushwire.protocol.rounds import (
    FULL_SHARE,
    MAX_REFERENCE,
    RUNGS,
    Bulletin,
    Summary,
    decode_bulletin,
    decode_summary,
    encode_bulletin,
    encode_summary,
)
from hushwire.settings import FleetSettings
from hushwire_fusion.events.rounds import MAX_WILD_NAMES, Rounds

STEADY = FleetSettings(forecast="constant")


def normal_summary(epoch, **changes):
    """From a sensor whose errors are N(0, 1)."""
    tails = [2 * NormalDist().cdf(-(2 ** ((3 + rung) / 4))) for rung in RUNGS]
    shares = [round(FULL_SHARE * share) for share in (0.1, 1, *tails)]
    return encode_summary(Summary(epoch, 1000, 0, 3, shares)._replace(**changes))


def opened(settings=STEADY, sensors=2):
    rounds = Rounds(settings, None)
    (first,) = rounds.tick(0, sensors, 0)
    return rounds, first


def test_the_bytes_are_pinned():
    bulletin = Bulletin(7, 300, 100, 2, 0.5, urgent=True, spare=1.0)
    literal = bytes.fromhex("21 0007 000000000000012c 00000064 00000002 3fe0000000000000 ffff")
    assert encode_bulletin(bulletin) == literal
    assert decode_bulletin(literal) == bulletin
    summary = Summary(7, 300, 2, -1, [1] * 13, wild=True, local=0.5)
    literal = bytes.fromhex("21 0007 0000012c 0002 ffff" + "0001" * 13 + "3fe0000000000000")
    assert encode_summary(summary) == literal
    assert decode_summary(literal) == summary


@pytest.mark.parametrize(
    "summary",
    [
        b"",
        normal_summary(1)[:-1],
        b"\x40" + normal_summary(1)[1:],
        normal_summary(1, reference=9999),
        normal_summary(1, local=math.nan),
    ],
)
def test_a_bad_summary_is_refused(summary):
    with pytest.raises(MalformedPacket):
        opened()[0].answer("a", summary, 1)


def test_nothing_is_published_for_an_empty_fleet():
    rounds = Rounds(STEADY, None)
    assert (rounds.tick(0, 0, 0), rounds.bulletin(), rounds.threshold) == ([], b"", None)


def test_a_round_closes_when_all_have_answered_and_the_next_opens():
    rounds, first = opened()
    for sensor in "aab":
        assert rounds.tick(20, 2, 4) == []
        rounds.answer(sensor, normal_summary(first.epoch), 20)
    closed, following = rounds.tick(21, 2, 4)
    assert (closed.closed_slot, closed.expected, closed.answers) == (21, 2, 2)
    assert closed.threshold == pytest.approx(NormalDist().inv_cdf(0.95), rel=0.03)
    heard = decode_bulletin(rounds.bulletin())
    assert (heard.epoch, heard.deadline_slot) == (first.epoch + 1, following.deadline_slot)
    assert (heard.threshold, heard.urgent) == (closed.threshold, False)


def test_absent_sensors_hold_nothing_up_and_late_answers_count():
    rounds, first = opened()
    empty, second = rounds.tick(first.deadline_slot, 2, 0)
    assert (empty.answers, empty.threshold) == (0, None)
    rounds.answer("a", normal_summary(first.epoch), first.deadline_slot + 1)
    closed, _ = rounds.tick(second.deadline_slot, 2, 20)
    assert (closed.answers, closed.late) == (0, 1)
    assert closed.threshold > 0


def test_the_papers_rule_averages_local_thresholds():
    rounds, first = opened(FleetSettings(rule="average"))
    for sensor, local in (("a", 1.0), ("b", 2.0)):
        rounds.answer(sensor, normal_summary(first.epoch, local=local), 1)
    assert rounds.tick(1, 2, 2)[0].threshold == 1.5


def test_an_operator_hastens_a_round_or_supersedes_one_with_answers():
    rounds, first = opened()
    rounds.open(1, 10)
    (hastened,) = rounds.tick(1, 2, 0)
    assert (hastened.epoch, hastened.deadline_slot) == (first.epoch, 11)
    rounds.answer("a", normal_summary(first.epoch), 2)
    rounds.open(3)
    closed, following = rounds.tick(3, 2, 0)
    assert (closed.answers, following.epoch) == (1, first.epoch + 1)
    assert decode_bulletin(rounds.bulletin()).urgent


def test_a_new_budget_is_learned_in_one_short_round():
    rounds, first = opened(sensors=1)
    rounds.answer("a", normal_summary(first.epoch), 1)
    rounds.tick(1, 1, 0)
    rounds.configure(FleetSettings(forecast="constant", budget=0.5))
    (asked,) = rounds.tick(2, 1, 0)
    rounds.answer("a", normal_summary(asked.epoch), 3)
    assert rounds.tick(3, 1, 1)[0].threshold == pytest.approx(NormalDist().inv_cdf(0.75), rel=0.1)


def test_a_restart_keeps_the_threshold_and_the_open_round():
    rounds, first = opened(sensors=1)
    rounds.answer("a", normal_summary(first.epoch), 1)
    _, second = rounds.tick(1, 1, 0)
    again = Rounds(STEADY, json.loads(json.dumps(rounds.state(), allow_nan=False)))
    assert (again.bulletin(), again.state()) == (rounds.bulletin(), rounds.state())
    assert again.tick(2, 1, 10**6) == []
    closed, _ = again.tick(second.deadline_slot, 1, 10**6)
    assert (closed.epoch, closed.threshold) == (second.epoch, pytest.approx(rounds.threshold, rel=0.05))


def test_the_brake_widens_the_threshold_of_an_open_round_and_lets_go():
    rounds, first = opened(FleetSettings(), sensors=1)
    rounds.answer("a", normal_summary(first.epoch), 1)
    rounds.tick(1, 1, 0)
    agreed = rounds.threshold
    moves = [round_ for slot in range(2, 9) for round_ in rounds.tick(slot, 1, 2 * slot)]
    assert moves[-1].closed_slot is None
    assert decode_bulletin(rounds.bulletin()).threshold == rounds.threshold > 1.5 * agreed
    assert any(round_.threshold for round_ in moves if round_.closed_slot is None)
    for slot in range(9, 300):
        rounds.tick(slot, 1, 16)
    assert rounds.threshold < 1.25 * agreed


def test_wild_sensors_are_named_and_left_out():
    rounds, first = opened(sensors=1000)
    for sensor in range(1000):
        loud = {"wild": True, "reference": 40} if sensor < 300 else {}
        rounds.answer(f"{sensor:03}", normal_summary(first.epoch, **loud), 1)
    closed, _ = rounds.tick(1, 1000, 0)
    assert closed.wild == tuple(f"{sensor:03}" for sensor in range(MAX_WILD_NAMES))
    assert closed.threshold < 2


@pytest.mark.parametrize(("sensors", "optimum"), [(2, 1.049116), (10, 1.823397)])
def test_the_collision_threshold_follows_sensors_leaving(sensors, optimum):
    rounds, first = opened(FleetSettings(channel="collision"), sensors=30)
    for sensor in range(30):
        rounds.answer(str(sensor), normal_summary(first.epoch), 1)
    assert rounds.tick(1, 30, 0)[0].threshold > 2.1
    for slot in range(2, 10):
        rounds.tick(slot, sensors, 0)
    assert rounds.threshold == pytest.approx(optimum, rel=0.02)


@pytest.mark.parametrize("answers", [0, 1])
def test_runaway_or_unanswered_rounds_do_not_flood_the_downlink(answers):
    rounds, _ = opened(FleetSettings(), sensors=1)
    for _ in range(answers):
        rounds.answer("a", normal_summary(1), 0)
    bulletins = sum(bool(rounds.tick(slot, 1, slot)) for slot in range(1, 20_000))
    assert bulletins < 20_000 / 80


summaries = st.builds(
    Summary,
    st.integers(0, 4),
    st.integers(0, 2**32),
    st.integers(0, 2**16),
    st.integers(-MAX_REFERENCE, MAX_REFERENCE),
    st.lists(st.integers(0, FULL_SHARE), min_size=13, max_size=13),
    st.booleans(),
    st.booleans(),
    st.none() | st.floats(0, allow_infinity=False),
).map(encode_summary)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from([{}, {"channel": "collision"}, {"rule": "average"}, {"max_error": 1}]),
    st.lists(
        st.tuples(
            summaries | st.binary(max_size=50), st.integers(-5, 500), st.integers(0, 3), st.integers(0, 10**4)
        ),
        max_size=8,
    ),
)
def test_no_traffic_breaks_a_round(options, steps):
    rounds, slot = Rounds(FleetSettings(**options), None), 0
    for summary, slots, present, messages in steps:
        with contextlib.suppress(MalformedPacket):
            rounds.answer(str(present), summary, slot)
        rounds.tick(slot := slot + slots, present, messages)
        assert 0 <= (rounds.threshold or 0) < math.inf
        assert json.dumps(rounds.state(), allow_nan=False)
