"""The service under load, over Mosquitto and with durable storage: size, ingestion, rosters, takeover."""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import paho.mqtt.client as paho
import psutil
from sqlalchemy import func, select

from benchmarks.measure import cpu_s, peak_mb, table, timed
from hushwire.protocol import frames, topics
from hushwire.protocol.rounds import RUNGS, Summary
from hushwire.protocol.runs import runs_of
from hushwire.settings import FleetSettings
from hushwire.tables import read_recording
from hushwire_fusion.series import LAST_US
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import is_sqlite, open_database
from hushwire_fusion.store.packer import DUE_RUNS
from hushwire_fusion.store.reader import Reader
from hushwire_fusion.store.schema import blocks, runs
from hushwire_fusion.store.writer import Writer
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.processes import Child, python_command
from tests.support import postgres, rows
from tests.support.crowd import RUN_SLOTS, Crowd
from tests.support.rig import Rig, eventually

FLEET = "plant"
PERIOD_S = 60.0
FIRST_SLOT = int(time.time() / PERIOD_S) - 100_000
FLOOD_FRAMES = 50_000
FEW, MANY = (20, 5), (20_000, 5)
"""Agents, and sensors for each."""
SILENCE_S = 3
_WANTS_ACK = 0x01


class Site(ExitStack):
    """A service with one fleet, and the crowd that sends to it."""

    def __init__(self, broker, shape, url=None):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.sensors = shape[0] * shape[1]
        database = url or str(folder / "hushwire.db")
        self.rig = self.enter_context(Rig(folder, broker=broker, config={"database": database}))
        self.rig.fleet(FLEET, period_s=PERIOD_S)
        eventually(lambda: "serving fleet" in self.rig.service.log.read_text())
        self.crowd = self.enter_context(Crowd(broker.port, FLEET, *shape, PERIOD_S))
        self.engine = open_database(database)
        self.callback(self.engine.dispose)

    @property
    def process(self):
        return psutil.Process(self.rig.service.process.pid)

    def is_settled(self):
        due = select(runs.c.sensor).group_by(runs.c.sensor).having(func.count() > DUE_RUNS)
        with self.engine.connect() as connection:
            return not connection.execute(due.limit(1)).first()

    def count(self):
        """The readings in blocks, and all of them."""
        with self.engine.connect() as connection:
            packed = connection.scalar(select(func.sum(blocks.c.entries))) or 0
            return packed, packed + RUN_SLOTS * connection.scalar(select(func.count()).select_from(runs))


def size_bytes(engine):
    """SQLite's whole file, or PostgreSQL's two tables with their indexes after a plain VACUUM."""
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        execute = connection.exec_driver_sql
        if is_sqlite(engine):
            execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return Path(engine.url.database).stat().st_size
        execute("VACUUM")
        return execute("SELECT pg_total_relation_size('blocks') + pg_total_relation_size('runs')").scalar()


def size_row(store, location, data):
    """The devices arrive side by side in runs of ten slots, and are packed as the service packs them."""
    columns = [c for path in sorted(data.glob("devices/*.csv")) for c in read_recording(path).values.T]
    engine = open_database(location)
    fleet, empty_bytes = Catalogue(engine).put(FLEET, FleetSettings(), 0), size_bytes(engine)
    with closing(Writer(engine)) as writer:
        for start in range(0, max(map(len, columns)), RUN_SLOTS):
            parts = {
                k: part for k, c in enumerate(columns) if (part := c[start : start + RUN_SLOTS].tolist())
            }
            arrived = {
                k: [rows.row(FIRST_SLOT + start + len(part), run, period_s=PERIOD_S) for run in runs_of(part)]
                for k, part in parts.items()
            }
            writer.write(fleet.id, rows.changes(arrived))
            writer.packer.work([fleet.id], time.time(), 60)
            writer.commit()
            if start % 1000 == 0:
                size_bytes(engine)  # stands in for autovacuum, which has days for what takes seconds here
    for sensor, column in enumerate(columns):
        read = np.concatenate(
            [part.value for part in Reader(engine).readings(fleet, sensor).between(0, LAST_US)]
        )
        assert np.array_equal(read, column, equal_nan=True)
    with engine.connect() as connection:
        settled, payload_bytes = connection.execute(
            select(func.sum(blocks.c.entries), func.sum(func.length(blocks.c.payload)))
        ).one()
        if is_sqlite(engine):
            query = "SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%blocks%'"
        else:
            query = "SELECT pg_total_relation_size('blocks')"
        table_bytes = connection.exec_driver_sql(query).scalar()
    readings, grown_bytes = sum(map(len, columns)), size_bytes(engine) - empty_bytes
    engine.dispose()
    return store, readings, settled, payload_bytes / settled, table_bytes / settled, grown_bytes / readings


def bare_subscriber():
    """paho's own loop, and a callback that only answers the rare request for an acknowledgement."""

    def on_message(client, _data, message):
        if message.payload[0] & _WANTS_ACK:
            frame, agent = frames.decode_frame(message.payload, time.time()), message.topic.split("/")[3]
            ack = frames.Ack(frame.enrolment, frame.ticks, [(frame.seq, 1)], [])
            client.publish(topics.acks(FLEET, agent), frames.encode_ack(ack))

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.subscribe(topics.frames(0, "+"))
    client.loop_forever()


def flood(crowd, process):
    """Readings sent, seconds, and the receiver's CPU microseconds for each frame."""
    packets = crowd.frames(FLOOD_FRAMES, FIRST_SLOT)
    before_s = cpu_s(process)
    seconds = crowd.flood(packets)
    return len(packets) * crowd.each * RUN_SLOTS, seconds, 1e6 * (cpu_s(process) - before_s) / len(packets)


