import math
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushwire.errors import MalformedPacket
from hushwire.protocol.sums import Bulletin, decode_sums, encode_sum, is_sum


def test_a_sum_is_four_little_endian_bytes():
    assert encode_sum(21.5) == b"\x00\x00\xac\x41"
    assert decode_sums(b"\x00\x00\xac\x41\x00\x00\x80\xbf").tolist() == [21.5, -1.0]


@given(st.binary(max_size=6) | st.floats(width=32).map(lambda value: struct.pack("<f", value)))
def test_only_one_finite_float_is_a_sum(payload):
    assert is_sum(payload) == (len(payload) == 4 and math.isfinite(struct.unpack("<f", payload)[0]))


def test_a_bulletin_has_these_bytes():
    payload = bytes.fromhex("01 0700000000000000 0000000000803540 00010000")
    assert Bulletin(7, 21.5, 256).encode() == payload
    assert Bulletin.decode(payload) == Bulletin(7, 21.5, 256)


@pytest.mark.parametrize(
    "payload", [b"", b"\x02" + Bulletin(7, 1.0, 9).encode()[1:], Bulletin(7, math.nan, 9).encode()]
)
def test_a_bad_bulletin_is_malformed(payload):
    with pytest.raises(MalformedPacket):
        Bulletin.decode(payload)
