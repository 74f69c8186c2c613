"""What Linux has counted on a connection."""

import socket
import struct
import sys

from hushwire.protocol.costs import TCP_BYTES

CAN_COUNT = sys.platform == "linux"
CLOSING_BYTES = 4 * TCP_BYTES
"""The packets that end a connection come after the last count."""

_COUNTS = struct.Struct("=128xQII56xQ")  # of struct tcp_info: bytes received, segments out and in, bytes sent
_IPV6_EXTRA_BYTES = 20


def wire_bytes(connection: object) -> int:
    """Both ways, with the headers of TCP and IP and with all that was sent twice. Zero on other systems."""
    if sys.platform != "linux" or not isinstance(connection, socket.socket):
        return 0
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _COUNTS.size)
    received, segments_out, segments_in, sent = _COUNTS.unpack(info.ljust(_COUNTS.size, b"\0"))
    header_bytes = TCP_BYTES + _IPV6_EXTRA_BYTES * (connection.family == socket.AF_INET6)
    return int(received + sent + (segments_out + segments_in) * header_bytes)


def final_bytes(connection: object) -> int:
    """What a connection that is about to close will have cost."""
    return wire_bytes(connection) + CLOSING_BYTES
