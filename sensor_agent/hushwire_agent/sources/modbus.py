"""A register or a bit of a Modbus device, over TCP or a serial line."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hushwire.config import Host
from hushwire.errors import InputError
from hushwire_agent.sources.feeds import Feeds
from hushwire_agent.sources.numbers import number
from hushwire_agent.sources.source import Blocking, Source

_SERIAL_KEYS = {"baud", "parity", "stop_bits"}
_TCP_KEYS = {"port", "framing"}
_REGISTER_KEYS = {"type", "word_order", "byte_order", "bit"}

Table = Literal["holding", "input", "coil", "discrete"]
Order = Literal["big", "little"]


class Modbus(Blocking):
    """`table` and `type` have no defaults, since a wrong guess at either still gives a number."""

    kind: Literal["modbus"] = "modbus"
    host: Host | None = None
    port: int = Field(default=502, ge=1, le=65_535)
    framing: Literal["tcp", "rtu"] = "tcp"
    serial: Path | None = None
    baud: int = Field(default=9600, ge=50, le=4_000_000)
    parity: Literal["none", "even", "odd"] = "none"
    stop_bits: Literal[1, 2] = 1
    reply_timeout_s: float = Field(default=1.0, gt=0, le=60)

    device_id: int = Field(default=1, ge=0, le=255)
    table: Table
    address: int = Field(ge=0, le=65_535)
    type: Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"] | None = None
    word_order: Order = "big"
    byte_order: Order = "big"
    bit: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _check_connection(self) -> Self:
        if (self.host is None) == (self.serial is None):
            raise ValueError("set either host, for Modbus TCP, or serial, for Modbus RTU")
        if stray := self.model_fields_set & (_SERIAL_KEYS if self.host else _TCP_KEYS):
            raise ValueError(f"{min(stray)} does not go with {'host' if self.host else 'serial'}")
        if self.device_id == 0 and (self.serial or self.framing == "rtu"):
            raise ValueError("device_id 0 is the broadcast, which no device answers")
        return self

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if self.table in ("coil", "discrete"):
            if stray := self.model_fields_set & _REGISTER_KEYS:
                raise ValueError(f"{min(stray)} is for registers, and this table holds single bits")
        elif self.type is None:
            raise ValueError('a register needs its type, such as "int16", "uint32" or "float32"')
        elif self.bit is not None and (self.type.startswith("float") or self.bit >= 16 * self._count):
            raise ValueError(f"a {self.type} has no bit {self.bit}")
        if self.address + self._count > 65_536:
            raise ValueError(f"a {self.type} at {self.address} runs past the last address")
        return self

    @property
    def _count(self) -> int:
        return np.dtype(self.type).itemsize // 2 if self.type else 1

    def open(self, feeds: Feeds) -> Source:
        from hushwire_agent.sources.modbus_bus import Bus, SerialLine, TcpLine

        line: SerialLine | TcpLine
        if self.serial:
            line = SerialLine(self.serial, self.baud, self.parity, self.stop_bits, self.reply_timeout_s)
            place = os.path.realpath(self.serial)
        else:
            line = TcpLine(str(self.host), self.port, self.framing, self.reply_timeout_s)
            place = str(line)
        bus = feeds.share((Bus, place), lambda: Bus(line, feeds.clock))
        if bus.line[1:] != line[1:]:
            keys = [key for key in line._fields[1:] if getattr(line, key) != getattr(bus.line, key)]
            raise InputError(f"the sensors on {line} must agree on {' and '.join(keys)}")

        def read(slot: int) -> float:
            return self.calibrate(
                self.decode(bus.read(self.device_id, self.table, self.address, self._count))
            )

        return Source(read, self.timeout_s, bus=bus)

    def decode(self, words: Sequence[int]) -> float:
        if self.type is None:
            return float(words[0])
        ordered = words if self.word_order == "big" else words[::-1]
        data = struct.pack(f"{'>' if self.byte_order == 'big' else '<'}{len(words)}H", *ordered)
        value = np.frombuffer(data, np.dtype(self.type).newbyteorder(">"))[0]
        return number(value if self.bit is None else int(value) >> self.bit & 1)