def bare_row(broker, folder):
    command = python_command(__name__, "bare_subscriber", str(broker.port))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with (
        Child(command, folder / "bare.log", env=env) as child,
        Crowd(broker.port, FLEET, *FEW, PERIOD_S) as crowd,
    ):
        crowd.probe(FIRST_SLOT, resend_s=0.5)
        readings, seconds, cpu_us = flood(crowd, psutil.Process(child.process.pid))
    return "bare paho subscriber", "", readings / seconds, cpu_us, "", "", ""


def ingestion_row(store, site):
    site.crowd.enrol()
    readings, seconds, cpu_us = flood(site.crowd, site.process)
    began, (packed, _) = time.monotonic(), site.count()
    eventually(site.is_settled)
    sustained = readings / (seconds + time.monotonic() - began)
    return (
        store,
        site.sensors,
        readings / seconds,
        cpu_us,
        packed / readings,
        sustained,
        readings - site.count()[1],
    )


def one_agent_rows(site):
    """A frame of them all would pass the limit on its size, so each has half."""
    crowd = site.crowd
    yield "Its hello is answered (ms)", 1000 * timed(crowd.enrol)[0]
    crowd.each //= 2
    waits_s = [crowd.probe(FIRST_SLOT + RUN_SLOTS * turn) for turn in range(5)]
    yield "Longest wait for the acknowledgement of a frame of 5,000 sensors (ms)", 1000 * max(waits_s)
    yield "Counting the states of all (ms)", 1000 * timed(site.rig.get, f"/{FLEET}/states")[0]


def restart_s(rig):
    rig.service.stop()
    began = time.monotonic()
    rig.service.start()
    eventually(lambda: rig.http.get("/healthz").is_success)
    return time.monotonic() - began


def roster_rows(site):
    """Each sensor has an agent of its own, which costs the most."""
    rig, crowd, rng = site.rig, site.crowd, random.Random(0)
    yield "Start to healthy, with no sensors (s)", restart_s(rig)
    yield "Resident memory, with no sensors (MB)", site.process.memory_info().rss / 1e6
    yield "Enrolling all of them (s)", timed(crowd.enrol)[0]
    began, before_s = time.monotonic(), cpu_s(site.process)
    time.sleep(SILENCE_S)
    yield (
        "CPU while silent (% of a core)",
        100 * (cpu_s(site.process) - before_s) / (time.monotonic() - began),
    )

    epoch = rig.http.post(f"/v1/fleets/{FLEET}/rounds", params={"length_slots": 100}).json()["epoch"]
    demand = [100, *(round(100 / (1 + 9 * 2 ** (rung / 4))) for rung in RUNGS)]
    packets = crowd.frames(site.sensors, FIRST_SLOT, lambda: Summary(100, rng.randint(-16, 0), demand))
    yield "Taking a frame and a summary from each (s)", crowd.flood(packets)
    rig.http.post(f"/v1/fleets/{FLEET}/rounds")
    closed = next(r for r in rig.get(f"/{FLEET}/rounds")["rounds"] if r["epoch"] == epoch and r["closed"])
    yield "Answers in the closed round", closed["answers"]
    rig.get(f"/{FLEET}/states")
    yield "Peak memory, after also estimating all (MB)", peak_mb(site.process.pid)
    yield "Start to healthy, with all of them (s)", restart_s(rig)


def takeover_rows(site, broker, folder):
    """A frame is sent every 20 ms, from the blow until another instance acknowledges it."""
    with Rig(folder, broker=broker, config={"database": site.rig.database}) as standby:
        site.rig.service.kill()
        yield "kill -9", site.sensors, site.crowd.probe(FIRST_SLOT, resend_s=0.02)
        site.rig.service.start()
        eventually(lambda: site.rig.http.get("/healthz").is_success)
        standby.service.process.send_signal(signal.SIGSTOP)
        yield "frozen", site.sensors, site.crowd.probe(FIRST_SLOT, resend_s=0.02)
        standby.service.kill()


def main(data: Path | None) -> None:
    if not shutil.which("mosquitto"):
        print("This topic needs mosquitto.")
        return
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(start_broker(folder, "mosquitto"))
        stores = {"SQLite": lambda: str(Path(tempfile.mkdtemp(dir=folder)) / "hushwire.db")}
        if postgres.PROGRAMS:
            server = stack.enter_context(postgres.Server())
            stores["PostgreSQL"] = lambda: stack.enter_context(postgres.new_database(server.url))
        if data:
            header = ["Store", "Readings", "Settled", "In blocks", "In their table", "Growth of the store"]
            sizes = (size_row(store, location(), data) for store, location in stores.items())
            table("Bytes a reading of the recorded devices", header, sizes)

        ingestion, takeovers = [bare_row(broker, folder)], []
        for store, location in stores.items():
            for shape in FEW, MANY:
                with Site(broker, shape, location()) as site:
                    ingestion.append(ingestion_row(store, site))
                    if (store, shape) == ("PostgreSQL", MANY):
                        takeovers += takeover_rows(site, broker, folder)
        header = ["Receiver", "Sensors", "Readings/s", "CPU µs a frame"]
        header += ["Share packed meanwhile", "Readings/s with all packing", "Lost"]
        table(f"Ingesting {FLOOD_FRAMES:,} frames of five sensors and ten slots", header, ingestion)
        if takeovers:
            table(
                "Takeover on PostgreSQL", ["Owner", "Sensors", "Seconds to the next stored frame"], takeovers
            )
        with Site(broker, (100_000, 1)) as site:
            table("100,000 sensors, each with its own agent", ["Measure", "Value"], roster_rows(site))
        with Site(broker, (1, 10_000)) as site:
            table("One agent with 10,000 sensors", ["Measure", "Value"], one_agent_rows(site))
