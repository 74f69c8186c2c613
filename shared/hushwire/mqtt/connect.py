"""Opening one connection to the MQTT broker, and saying why when that fails."""

import select
import socket
import ssl
import sys
import time
import zlib
from enum import Enum
from pathlib import Path
from typing import ClassVar, Self

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import Field, model_validator

from hushwire.config import Host, Strict, secret
from hushwire.errors import InputError
from hushwire.mqtt import kernel
from hushwire.protocol import costs
from hushwire.protocol.frames import Message
from hushwire.protocol.limits import CLIENT_ID_BYTES, LONGEST_KEEPALIVE_S

CONNECT_TIMEOUT_S = 15.0
UNDELIVERED_TIMEOUT_S = 120
"""A connection whose data goes unacknowledged for this long is dead, however long its keepalive."""


class LinkError(ConnectionError):
    """The broker cannot be used just now. The message names the cause, and `wire_bytes` what trying cost."""

    def __init__(self, cause: str, wire_bytes: int) -> None:
        super().__init__(cause)
        self.wire_bytes = wire_bytes


class KeepaliveRefused(LinkError):
    """The broker may accept a shorter keepalive. MQTT 3.1.1 gives it no way to say so."""


class Fate(Enum):
    """What a broker did with a message, by MQTT 5's reason codes."""

    DELIVERED = 0x00
    UNHEARD = 0x10
    DENIED = 0x87


class BrokerConfig(Strict):
    """The password comes from `password_file` or HUSHWIRE_MQTT_PASSWORD. Naming a certificate implies TLS."""

    password_variable: ClassVar[str] = "HUSHWIRE_MQTT_PASSWORD"

    host: Host = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65_535)
    username: str | None = None
    password_file: Path | None = None
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.password_file and not self.username:
            raise ValueError("password_file needs username")
        return self

    @property
    def secure(self) -> bool:
        return self.tls or self.ca_file is not None or self.cert_file is not None


