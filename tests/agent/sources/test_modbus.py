import asyncio
import gc
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hushwire.errors import InputError
from hushwire_agent.sources import Modbus, ReadError
from tests.support.modbus import Server, device
from tests.support.relay import Relay

HOLDING = [213, 0xFFF6, 0x41AA, 0x6666, 0x0001, 0x0002, 0x7FC0, 0x0000]
WORD = {"table": "holding", "address": 0, "type": "uint16"}
WAYS = ["tcp", "rtu-over-tcp", "serial"]


@pytest.fixture(autouse=True)
def no_collection_pauses():
    """The server runs in this process. A full collection of the suite's heap can outlast a short timeout."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=WAYS)
def server(request):
    with Server(request.param, [device(1, HOLDING, [7]), device(2, range(100, 140))]) as server:
        yield server


@pytest.fixture
def meter(server, open_source, feeds):
    return lambda **options: open_source(
        "modbus", feeds, **{"reply_timeout_s": 30} | server.options | options
    )


def test_every_table_and_layout(meter):
    for options, value in [
        ({"scale": 0.01}, 2.13),
        ({"address": 1, "type": "int16"}, -10),
        ({"address": 1}, 65_526),
        ({"address": 2, "type": "float32"}, 21.3),
        ({"address": 2, "type": "float32", "scale": 0.1}, 2.13),
        ({"address": 4, "type": "uint32"}, 0x0001_0002),
        ({"address": 4, "type": "uint32", "word_order": "little"}, 0x0002_0001),
        ({"address": 5, "byte_order": "little"}, 0x0200),
        ({"address": 5, "bit": 1}, 1),
        ({"table": "input"}, 7),
        ({"device_id": 2}, 100),
    ]:
        assert meter(**WORD | options).read(0) == value
    bits = [
        meter(table=table, address=address).read(0) for table in ("coil", "discrete") for address in (0, 1)
    ]
    assert bits == [1, 0, 0, 1]
    with pytest.raises(ReadError, match="not a finite number"):
        meter(table="holding", address=6, type="float32").read(0)
    with pytest.raises(ReadError, match="refused holding 40001: it has no such address"):
        meter(**WORD | {"address": 40_001}).read(0)


def test_sensors_take_turns_on_one_connection(meter):
    sources = [meter(**WORD | {"device_id": 2, "address": address}) for address in range(12)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda source: source.read(0), sources)) == list(range(100, 112))
    assert len({source.bus for source in sources}) == 1
    with pytest.raises(InputError, match="must agree on reply_timeout_s"):
        meter(**WORD, reply_timeout_s=2)


@pytest.mark.parametrize("way", WAYS)
def test_a_device_that_goes_away_is_a_fault_until_it_is_back(way, open_source, feeds, clock):
    with Server(way, [device(1, HOLDING)]) as server:
        source = open_source("modbus", feeds, **server.options, **WORD, reply_timeout_s=0.5)
        assert source.read(0) == 213
        server.stop()
        with pytest.raises(ReadError, match="no valid reply" if way == "serial" else "cannot connect"):
            source.read(1)
        server.start()
        clock.now = 2
        assert source.read(2) == 213


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_connection_that_the_device_has_forgotten_costs_no_reading(way, open_source, feeds):
    with (
        Server(way, [device(1, HOLDING)]) as server,
        Relay(("127.0.0.1", server.options["port"]), idle_s=0.5) as relay,
    ):
        source = open_source(
            "modbus", feeds, **server.options | {"port": relay.port}, **WORD, reply_timeout_s=0.5
        )
        assert source.read(0) == 213
        time.sleep(0.6)
        assert (source.read(1), relay.forgotten) == (213, 1)


def test_a_late_reply_is_not_taken_for_the_next_register(open_source, feeds, clock):
    release, asked = threading.Event(), []

    async def dawdle(_function, _start, address, *_):
        asked.append(address)
        await asyncio.to_thread(release.wait)

    with Server("serial", [device(1, HOLDING, action=dawdle)]) as server:
        options = server.options | WORD | {"reply_timeout_s": 0.3}
        for address in (0, 1):
            with pytest.raises(ReadError, match="no valid reply from device 1"):
                open_source("modbus", feeds, **options | {"address": address}).read(0)
            release.set()
        assert asked == [0]


def test_a_missing_adapter_is_named(open_source, feeds, tmp_path):
    with pytest.raises(ReadError, match=r"there is no .*ttyUSB0"):
        open_source("modbus", feeds, serial=tmp_path / "ttyUSB0", **WORD).read(0)


@given(st.integers(-(2**53), 2**53), st.sampled_from(["big", "little"]))
def test_a_whole_number_comes_back_exactly(value, order):
    words = struct.unpack(f"{'>' if order == 'big' else '<'}4H", value.to_bytes(8, order, signed=True))
    assert Modbus(host="h", table="input", address=0, type="int64", word_order=order).decode(words) == value


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": None}, "either host"),
        ({"host": "192.168..5"}, "between its dots"),
        ({"framing": "rtu", "device_id": 0}, "broadcast"),
        ({"baud": 19_200}, "baud does not go with host"),
        ({"type": None}, "needs its type"),
        ({"table": "coil"}, "type is for registers"),
        ({"bit": 16}, "no bit 16"),
        ({"address": 65_535, "type": "int32"}, "past the last address"),
    ],
)
def test_a_bad_config_names_its_cause(options, cause):
    with pytest.raises(ValidationError, match=cause):
        Modbus(**{"host": "127.0.0.1"} | WORD | options)


def test_a_plain_agent_imports_neither_extra():
    code = "import sys, hushwire_agent.runtime.loop; print({'pymodbus', 'gpiod'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"
