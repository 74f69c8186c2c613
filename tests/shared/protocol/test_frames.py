import contextlib
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import MalformedPacket
from hushwire.protocol import frames, runs
from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.frames import Ack, Frame, Part, decode_ack, decode_frame, encode_ack, encode_frame
from hushwire.protocol.rounds import Decision, Summary
from hushwire.protocol.runs import Run
from tests.support.wire import check_usable, from_bits, mutations

TICKS = 0x0A0B0C0D
NOW = TICKS / 100

_RUN = runs.runs_of([21.5, math.nan, 21.7, 1 / 3])[0]._replace(forecast=Forecast(0.25, Limit.PLAN, [3, -1]))
_PARTS = [frames.part_of(0, 0, _RUN, cause=True), frames.part_of(4, -1, runs.coarsened(_RUN, 4))]
_SUMMARY = Summary(90, -7, [80, 70, 50, 40, 20, 10, 9, 8, 4, 2, 0, 0], wild=True, local=0.3)
FRAME = Frame(3, 9, TICKS, [*_PARTS, Part(4, 70_000, b"old event", None)], [(4, _SUMMARY)], wants_ack=True)
ACK = Ack(3, TICKS, [(65_535, 2), (7, 1000)], [Decision(), Decision(0.0), Decision(1.5e-7, 40, asking=True)])


def test_a_frame_has_these_bytes():
    frame = Frame(3, 0x0102, TICKS, [frames.part_of(2, 1, Run(0), cause=True)], [], wants_ack=True)
    # One part and no summary; the part's channel, age and kind; and its run.
    payload = bytes.fromhex("41 03 0102 0a0b0c0d") + from_bits("010 1  011 011 010") + b"\x00\x80"
    assert (encode_frame(frame), decode_frame(payload, NOW)) == (payload, frame)


def test_an_acknowledgement_has_these_bytes():
    ack = Ack(3, TICKS, [(0x0102, 5)], [Decision(0.25, asking=True)])
    # One row and one decision; the row's first frame and length; the threshold, fleet's size and asking.
    body = from_bits("010 010  0000000100000010 10101  0011001 0101 1 1")
    payload = bytes.fromhex("40 03 0a0b0c0d") + body
    assert (encode_ack(ack), decode_ack(payload, NOW)) == (payload, ack)


@given(st.integers(0, 2**40), st.integers(-(2**31) + 2, 2**31 - 2))
def test_both_survive_the_wire_at_any_date_and_248_days_off(ticks, distance):
    frame, ack, now = FRAME._replace(ticks=ticks), ACK._replace(ticks=ticks), (ticks + distance) / 100
    assert decode_frame(encode_frame(frame), now) == frame
    assert decode_ack(encode_ack(ack), now) == ack


def of_runs(count, run):
    return encode_frame(Frame(0, 0, 0, [frames.part_of(0, 0, run)] * count))


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "cannot have 0 bytes"),
        (b"\x40" + bytes(frames.MOST_FRAME_BYTES), "cannot have 100,001 bytes"),
        (b"\x22" + bytes(12), "first byte cannot be 0x22"),
        (encode_frame(FRAME) + b"\x00", "goes on after its last run"),
        (of_runs(frames.MOST_FRAME_PARTS + 1, Run(0)), "more than 20,000 parts"),
        (of_runs(123, Run(runs.MOST_SLOTS)), "more than 500,000 slots"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_frame_names_its_fault(payload, cause):
    with pytest.raises(MalformedPacket, match=cause):
        decode_frame(payload, NOW)


@pytest.mark.parametrize(
    ("decode", "payload"),
    [(decode_frame, encode_frame(FRAME)), (decode_ack, encode_ack(ACK))],
    ids=["frame", "ack"],
)
def test_whatever_is_cut_short_is_refused(decode, payload):
    for size in range(len(payload)):
        with pytest.raises(MalformedPacket):
            decode(payload[:size], NOW)


@settings(max_examples=500)
@given(mutations(encode_frame(FRAME)) | st.binary(max_size=40).map(of_runs(1, Run(0))[:-2].__add__))
def test_a_damaged_frame_is_refused_or_usable(payload):
    with contextlib.suppress(MalformedPacket):
        check_usable(decode_frame(payload, NOW))


@settings(max_examples=300)
@given(mutations(encode_ack(ACK)))
def test_a_damaged_acknowledgement_is_refused_or_usable(payload):
    with contextlib.suppress(MalformedPacket):
        ack = decode_ack(payload, NOW)
        assert decode_ack(encode_ack(ack), NOW) == ack
        assert all(0 <= (decision.threshold or 0) < math.inf for decision in ack.decisions)
