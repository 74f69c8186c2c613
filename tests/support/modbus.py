"""A real pymodbus server, on loopback or at the far end of two joined pseudo-terminals."""

import asyncio
import os
import threading
import tty

from pymodbus import FramerType
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from hushwire_testbed.processes import free_port


def device(number, holding, inputs=(0,), action=None):
    """Its coils alternate from on, and its discrete inputs from off."""
    bits = [[SimData(0, values=[first, not first] * 8, datatype=DataType.BITS)] for first in (True, False)]
    words = [[SimData(0, values=list(table), datatype=DataType.REGISTERS)] for table in (holding, inputs)]
    return SimDevice(number, (*bits, *words), action=action)


class Server:
    """`way` is "tcp", "rtu-over-tcp" or "serial". `options` are a source's keys for reaching it."""

    def __init__(self, way, devices):
        self._way, self._devices = way, devices
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._ends = [os.openpty() for _ in range(2 * (way == "serial"))]
        for (near, terminal), (far, _) in zip(self._ends, self._ends[::-1], strict=True):
            tty.setraw(terminal)
            self._loop.add_reader(near, lambda near=near, far=far: os.write(far, os.read(near, 512)))
        if self._ends:
            self.options = {"serial": os.ttyname(self._ends[0][1])}
        else:
            self.options = {"host": "127.0.0.1", "port": free_port(), "framing": way[:3]}

    def __enter__(self):
        self._thread.start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        for descriptor in sum(self._ends, ()):
            os.close(descriptor)

    def start(self):
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._loop).result()

    async def _listen(self):
        if self._ends:
            port = os.ttyname(self._ends[1][1])
            self._server = ModbusSerialServer(
                self._devices, port=port, baudrate=9600, ignore_missing_devices=True
            )
        else:
            framer = FramerType.SOCKET if self._way == "tcp" else FramerType.RTU
            address = ("127.0.0.1", self.options["port"])
            self._server = ModbusTcpServer(self._devices, address=address, framer=framer)
        await self._server.serve_forever(background=True)
