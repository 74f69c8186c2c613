"""A site's sensors in a fake /sys. Each read gets a fresh value, and is noted."""

import os
import threading
import time
from contextlib import ExitStack, suppress
from itertools import accumulate, count
from random import Random
from typing import NamedTuple

FREEZER, FRIDGE = "28-00000a1b2c3d", "28-00000a1b2c4e"
DOOR, METER = "class/gpio/gpio529/value", "bus/counter/devices/counter0/count0/count"
_BME280 = "bus/iio/devices/iio:device0"


class Read(NamedTuple):
    time_s: float
    value: float


class Attribute:
    """A named pipe, which is replaced as soon as it is opened, so that each reader gets one value.

    `values` gives the kernel's text and the reading that it stands for.
    """

    def __init__(self, path, values):
        self.reads, self._path, self._values, self._closed = [], path, values, False
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(path, 0o644)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closed = True
        self._path.read_text()
        self._thread.join()

    def _serve(self):
        successor = self._path.with_name(f".{self._path.name}.next")
        while True:
            with suppress(BrokenPipeError), self._path.open("w") as pipe:
                if self._closed:
                    return
                os.mkfifo(successor, 0o644)
                successor.replace(self._path)
                text, reading = next(self._values)
                self.reads.append(Read(time.time(), reading))
                pipe.write(f"{text}\n")


class Sensors(ExitStack):
    """A BME280, two DS18B20s, a door and a meter's pulse counter. `attributes` has them by fleet and name.

    The names are those that `hushwire-agent init` gives, less the agent's. `freezer_c` can be set.
    """

    def __init__(self, sysfs, seed):
        super().__init__()
        self.freezer_c = -19
        air_c, damp, pressure, freezer, fridge, door, meter = (Random(f"{seed}{n}") for n in range(7))
        sources = {
            ("temperature", "bme280-temp"): (
                f"{_BME280}/in_temp_input",
                _thousandths(10 * round(100 * value) for value in _drift(air_c, 21, 0.02, 0.01)),
            ),
            ("humidity", "bme280-humidityrelative"): (
                f"{_BME280}/in_humidityrelative_input",
                _thousandths(round(1000 * value) for value in _drift(damp, 45, 0.1, 0.02)),
            ),
            ("pressure", "bme280-pressure"): (
                f"{_BME280}/in_pressure_input",
                map(_kilopascals, _drift(pressure, 100.8, 0.002, 0.002)),
            ),
            ("temperature", FREEZER): (
                f"bus/w1/devices/{FREEZER}/w1_slave",
                (_scratchpad(self.freezer_c + value) for value in _drift(freezer, 0, 0.04, 0.03)),
            ),
            ("temperature", FRIDGE): (
                f"bus/w1/devices/{FRIDGE}/w1_slave",
                map(_scratchpad, _drift(fridge, 4, 0.04, 0.03)),
            ),
            ("doors", "door"): (DOOR, ((n, n) for n in (int(door.random() < 0.01) for _ in count()))),
            ("meters", "meter"): (METER, _thousandths(accumulate(meter.randint(10, 30) for _ in count()))),
        }
        self.attributes = {
            key: self.enter_context(Attribute(sysfs / path, values))
            for key, (path, values) in sources.items()
        }
        (sysfs / _BME280 / "name").write_text("bme280\n")


def _drift(rng, level, step, noise):
    offset = 0
    while True:
        offset = 0.99 * offset + rng.gauss(0, step)
        yield level + offset + rng.gauss(0, noise)


def _thousandths(numbers):
    return ((number, number / 1000) for number in numbers)


def _kilopascals(value):
    """The chip counts in 256ths of a pascal, and the kernel shows nine decimals."""
    text = f"{round(value * 256_000) / 256_000:.9f}"
    return text, float(text)


def _scratchpad(degrees):
    sixteenths = round(16 * degrees)
    data = sixteenths.to_bytes(2, "little", signed=True).hex(" ") + " 4b 46 7f ff 0c 10 1c"
    millidegrees = int(sixteenths * 1000 / 16)
    return f"{data} : crc=1c YES\n{data} t={millidegrees}", millidegrees / 1000
