"""What recording a destination's debt costs ingestion, and how fast history reaches real servers."""

import shutil
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.measure import table
from hushwire.settings import FleetSettings
from hushwire_fusion.config import InfluxConfig
from hushwire_fusion.outputs.influxdb import InfluxOutput
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.owed import OwedLog
from hushwire_fusion.store.writer import Writer
from tests.support.destinations import Influx, Victoria
from tests.support.rows import changes, row, settle
from tests.support.scripted import run_of

OUTPUTS = ["influxdb"]
SHAPES = {"a long past": (10, 25, 4000), "a run from each sensor": (5000, 1, 10)}
"""Sensors, runs of each, and readings in a run."""


@contextmanager
def new_store():
    with tempfile.TemporaryDirectory() as folder:
        engine = open_database(f"{folder}/hushwire.db")
        yield Path(folder), engine, Catalogue(engine).put("site", FleetSettings(unit="°C"), 0)
        engine.dispose()


def readings(sensors, runs, slots):
    walk = np.random.default_rng(1).normal(0, 0.1, slots).cumsum().round(2)
    run, end = run_of(walk.tolist()), int(time.time())
    return changes({sensor: [row(end - k * slots, run) for k in range(runs)] for sensor in range(sensors)})


def recording(outputs):
    batch, commits = readings(10_000, 1, 10), 20
    with new_store() as (_, engine, fleet), engine.connect() as connection:
        log, began_s = OwedLog(connection, outputs), time.process_time()
        for _ in range(commits):
            log.add(fleet.id, batch)
            connection.commit()
        return len(outputs), (time.process_time() - began_s) / commits / len(batch.runs) * 1e6


def delivery(kind, shape):
    sensors, runs, slots = SHAPES[shape]
    with new_store() as (folder, engine, fleet), kind(folder) as server:
        config = InfluxConfig(kind="influxdb", url=server.url)
        output = InfluxOutput(config, engine, SimpleNamespace(owned={fleet.name}))
        output.deliver()
        with closing(Writer(engine, OUTPUTS)) as writer:
            writer.write(fleet.id, readings(sensors, runs, slots))
            settle(writer, fleet, range(sensors))
        began_s, began_cpu_s = time.perf_counter(), time.process_time()
        while output.deliver():
            assert not output.sender.problem, output.sender.problem
        wall_s, cpu_s = time.perf_counter() - began_s, time.process_time() - began_cpu_s
        sent = output.sender.sent
        assert sent == sensors * runs * slots
        # A running service also rests for as long as it has computed.
        return kind.program, shape, sent, sent / cpu_s, sent / (wall_s + cpu_s)


def main(_data):
    table("Recording what is owed", ["Destinations", "CPU µs a run"], map(recording, ([], OUTPUTS)))
    table(
        "Delivering history",
        ["Server", "Owed", "Readings", "Readings a CPU second", "Readings a second, with rests"],
        (
            delivery(kind, shape)
            for kind in (Influx, Victoria)
            if shutil.which(kind.program)
            for shape in SHAPES
        ),
    )