class Dialler:
    """Makes connections. Bad secrets and certificate files are refused here, before the first attempt."""

    def __init__(self, config: BrokerConfig, client_id: str, will: Message | None = None) -> None:
        self._config, self._client_id, self._will = config, _fitted(client_id), will
        self._port = config.port or (8883 if config.secure else 1883)
        self._password = secret(config.password_file, config.password_variable)
        self._tls = _tls_context(config) if config.secure else None
        self.address = f"{config.host}:{self._port}"

    def dial(self, keepalive_s: int, protocol: MQTTProtocolVersion = paho.MQTTv311) -> paho.Client:
        """A client that the broker has accepted, with no network thread. Raises LinkError."""
        client = paho.Client(CallbackAPIVersion.VERSION2, self._client_id, protocol=protocol)
        client.connect_timeout = CONNECT_TIMEOUT_S
        if self._config.username:
            client.username_pw_set(self._config.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        if self._will:
            client.will_set(self._will.topic, self._will.payload, retain=self._will.retain)
        answers: list[ReasonCode] = []
        client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.append(reason)
        client.on_socket_open = lambda _client, _data, connection: _tune(connection)
        spent: list[int] = []
        client.on_socket_close = lambda _client, _data, connection: spent.append(
            kernel.final_bytes(connection)
        )
        try:
            client.connect(self._config.host, self._port, keepalive_s)
            answer = _await_answer(client, answers)
        except OSError as error:
            cause = f"cannot reach the broker at {self.address}: {_cause(error)}"
            if isinstance(error, LinkError):
                spent.append(error.wire_bytes)
            raise LinkError(cause, sum(spent) or costs.FAILED_DIAL_BYTES) from error
        if answer is None or answer.is_failure:
            client.disconnect()
            # Mosquitto blames the client id. Another broker may give any reason, or just hang up.
            is_long = keepalive_s > LONGEST_KEEPALIVE_S or answer == "Client identifier not valid"
            kind = KeepaliveRefused if is_long else LinkError
            raise kind(f"the broker at {self.address} {self._refusal(answer)}", sum(spent))
        client.on_socket_close = None
        return client

    def trace(self, message: Message) -> Fate | None:
        """Publish over MQTT 5, since 3.1.1 reports even a denied message as a success.

        None if the broker does not say, as when it speaks only 3.1.1.
        """
        try:
            client = self.dial(60, paho.MQTTv5)
        except LinkError:
            return None
        answers: list[ReasonCode] = []
        client.on_publish = lambda _client, _data, _id, reason, _properties: answers.append(reason)
        client.publish(message.topic, message.payload, qos=1)
        answer = _await_answer(client, answers)
        client.disconnect()
        return next((fate for fate in Fate if answer == fate.value), None)

    def _refusal(self, answer: ReasonCode | None) -> str:
        if answer is None and self._tls:
            return "closed the connection after the TLS handshake; it may need another client certificate"
        if answer is None:
            return "gave no MQTT answer; if this port speaks TLS, set tls = true or ca_file"
        if answer in ("Not authorized", "Bad user name or password"):
            return (
                "refused the user name or password" if self._config.username else "needs a user and password"
            )
        if answer == "Client identifier not valid":
            return f"refused the client id {self._client_id!r}, or takes only a very short keepalive_s"
        return f"refused the connection: {answer}"


class _TlsSocket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        """paho would wait a whole keepalive for this, and drop the socket uncounted if it failed."""
        self.settimeout(CONNECT_TIMEOUT_S)
        try:
            super().do_handshake(block)
        except OSError as error:
            with self:
                raise LinkError(_cause(error), kernel.final_bytes(self)) from error


def _fitted(client_id: str) -> str:
    """Two names of 64 characters make an id that is too long for some brokers."""
    if len(client_id) <= CLIENT_ID_BYTES:
        return client_id
    digest = f":{zlib.crc32(client_id.encode()):08x}"
    return client_id[: CLIENT_ID_BYTES - len(digest)] + digest


def _tls_context(config: BrokerConfig) -> ssl.SSLContext:
    path = config.ca_file
    try:
        context = ssl.create_default_context(cafile=path)
        if path := config.cert_file:
            context.load_cert_chain(path, config.key_file, password="")  # never prompt for a pass phrase
    except OSError as error:
        raise InputError(f"cannot load the TLS certificate {path} or its key: {error.strerror}") from error
    if config.ca_file:
        # From 3.13 Python wants extensions that an authority made as Mosquitto's manual says does not have.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.sslsocket_class = _TlsSocket
    return context


def _tune(connection: object) -> None:
    assert isinstance(connection, socket.socket)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if sys.platform == "linux":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, UNDELIVERED_TIMEOUT_S * 1000)


def _await_answer(client: paho.Client, answers: list[ReasonCode]) -> ReasonCode | None:
    """Read until a callback has put something in `answers`, the connection ends or the time is up."""
    if (connection := client.socket()) is None:
        return None
    poller = select.poll()  # paho's own loop uses select(), which fails past descriptor 1024
    poller.register(connection, select.POLLIN)
    deadline = time.monotonic() + CONNECT_TIMEOUT_S
    while not answers and client.socket() and poller.poll(max(0, deadline - time.monotonic()) * 1000):
        client.loop_read()
    return answers[0] if answers else None


def _cause(error: Exception) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"its TLS certificate is not trusted ({error.verify_message}); check ca_file, host and date"
            )
        case ssl.SSLError() | ConnectionResetError():
            return f"the TLS handshake failed ({error.strerror}); check that this port speaks TLS"
        case socket.gaierror():
            return "the host name is unknown"
        case TimeoutError():
            return f"it did not answer within {CONNECT_TIMEOUT_S:g} s"
        case ConnectionRefusedError():
            return "nothing listens on that port"
    return str(error)
