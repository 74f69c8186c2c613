"""What MQTT costs on the wire, as a mobile network bills it: IPv4, TCP and TLS, in both directions."""

import math

TCP_BYTES = 52
"""The headers of one packet, with TCP's time stamps."""
TLS_RECORD_BYTES = 22
SEGMENT_BYTES = 1400
TCP_SESSION_BYTES = 900
"""Opening a connection, logging in to the broker, and closing."""
TLS_HANDSHAKE_BYTES = 3200
"""With one certificate. A longer chain costs more, which a live agent learns from the kernel."""
FAILED_DIAL_BYTES = 480
"""A name lookup, or the up to eight packets with which Linux tries an address that does not answer."""


def mqtt_bytes(topic: str, payload_bytes: int) -> int:
    """The size of a QoS 0 publish in MQTT 3.1.1: type, remaining length, topic and payload."""
    remaining = 2 + len(topic) + payload_bytes
    return 1 + math.ceil(remaining.bit_length() / 7) + remaining


def wire_bytes(topic: str, payload_bytes: int, *, tls: bool = True) -> int:
    """A publish with its headers, and TCP's acknowledgement of it."""
    size = mqtt_bytes(topic, payload_bytes) + TLS_RECORD_BYTES * tls
    return size + 2 * TCP_BYTES * math.ceil(size / SEGMENT_BYTES)


def ping_bytes(*, tls: bool = True) -> int:
    """A ping, its answer, and TCP's acknowledgement of that."""
    return 3 * TCP_BYTES + 2 * (2 + TLS_RECORD_BYTES * tls)


def session_bytes(*, tls: bool = True) -> int:
    return TCP_SESSION_BYTES + TLS_HANDSHAKE_BYTES * tls
