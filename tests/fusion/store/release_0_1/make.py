"""Makes the files beside it: databases that release 0.1 wrote, and its own REST answers about them.

Run it in a checkout of commit 731ab05, with that commit's folders on PYTHONPATH:

    PYTHONPATH=.:shared:sensor_agent:fusion_service:testbed python PATH/TO/make.py
"""

import gzip
import json
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from fastapi.testclient import TestClient
from tests.rig import Rig, eventually

from hushwire_fusion.api.app import create_app
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import FusionConfig
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.reader import Reader
from tests import postgres

HERE = Path(__file__).parent
ASKED = {"room": ["wave", "noisy", "flaky"], "paper": ["c0", "c1"], "wide": ["w000", "w257", "w299"]}


def synthetic(names, **more):
    return {name: {"kind": "synthetic", "sensor_seed": k} | more for k, name in enumerate(names)}


def live_through_faults(rig):
    rig.fleet("room", period_s=0.05, heartbeat_slots=12, unit="°C")
    rig.fleet("paper", period_s=0.1, forecast="constant", rule="average", budget=0.3)
    rig.fleet("wide", period_s=2, budget=0.5)
    rig.fleet("tank", mode="sums", period_s=0.2, window=2)
    (flaky := rig.folder / "flaky").write_text("7.25")
    sensors = synthetic(["wave"], period_slots=80) | synthetic(["noisy"], noise=1.0)
    room = rig.agent_process("room", "pi", sensors | {"flaky": {"kind": "file", "path": flaky}})
    rig.agent_process("paper", "pi", synthetic(ASKED["paper"]))
    wide = rig.agent_process("wide", "hub", synthetic(f"w{k:03}" for k in range(300)))
    rig.agent_process("tank", "probes", synthetic(f"p{k}" for k in range(8)))
    eventually(lambda: len(rig.states("room")) == 3 and rig.get("/tank/signal")["points"])
    steps = flaky.unlink, lambda: flaky.write_text("8.5"), room.stop, room.start, room.kill, room.start
    for step in (wide.kill, *steps, rig.service.kill, rig.service.start):
        time.sleep(3)
        step()
    eventually(lambda: rig.states("room")["wave"] in ("measured", "inferred"))
    time.sleep(3)
    rig.service.stop()  # the open windows join the backlog


def answers(location):
    """From the release's routes, with no owner at work, so that they describe just what is stored."""
    engine, now = open_database(location), time.time()
    app = create_app(FusionConfig(), Backend(Catalogue(engine), Reader(engine), None, lambda: now))
    paths = ["/tank/signal?limit=10000", *(f"/{fleet}" for fleet in [*ASKED, "tank"])]
    for fleet, sensors in ASKED.items():
        routes = "history?limit=10000&start=1970-01-01", "history?step_s=0.35", "readings?limit=10000"
        paths += [f"/{fleet}/rounds", *(f"/{fleet}/sensors/{s}/{route}" for s in sensors for route in routes)]
    client = TestClient(app, "http://localhost")
    found = {path: client.get(f"/v1/fleets{path}").raise_for_status().json() for path in paths}
    engine.dispose()
    return {"now": now, "answers": found}


def make(kind, folder, location):
    with Rig(folder, config={"database": location}) as rig:
        live_through_faults(rig)
    keep(f"{kind}.json.gz", json.dumps(answers(location)).encode())


def keep(name, data):
    (HERE / name).write_bytes(gzip.compress(data, mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        make("sqlite", Path(name), file := f"{name}/hushwire.db")
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        keep("sqlite.db.gz", Path(file).read_bytes())
    with tempfile.TemporaryDirectory() as name, postgres.Server() as server:
        make("postgresql", Path(name), server.url)
        dump = [postgres.PROGRAMS / "pg_dump", "--no-owner", "--rows-per-insert=1000", server.url]
        keep("postgresql.sql.gz", subprocess.check_output(dump))
