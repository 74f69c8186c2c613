"""Whole REST answers from SQLite. The peer for history is a plain table with a row for each reading."""

import csv
import io
import json
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.inputs import fill, walks
from benchmarks.measure import Cost, growth_table, median_s
from benchmarks.plant import FLEET, Plant
from benchmarks.solver import problem
from tests.support.rig import eventually

REPEATS = 3
RESTS = 5
"""The service reuses a pass over a fleet for four times as long as it took. A longer rest defeats that."""

_DAILY = (
    "SELECT time / 86400, min(value), max(value), avg(value), sum(value), count(*) FROM readings GROUP BY 1"
)
_ALL = "SELECT strftime('%Y-%m-%dT%H:%M:%SZ', time, 'unixepoch'), value FROM readings"


def main(data: Path | None) -> None:
    growth_table("Request", jobs)


def jobs(scale):
    slots = 50_000 * scale

    def prepare(store):
        fill(store, "long", 1, slots)
        fill(store, "wide", 100 * scale, 7 * 1440)

    with Plant(200 * scale, 5, prepare=prepare, alarm_above=0) as plant:
        plant.crowd.enrol()
        plant.crowd.flood(plant.fresh_frames())
        http, fleet = plant.rig.http, f"/v1/fleets/{FLEET}"

        def median(work, rests=0):
            costs = []
            for _ in range(REPEATS):
                costs.append(plant.cost(work))
                time.sleep(rests * costs[-1].seconds)
            return Cost(statistics.median(c.seconds for c in costs), max(c.peak_mb for c in costs))

        def lines(path, **params):
            return http.get(path, params=params | {"format": "csv"}).raise_for_status().text.count("\n") - 1

        def listing(path, key, rows, limit=10_000, rests=0, **params):
            def read():
                found, cursor = [], {}
                while True:
                    page = http.get(path, params=params | cursor | {"limit": limit}).raise_for_status().json()
                    found += page[key]
                    if page["next"] is None:
                        break
                    cursor = {"after": page["next"]}
                assert len(found) >= rows

            return median(read, rests)

        eventually(lambda: lines("/v1/alarms", state="open") == plant.sensors)
        yield "estimates, 1,000 sensors", listing(f"{fleet}/estimates", "estimates", plant.sensors)
        yield "their 200 agents", listing("/v1/agents", "agents", plant.crowd.agents, limit=1000, rests=RESTS)
        yield "their 1,000 alarms", listing("/v1/alarms", "alarms", plant.sensors, state="open")
        yield "their metrics", median(lambda: http.get("/metrics").raise_for_status(), RESTS)

        names = iter(f"s{number:06}" for number in range(REPEATS))
        yield "renaming one", median(lambda: rename(http, f"{fleet}/sensors", next(names)))

        sensor, (export_s, daily_s) = "/v1/fleets/long/sensors/s0", plain_table_s(slots)
        assert lines(f"{sensor}/readings") == slots
        yield "50,000 readings as CSV", median(lambda: lines(f"{sensor}/readings"))._replace(peer_s=export_s)
        days = listing(f"{sensor}/aggregates", "aggregates", slots // 1440)
        yield "their daily aggregates", days._replace(peer_s=daily_s)
        yield "those of 100 sensor-weeks", listing("/v1/fleets/wide/aggregates", "aggregates", 700 * scale)

        A, _, y = problem(np.random.default_rng(scale), 10_000 * scale, 4)
        body = json.dumps({"A": A.tolist(), "y": y.tolist()})
        solving = median(lambda: http.post("/v1/solve", content=body).raise_for_status())
        yield "solve, 10,000 × 4", solving._replace(peak_mb="")  # a worker process has that memory


def rename(http, path, name):
    http.patch(f"{path}/{name}", json={"name": f"new-{name}"}).raise_for_status()
    http.get(f"{path}/new-{name}").raise_for_status()


def plain_table_s(slots):
    walk = walks(slots, 1)["s0"]
    with closing(sqlite3.connect(":memory:")) as table:
        table.execute("CREATE TABLE readings (time INTEGER PRIMARY KEY, value REAL)")
        times_s = walk.index.as_unit("s").asi8.tolist()
        table.executemany("INSERT INTO readings VALUES (?, ?)", zip(times_s, walk, strict=True))
        return (
            median_s(lambda: csv.writer(io.StringIO()).writerows(table.execute(_ALL)), REPEATS),
            median_s(lambda: table.execute(_DAILY).fetchall(), REPEATS),
        )
