"""The tightest limits among the hosted brokers, by their own documents. Every connection keeps to them."""

import math

LONGEST_KEEPALIVE_S = 1160
"""Azure Event Grid's."""
FILTERS_PER_PACKET = 8
"""AWS IoT Core's, as are the rest."""
FILTERS_PER_CONNECTION = 50
CLIENT_ID_BYTES = 128
MESSAGE_BYTES = 128_000


def keepalive_below(limit_s: float) -> int:
    """The longest of …, 2,320, 1,160, 580, 290, 145, … s that is under the limit, and at least 1.

    These steps fall just short of the common timeouts: 20, 10 and 5 minutes.
    """
    step_s = LONGEST_KEEPALIVE_S * 2.0 ** math.ceil(math.log2(limit_s / LONGEST_KEEPALIVE_S))
    while int(step_s) >= limit_s:
        step_s /= 2
    return max(1, int(step_s))
