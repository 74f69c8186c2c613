"""The service under load, over Mosquitto and with durable storage: ingestion, rosters, queries, takeover."""

import os
import random
import shutil
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import paho.mqtt.client as paho
import psutil
from hushwire_fusion.store.intake import EVENTS_PER_MOVE
from sqlalchemy import exists, func, select

from benchmarks.measure import cpu_s, peak_mb, table, timed
from hushwire.protocol import topics
from hushwire.protocol.frames import decode_event, encode_ack
from hushwire.protocol.rounds import FULL_SHARE, RUNGS, Summary, encode_summary
from hushwire.settings import FleetSettings
from hushwire_fusion.query.times import iso_time
from hushwire_fusion.records import Changes, Member
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.schema import events, recent
from hushwire_fusion.store.writer import Writer
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.processes import Child, python_command
from tests.support import postgres
from tests.support.crowd import GAP_SLOTS, Crowd, reading, sensor_name
from tests.support.rig import Rig, eventually

FLEET = "plant"
SETTINGS = FleetSettings(period_s=60)
AGE_SLOTS = 1_200_000
FLOOD_EVENTS = 400_000
FEW, MANY = (10, 10), (1000, 100)
"""Agents, and sensors for each."""
REQUESTS = 100
SILENCE_S = 8
_URGENT = 0x08


class Site(ExitStack):
    """A service whose one fleet already has `stored` events, and the crowd that sent them."""

    def __init__(self, broker, shape, *, stored=0, url=None):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.sensors = shape[0] * shape[1]
        self.slots = stored // self.sensors * GAP_SLOTS
        database = url or str(self.folder / "hushwire.db")
        self._engine = open_database(database)
        self.callback(self._engine.dispose)
        self.fleet = Catalogue(self._engine).put(FLEET, SETTINGS, time.time() - AGE_SLOTS * SETTINGS.period_s)
        if stored:
            self._fill(shape[1])
        self.rig = self.enter_context(Rig(self.folder, broker=broker, config={"database": database}))
        self.crowd = self.enter_context(Crowd(broker.port, FLEET, *shape))

    @property
    def process(self):
        return psutil.Process(self.rig.service.process.pid)

    def count(self):
        with self._engine.connect() as connection:
            unsettled = ~exists().where(*(key == recent.c[key.name] for key in events.primary_key))
            counts = (
                select(func.count()).select_from(events),
                select(func.count()).select_from(recent).where(unsettled),
            )
            return sum(map(connection.scalar, counts))

    def _fill(self, each):
        """All sensors have the same history, so that SQLite can multiply it."""
        members = {n: Member(n, sensor_name(n), f"a{n // each}") for n in range(self.sensors)}
        slots = range(0, self.slots, GAP_SLOTS)
        first = [(0, slot, 1 << 48 | 1 << 32 | seq, reading(1, seq, slot)) for seq, slot in enumerate(slots)]
        with closing(Writer(self._engine)) as writer:
            writer.write(self.fleet.id, Changes(events=first, members=members))
            writer.commit()
        with self._engine.begin() as connection:
            connection.exec_driver_sql("CREATE TEMP TABLE first AS SELECT * FROM events")
            connection.exec_driver_sql(
                "INSERT INTO events SELECT first.fleet, number, slot, serial, payload "
                "FROM sensors CROSS JOIN first WHERE number > 0"
            )
        self._engine.dispose()
        os.sync()


def bare_subscriber():
    """paho's own loop, and a callback that only answers the rare request for an acknowledgement."""

    def on_message(client, _data, message):
        if message.payload[0] & _URGENT:
            event, agent = decode_event(message.payload), message.topic.split("/")[3]
            client.publish(topics.acks(FLEET, agent), encode_ack(0, [(event.boot, 0, event.seq)]))

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.subscribe(topics.events(FLEET, "+", "+"))
    client.loop_forever()


def flood(crowd, packets, process):
    """Events a second, and the receiver's CPU microseconds for each."""
    before_s = cpu_s(process)
    rate = crowd.flood(packets)
    return rate, 1e6 * (cpu_s(process) - before_s) / len(packets)


def bare_flood(broker, folder):
    command = python_command(__name__, "bare_subscriber", str(broker.port))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with Child(command, folder / "bare.log", env=env) as child, Crowd(broker.port, FLEET, *FEW) as crowd:
        crowd.probe(0, resend_s=0.5)
        packets = crowd.events(FLOOD_EVENTS, boot=2, first_slot=0)
        return flood(crowd, packets, psutil.Process(child.process.pid))


def ingestion_row(store, site, bare_rate):
    site.crowd.enrol()
    if site.slots:  # so that as many events wait to be moved as after a long run
        site.crowd.flood(site.crowd.events(EVENTS_PER_MOVE * site.sensors, boot=4, first_slot=site.slots))
    before = site.count()
    packets = site.crowd.events(FLOOD_EVENTS, boot=2, first_slot=site.slots + EVENTS_PER_MOVE * GAP_SLOTS)
    rate, cpu_us = flood(site.crowd, packets, site.process)
    return store, site.sensors, before, rate, rate / bare_rate, cpu_us, before + len(packets) - site.count()


