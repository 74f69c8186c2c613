"""One Modbus connection, shared by its sensors. Importing this needs the `modbus` extra."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pymodbus import FramerType, ModbusException
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.pdu import ModbusPdu, PDUexception

from hushwire_agent.sources.errors import ReadError

# It would log every failed read, and the agent reports each cause itself.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

REST_TIMEOUTS = 3
"""A silent device is left alone for this many timeouts. Its other sensors then cost the bus no time, and
a late RTU reply, which does not say what it answers, is not taken for the next register's."""

_KEPT_OPEN = threading.Semaphore(32)
"""An open TCP client holds a thread and some descriptors. Beyond these, a connection lasts for one read."""

_REFUSALS = {
    1: "it does not have this table",
    2: "it has no such address; addresses count from 0, so 40001 is holding register 0",
    3: "it does not take this request; check type",
    4: "it has failed",
    6: "it is busy",
    10: "the gateway has no path to it",
    11: "it does not answer the gateway",
}


class TcpLine(NamedTuple):
    host: str
    port: int
    framing: str
    reply_timeout_s: float

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    def client(self) -> ModbusTcpClient:
        framer = FramerType.RTU if self.framing == "rtu" else FramerType.SOCKET
        return ModbusTcpClient(
            self.host, port=self.port, framer=framer, timeout=self.reply_timeout_s, retries=0
        )

    def why_unreachable(self) -> str:
        return f"cannot connect to {self}; check host and port, and that Modbus TCP is enabled"


class SerialLine(NamedTuple):
    path: Path
    baud: int
    parity: str
    stop_bits: int
    reply_timeout_s: float

    def __str__(self) -> str:
        return str(self.path)

    def client(self) -> ModbusSerialClient:
        return ModbusSerialClient(
            str(self.path),
            baudrate=self.baud,
            parity=self.parity[0].upper(),
            stopbits=self.stop_bits,
            timeout=self.reply_timeout_s,
            retries=0,
        )

    def why_unreachable(self) -> str:
        """pymodbus does not say."""
        if not self.path.exists():
            return f"there is no {self}; check that the adapter is plugged in"
        if not os.access(self.path, os.R_OK | os.W_OK):
            return f"this user may not open {self}; add it to the port's group, usually dialout"
        return f"{self} is held by another program or agent, or is no serial port with these settings"


class Bus:
    """Connects at a read, and again after any failure. One request is under way at a time."""

    def __init__(self, line: TcpLine | SerialLine, clock: Callable[[], float]) -> None:
        self.line = line
        self._clock = clock
        self._lock = threading.Lock()
        self._client = line.client()
        self._kept_open = _KEPT_OPEN.acquire(blocking=False)
        self._resting: dict[int, tuple[float, str]] = {}

    def read(self, device_id: int, table: str, address: int, count: int) -> list[int]:
        """`count` registers or bits."""
        device = f"device {device_id} on {self.line}"
        with self._lock:
            until, cause = self._resting.get(device_id, (None, ""))
            if until is not None and self._clock() < until:
                raise ReadError(cause)
            try:
                reply = self._ask(device_id, table, address, count)
            except (ReadError, ModbusException, OSError) as error:
                self._client.close()
                cause = f"no valid reply from {device}; check device_id, the wiring and the line's settings"
                cause = str(error) if isinstance(error, ReadError) else cause
                self._resting[device_id] = self._clock() + REST_TIMEOUTS * self.line.reply_timeout_s, cause
                raise ReadError(cause) from None
            if not self._kept_open:
                self._client.close()
        if isinstance(reply, PDUexception):
            cause = _REFUSALS.get(reply.exception_code, f"exception {reply.exception_code}")
            raise ReadError(f"{device} refused {table} {address}: {cause}")
        # Bits come padded to a whole byte.
        values = reply.registers if table in ("holding", "input") else list(map(int, reply.bits[:count]))
        if len(values) != count:
            raise ReadError(f"{device} sent {len(values)} values where {count} were asked for")
        return list(values)

    def close(self) -> None:
        with self._lock:
            self._client.close()
            if self._kept_open:
                self._kept_open = False
                _KEPT_OPEN.release()

    def _ask(self, device_id: int, table: str, address: int, count: int) -> ModbusPdu:
        client, was_open = self._client, self._client.connected
        if not client.connect():
            raise ReadError(self.line.why_unreachable())
        request = {
            "holding": client.read_holding_registers,
            "input": client.read_input_registers,
            "coil": client.read_coils,
            "discrete": client.read_discrete_inputs,
        }[table]
        try:
            return request(address, count=count, device_id=device_id)
        except ModbusException:
            if client.connected or not was_open:
                raise
        # A device that has restarted, or has forgotten an idle connection, resets it at the next request.
        return self._ask(device_id, table, address, count)
