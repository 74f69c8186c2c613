"""Spelling out bytes, damaging them, and what any decoded frame must satisfy."""

import math

from hypothesis import strategies as st

from hushwire.protocol import runs
from hushwire.protocol.forecast import value_at


def from_bits(text):
    """Zeros fill the last byte."""
    bits = text.replace(" ", "")
    bits += "0" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8)


def mutations(valid):
    patches = st.tuples(st.integers(0, len(valid)), st.binary(max_size=6), st.integers(0, 6))
    return patches.map(lambda patch: valid[: patch[0]] + patch[1] + valid[patch[0] + patch[2] :])


def check_usable(frame):
    """The service stores each run as it came, and decodes it again much later."""
    for part in frame.parts:
        if run := part.run:
            assert runs.decode_run(part.payload) == run
            values = run.values()
            assert (len(values), sum(map(math.isfinite, values))) == (run.slots, run.readings)
            if run.forecast:
                path = run.forecast.path(run.last_reading)
                assert all(math.isfinite(value_at(path, age)) for age in range(130))
