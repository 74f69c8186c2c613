"""The REST interface: whole pages, and how little a long solve or a large body delays other requests."""

import json
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.measure import median_s, table, timed
from hushwire_fusion.series import LAST_US
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.reader import Reader
from tests.support import postgres
from tests.support.rig import Rig, eventually
from tests.support.scripted import ScriptedFleet

SENSORS = 10_000
SLOTS = 365 * 1440
RUN_SLOTS = 240
BUSY_S = 4


def main(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        ScriptedFleet(rig, "wide").say([(f"s{i:05}", -1, float(i)) for i in range(SENSORS)])
        years = [year_row("SQLite", rig)]
        table("REST answers, median of five", ["Request", "Rows", "ms", "Times /healthz"], answers(rig))
        header = ["Meanwhile", "Median ms", "Worst ms"]
        table("A page of 50 estimates while the service solves", header, delays(rig))
    if postgres.PROGRAMS:
        with (
            tempfile.TemporaryDirectory() as folder,
            postgres.Server() as server,
            Rig(Path(folder), config={"database": server.url}) as rig,
        ):
            years.append(year_row("PostgreSQL", rig))
    table("A sensor's year at a minute, from the store", ["Store", "Readings", "Seconds"], years)


def year_row(store, rig):
    """The service takes the year over MQTT and packs it. Then it is read, and must be the same."""
    values = np.round(20 + np.cumsum(np.random.default_rng(0).normal(0, 0.05, SLOTS)), 2)
    runs = [
        ("s", end - SLOTS - 1, values[end - RUN_SLOTS : end].tolist())
        for end in range(RUN_SLOTS, SLOTS + 1, RUN_SLOTS)
    ]
    ScriptedFleet(rig, "long", period_s=60).say(runs)
    engine = open_database(str(rig.database))
    readings = Reader(engine).readings(Catalogue(engine).fleet("long"), 0)

    def year():
        return np.concatenate([part.value for part in readings.between(0, LAST_US)])

    eventually(lambda: np.array_equal(year(), values))
    days = rig.get("/long/sensors/s/aggregates", every="1d", tz="Europe/Berlin")["aggregates"]
    assert sum(day["readings"] for day in days) == SLOTS
    seconds = median_s(year)
    engine.dispose()
    return store, SLOTS, seconds


def answers(rig):
    history, aggregates = (f"/v1/fleets/long/sensors/s/{route}" for route in ("history", "aggregates"))
    requests = [
        ("Health", 1, "/healthz"),
        ("Estimates", 1000, "/v1/fleets/wide/estimates"),
        ("Estimates", SENSORS, f"/v1/fleets/wide/estimates?limit={SENSORS}"),
        ("History", 1000, history),
        ("History", 10_000, f"{history}?limit=10000"),
        ("History of a year, hourly", SLOTS // 60, f"{history}?limit=10000&step_s=3600&start=1970-01-01"),
        ("History of a year as CSV", SLOTS, f"{history}?format=csv"),
        ("Daily aggregates of a year", 366, f"{aggregates}?every=1d&tz=Europe/Berlin"),
        ("Aggregates of a year for a chart", 1000, f"{aggregates}?every=526m&tz=Europe/Berlin"),
        ("Readings of a year as CSV", SLOTS, "/v1/fleets/long/sensors/s/readings?format=csv"),
        ("Metrics", 3 * SENSORS, "/metrics"),
    ]
    floor_s = None
    for name, rows, path in requests:
        seconds = median_s(lambda path=path: rig.http.get(path).raise_for_status())
        floor_s = floor_s or seconds
        yield name, rows, 1000 * seconds, seconds / floor_s


def delays(rig):
    rng = np.random.default_rng(0)

    def solving(rows, columns):
        weights, values = rng.normal(size=(rows, columns)), rng.normal(size=rows)
        body = json.dumps({"A": weights.tolist(), "y": values.tolist(), "time_limit_s": BUSY_S}).encode()
        url = f"{rig.url}/v1/solve"
        return lambda: httpx.post(url, content=body, timeout=120, trust_env=False).raise_for_status()

    loads = {
        "Nothing": lambda: time.sleep(BUSY_S),
        "A solve with 16 unknowns": solving(500, 16),
        "A solve with a body of 30 MB": solving(285_000, 4),
    }
    with ThreadPoolExecutor(1) as pool:
        for name, load in loads.items():
            busy, times_ms = pool.submit(load), []
            while not busy.done():
                times_ms.append(1000 * timed(rig.get, "/wide/estimates", limit=50)[0])
                time.sleep(0.02)
            busy.result()
            yield name, statistics.median(times_ms), max(times_ms)
