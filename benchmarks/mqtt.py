"""The service under load over Mosquitto, with every commit synced. The floor is paho's own loop."""

import os
import random
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import paho.mqtt.client as paho
import psutil
from sqlalchemy import func, select

from benchmarks.inputs import PERIOD_S
from benchmarks.measure import Cost, cpu_s, growth_table, peak_mb, table, timed
from benchmarks.plant import FLEET, Plant
from hushwire.protocol import frames, topics
from hushwire.protocol.rounds import RUNGS, Summary
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.packer import DUE_RUNS
from hushwire_fusion.store.schema import blocks, runs
from hushwire_testbed.brokers import start_broker
from hushwire_testbed.processes import Child, python_command
from tests.support import postgres
from tests.support.crowd import RUN_SLOTS, Crowd, publish
from tests.support.rig import Rig, eventually

FIRST_SLOT = int(time.time() / PERIOD_S) - 100_000
FLOOD_FRAMES = 50_000
FEW, MANY = (20, 5), (20_000, 5)
"""Agents, and sensors for each."""
PACKING_PATIENCE_S = 600
_WANTS_ACK = 0x01


def main(data: Path | None) -> None:
    growth_table("Over MQTT", jobs)
    ingestion = [bare_row()]
    for shape in FEW, MANY:
        with Plant(*shape) as plant:
            ingestion.append(ingestion_row("SQLite", plant))
    with postgres.Server() as server:
        for shape in FEW, MANY:
            with postgres.new_database(server.url) as url, Plant(*shape, config={"database": url}) as plant:
                ingestion.append(ingestion_row("PostgreSQL", plant))
                takeovers = list(takeover_rows(plant)) if shape == MANY else []
    header = ["Receiver", "Sensors", "Readings/s", "CPU µs a frame"]
    table(f"Ingesting {FLOOD_FRAMES:,} frames of five sensors and ten slots", header, ingestion)
    table("Takeover of 100,000 sensors on PostgreSQL", ["Owner", "Takeover, s"], takeovers)


def jobs(scale):
    """Each sensor has an agent of its own, which costs the most."""
    rng, demand = random.Random(0), [100, *(round(100 / (1 + 9 * 2 ** (rung / 4))) for rung in RUNGS)]
    with Plant(10_000 * scale, 1) as plant:
        rig, crowd = plant.rig, plant.crowd
        yield "enrolling 10,000 agents", plant.cost(crowd.enrol)
        rig.http.post(f"/v1/fleets/{FLEET}/rounds", params={"length_slots": 100}).raise_for_status()
        packets = plant.fresh_frames(lambda: Summary(100, rng.randint(-16, 0), demand))
        taking = plant.cost(lambda: crowd.flood(packets))
        with bare_crowd(crowd.agents, 1) as (bare, _):
            floor_s = bare.flood(bare.frames(crowd.agents, FIRST_SLOT))
        yield "a frame from each", taking._replace(peer_s=floor_s)
        rig.service.stop()
        seconds, _ = timed(restart, rig)
        yield "restarting with them", Cost(seconds, peak_mb(rig.service.process.pid))

    count = 5000 * scale
    with Plant(1, 1) as plant, bare_crowd(1, 1) as (bare, _):
        plant.crowd.enrol()
        first, second, floor = (
            plain_numbers(crowd, count, k) for k, crowd in enumerate([*[plant.crowd] * 2, bare])
        )
        plant.crowd.flood(first)  # which enrols them
        taking = plant.cost(lambda: plant.crowd.flood(second))
        assert plant.rig.get(f"/{FLEET}")["counters"]["messages"] >= 2 * count
        yield "plain numbers from 5,000 devices", taking._replace(peer_s=bare.flood(floor))


def restart(rig):
    rig.service.start()
    eventually(lambda: rig.http.get("/healthz").is_success)


def plain_numbers(crowd, count, turn):
    """They get no answer, so a frame follows them. Its acknowledgement shows that they were taken."""
    numbers = (publish(topics.plain(FLEET, f"d{k}", f"p{k}"), b"2%d.5 0.25" % turn) for k in range(count))
    return [b"".join(numbers) + crowd.frames(1, FIRST_SLOT + RUN_SLOTS * turn)[0]]


def bare_subscriber():
    """It stores nothing, and only answers the rare request for an acknowledgement."""

    def on_message(client, _data, message):
        if message.payload[0] & _WANTS_ACK and message.topic.endswith("/f"):
            frame, agent = frames.decode_frame(message.payload, time.time()), message.topic.split("/")[3]
            ack = frames.Ack(frame.enrolment, frame.ticks, [(frame.seq, 1)], [])
            client.publish(topics.acks(FLEET, agent), frames.encode_ack(ack))

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.subscribe([(topics.frames(0, "+"), 0), (topics.plain(FLEET, "+", "+"), 0)])
    client.loop_forever()


@contextmanager
def bare_crowd(agents, each):
    """A crowd that sends to `bare_subscriber`, and that process's id."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        tempfile.TemporaryDirectory() as name,
        start_broker(folder := Path(name), "mosquitto") as broker,
        Child(
            python_command(__name__, "bare_subscriber", str(broker.port)), folder / "log", env=env
        ) as child,
        Crowd(broker.port, FLEET, agents, each, PERIOD_S) as crowd,
    ):
        crowd.probe(FIRST_SLOT, resend_s=0.5)
        yield crowd, child.process.pid


def flood(crowd, pid, is_done=lambda: True):
    """Readings a second, and the receiver's CPU microseconds for each frame."""
    packets, process = crowd.frames(FLOOD_FRAMES, FIRST_SLOT), psutil.Process(pid)
    before_s = cpu_s(process)
    seconds = crowd.flood(packets) + timed(eventually, is_done, PACKING_PATIENCE_S)[0]
    return FLOOD_FRAMES * crowd.each * RUN_SLOTS / seconds, 1e6 * (cpu_s(process) - before_s) / FLOOD_FRAMES


def bare_row():
    with bare_crowd(*FEW) as (crowd, pid):
        return "paho alone", "", *flood(crowd, pid)


def ingestion_row(store, plant):
    """Until all is acknowledged, and packed if it is due. No reading may be lost."""
    engine = open_database(str(plant.rig.database))

    def scalar(query):
        with engine.connect() as connection:
            return connection.scalar(query) or 0

    plant.crowd.enrol()
    due = select(func.count()).select_from(runs).group_by(runs.c.sensor).having(func.count() > DUE_RUNS)
    rates = flood(plant.crowd, plant.rig.service.process.pid, lambda: not scalar(due.limit(1)))
    packed = func.coalesce(select(func.sum(blocks.c.entries)).scalar_subquery(), 0)
    stored = scalar(select(packed + RUN_SLOTS * func.count()).select_from(runs))
    assert stored == FLOOD_FRAMES * plant.crowd.each * RUN_SLOTS
    engine.dispose()
    return store, plant.sensors, *rates


def takeover_rows(plant):
    """A frame is sent every 20 ms, from the blow until another instance acknowledges it."""
    rig = plant.rig
    (folder := rig.folder / "standby").mkdir()
    with Rig(folder, broker=rig.broker, config={"database": rig.database}) as standby:
        rig.service.kill()
        yield "killed", plant.crowd.probe(FIRST_SLOT, resend_s=0.02)
        restart(rig)
        standby.service.process.send_signal(signal.SIGSTOP)
        yield "frozen", plant.crowd.probe(FIRST_SLOT, resend_s=0.02)
        standby.service.kill()