def request_ms(site, rng):
    """The times of a latest estimate, a page of history, and a page that is spread over all of it."""
    sensor, schedule = sensor_name(rng.randrange(site.sensors)), site.fleet.schedule
    history, start = f"/sensors/{sensor}/history", iso_time(schedule, rng.randint(0, site.slots - 1000))
    spread = {"start": iso_time(schedule, 0), "step_s": site.slots // 1000 * SETTINGS.period_s}
    times = []
    for path, query in ("/estimates", {"prefix": sensor}), (history, {"start": start}), (history, spread):
        seconds, answer = timed(site.rig.http.get, f"/v1/fleets/{FLEET}{path}", params=query)
        times.append(1000 * seconds)
        assert answer.content.count(b'"state"') == (1000 if path == history else 1)
    return times


def query_row(site, load, times, baseline):
    medians, bases = ([statistics.median(kind) for kind in zip(*t, strict=True)] for t in (times, baseline))
    cells = [f"{median:.1f} ({median / base:.2f}×)" for median, base in zip(medians, bases, strict=True)]
    return site.sensors, site.sensors * site.slots // GAP_SLOTS, load, *cells, max(map(max, times))


def quiet_queries(sites):
    """The sites take turns, so that they all meet the same machine."""
    rng = random.Random(0)
    return list(zip(*([request_ms(site, rng) for site in sites] for _ in range(REQUESTS)), strict=True))


def busy_query_row(site, baseline):
    rng, times = random.Random(0), []
    packets = site.crowd.events(FLOOD_EVENTS, boot=3, first_slot=AGE_SLOTS - FLOOD_EVENTS // 4)
    with ThreadPoolExecutor(1) as thread:
        rate = thread.submit(site.crowd.flood, packets)
        while not rate.done():
            times.append(request_ms(site, rng))
    return query_row(site, f"{rate.result():,.0f} events/s", times, baseline)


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
    shares = [FULL_SHARE // 10, FULL_SHARE, *(round(FULL_SHARE / (1 + 9 * 2 ** (r / 4))) for r in RUNGS)]

    def summary():
        return encode_summary(Summary(epoch, 100, 0, rng.randint(-16, 0), shares))

    all_but_one = crowd.events(site.sensors - 1, boot=2, first_slot=0, summary=summary)
    yield "Taking their summaries (a second)", crowd.flood(all_but_one)
    waits_s = [crowd.probe(slot) for slot in range(1, 21)]
    yield "Longest wait for an acknowledgement, round open (ms)", 1000 * max(waits_s)
    waits_s = [crowd.probe(0, sensor=site.sensors - 1, summary=summary())]
    waits_s += [crowd.probe(slot) for slot in range(21, 40)]
    yield "Longest wait for an acknowledgement, round closing (ms)", 1000 * max(waits_s)
    closed = next(r for r in rig.get(f"/{FLEET}/rounds")["rounds"] if r["epoch"] == epoch and r["closed"])
    yield "Answers in the closed round", closed["answers"]
    rig.get(f"/{FLEET}/states")
    yield "Peak memory, after also estimating all (MB)", peak_mb(site.process.pid)
    yield "Start to healthy, with all of them (s)", restart_s(rig)


def takeover_rows(site, broker, folder):
    """An event is sent every 20 ms, from the blow until another instance acknowledges it."""
    with Rig(folder, broker=broker, config={"database": site.rig.database}) as standby:
        site.rig.service.kill()
        yield "kill -9", site.sensors, site.crowd.probe(1, resend_s=0.02)
        site.rig.service.start()
        eventually(lambda: site.rig.http.get("/healthz").is_success)
        standby.service.process.send_signal(signal.SIGSTOP)
        yield "frozen", site.sensors, site.crowd.probe(2, resend_s=0.02)
        standby.service.kill()


def measure_sqlite(broker, bare_rate, ingestion, queries):
    with Site(broker, MANY) as site:
        ingestion.append(ingestion_row("SQLite", site, bare_rate))
    with ExitStack() as stack:
        sizes = (FEW, 10**5), (FEW, 10**7), (MANY, 10**7)
        sites = [stack.enter_context(Site(broker, shape, stored=stored)) for shape, stored in sizes]
        quiet = quiet_queries(sites)
        queries += (
            query_row(site, "none", times, quiet[0]) for site, times in zip(sites, quiet, strict=True)
        )
        for site in sites:
            site.rig.service.stop()  # they all serve a fleet of the same name
        for site in sites:
            restart_s(site.rig)
            ingestion.append(ingestion_row("SQLite", site, bare_rate))
            queries.append(busy_query_row(site, quiet[0]))
            site.close()


def measure_postgres(broker, folder, bare_rate, ingestion, takeovers):
    with postgres.Server() as server:
        for shape in FEW, MANY:
            with postgres.new_database(server.url) as url, Site(broker, shape, url=url) as site:
                ingestion.append(ingestion_row("PostgreSQL", site, bare_rate))
                if shape == MANY:
                    takeovers += takeover_rows(site, broker, folder)


def main(data: Path | None) -> None:
    if not shutil.which("mosquitto"):
        print("This topic needs mosquitto.")
        return
    with tempfile.TemporaryDirectory() as name, start_broker(Path(name), "mosquitto") as broker:
        bare_rate, bare_us = bare_flood(broker, Path(name))
        ingestion = [("bare paho subscriber", 100, "", bare_rate, 1.0, bare_us, "")]
        queries, takeovers = [], []
        measure_sqlite(broker, bare_rate, ingestion, queries)
        if postgres.PROGRAMS:
            measure_postgres(broker, Path(name), bare_rate, ingestion, takeovers)
        header = ["Receiver", "Sensors", "Stored before", "Events/s", "× bare", "CPU µs an event", "Lost"]
        table(f"Ingesting {FLOOD_EVENTS:,} events", header, ingestion)
        header = ["Sensors", "Stored", "Ingestion", "Latest", "Page", "Spread page", "Worst of all"]
        table("Queries over REST: median ms, and as a multiple of the first row", header, queries)
        with Site(broker, (100_000, 1)) as site:
            table("100,000 sensors, each with its own agent", ["Measure", "Value"], roster_rows(site))
        if takeovers:
            table(
                "Takeover on PostgreSQL", ["Owner", "Sensors", "Seconds to the next stored event"], takeovers
            )
