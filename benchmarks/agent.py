"""What an agent costs a Pi: bytes on the link, memory and start-up time. Needs Linux, Mosquitto and `ss`.

A minute is compressed to `SLOT_S`. Heartbeats, acknowledgements, rounds and the keepalive all count slots,
so they keep their proportions, and a slot outlasts Linux's delayed ACK, so no two share a TCP segment.
"""

import re
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import paho.mqtt.client as paho
import psutil
from paho.mqtt.enums import CallbackAPIVersion

from benchmarks.measure import cpu_s, median_s, peak_mb, peak_mb_in, table
from hushwire_agent.sources import Feeds, Synthetic
from hushwire_testbed.processes import free_port
from tests.support.closed_broker import ClosedBroker, missing_programs
from tests.support.rig import Rig, eventually

SLOT_S = 0.05
SLOTS = 1200
SLOTS_A_MONTH = 30 * 24 * 60
HEADER_BYTES = 52
"""IPv4, and TCP with timestamps."""

ROOM = {"kind": "synthetic", "sensor_seed": 1, "period_slots": 1440}
MANY_SENSORS = 160
FAST_PERIOD_S = 0.01
MILESTONES = (200_000, 400_000, 600_000, 800_000, 1_000_000)

BARE_PAHO = "import paho.mqtt.client"
BARE_DEPENDENCIES = "import paho.mqtt.client, click, numpy"


def main(data: Path | None) -> None:
    if missing := missing_programs():
        print(f"\nLeft out: this needs {', '.join(missing)}.")
        return
    with (
        tempfile.TemporaryDirectory() as name,
        ClosedBroker(Path(name), ["shed"]) as broker,
        Rig(Path(name), broker=broker, config={"broker": broker.by_password("hushwire")}) as rig,
    ):
        start_up(rig)
        resident = list(full_buffer(rig))
        with a_million_readings(rig) as watch:
            resident[:0] = traffic(rig, watch)
        bare = [("Python with paho alone", bare_mb(BARE_PAHO))]
        bare += [("with numpy and click too", bare_mb(BARE_DEPENDENCIES))]
        rows = [(process, mb, mb * 1e6 / 2**20) for process, mb in resident + bare]
        table("Peak resident memory", ["process", "MB", "MiB"], rows)


def start_up(rig):
    """From exec until the agent tells systemd that it is ready."""
    address = rig.folder / "notify"
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        mock.patch.dict("os.environ", NOTIFY_SOCKET=str(address)),
    ):
        systemd.bind(str(address))

        def start():
            process = agent(rig, "absent", {"air": ROOM}, rig.broker.by_tls)
            systemd.recv(100)
            process.kill()

        rows = [
            ("hushwire-agent run, with TLS", median_s(start)),
            ("importing its dependencies", median_s(lambda: python(BARE_DEPENDENCIES))),
            ("importing paho alone", median_s(lambda: python(BARE_PAHO))),
        ]
    table("Start-up", ["process", "seconds"], rows)


def full_buffer(rig):
    rig.fleet("outage", period_s=FAST_PERIOD_S, budget=1, heartbeat_slots=1)
    sensors = synthetic(10)
    with agent(rig, "outage", sensors, rig.broker.by_tls):
        eventually(lambda: rig.get("/outage")["counters"].get("readings"))
    with agent(
        rig, "outage", sensors, lambda user: rig.broker.by_tls(user) | {"port": free_port()}
    ) as cut_off:
        eventually(lambda: "buffer is full" in cut_off.log.read_text())
        yield "agent, TLS, 10 sensors, 10,000 events held", peak_mb(cut_off.process.pid)
    with agent(rig, "outage", sensors, rig.broker.by_tls) as catching_up:
        eventually(lambda: rig.get("/outage")["counters"]["readings"] > 12_000)
        yield "the same, restarted and catching up", peak_mb(catching_up.process.pid)


@contextmanager
def a_million_readings(rig):
    """Yields a function to call now and then. On exit, waits for the last milestone and prints."""
    rig.fleet("busy", period_s=FAST_PERIOD_S)
    rows = []

    def watch():
        if len(rows) < len(MILESTONES):
            readings = rig.get("/busy")["counters"].get("readings", 0)
            if readings >= MILESTONES[len(rows)]:
                cpu_us = 1e6 * cpu_s(process) / readings
                rows.append((readings, f"{process.memory_info().rss / 1e6:.2f}", cpu_us))
        return len(rows) == len(MILESTONES)

    with agent(rig, "busy", synthetic(MANY_SENSORS), rig.broker.by_tls) as busy:
        process = psutil.Process(busy.process.pid)
        yield watch
        eventually(watch, 600)
    header = ["readings", "resident MB", "CPU µs a reading"]
    table(f"One agent with {MANY_SENSORS} sensors, over TLS", header, rows)


def traffic(rig, meanwhile):
    """Print the bytes table, and return the agents' memory."""
    ways = {"TCP": rig.broker.by_password, "TLS": rig.broker.by_tls}
    agents, plain_clients = {}, {}
    for way, login in ways.items():
        rig.fleet(f"air-{way}", period_s=SLOT_S, budget=0.1)
        # The heartbeat, as by default; the default's floor of 30 s is a matter of compression alone.
        agents[way] = agent(rig, f"air-{way}", {"shed-air": ROOM}, login, keepalive_s=round(100 * SLOT_S))
        plain_clients[way] = plain_client(login("spy"))
    eventually(lambda: all(rig.get(f"/air-{way}")["online"] for way in ways))
    ports = {("hushwire", way): local_port(process) for way, process in agents.items()}
    ports |= {("every reading, QoS 1", way): c.socket().getsockname()[1] for way, c in plain_clients.items()}

    def messages(scheme, way):
        return rig.get(f"/air-{way}")["counters"]["messages"] if scheme == "hushwire" else published

    def counts():
        return {key: Counter(wire_bytes(port), messages=messages(*key)) for key, port in ports.items()}

    read, published = Synthetic(**ROOM).open(Feeds()).read, 0
    before, started = counts(), time.monotonic()
    while published < SLOTS:
        for client in plain_clients.values():
            client.publish("temperature/shed-air", f"{read(published):.3f}", qos=1)
        published += 1
        if published % 20 == 0:
            meanwhile()
        time.sleep(max(0, started + published * SLOT_S - time.monotonic()))
    used = {key: count - before[key] for key, count in counts().items()}

    rows = []
    for (scheme, way), count in used.items():
        up, down = (count[direction] * SLOTS_A_MONTH / SLOTS / 1e6 for direction in ("up", "down"))
        plain = used["every reading, QoS 1", way]
        share = (count["up"] + count["down"]) / (plain["up"] + plain["down"])
        connecting = before[scheme, way]["up"] + before[scheme, way]["down"]
        rows.append((scheme, way, count["messages"], up, down, up + down, f"{share:.1%}", connecting))
    header = ["scheme", "link", "messages", "MB up", "MB down", "MB a month", "share", "bytes to connect"]
    table(f"One reading a minute, 10% budget: {SLOTS:,} readings scaled to 30 days", header, rows)

    resident = [(f"agent, {way}, one sensor", peak_mb(child.process.pid)) for way, child in agents.items()]
    for way in ways:
        agents[way].stop()
        plain_clients[way].disconnect()
    return resident


def plain_client(login):
    """paho with its defaults. Compression spares it every ping, which can only favour it."""
    client = paho.Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set(login["username"], login["password_file"].read_text().strip())
    if "ca_file" in login:
        client.tls_set(login["ca_file"])
    client.connect("127.0.0.1", login["port"])
    client.loop_start()
    eventually(client.is_connected)
    return client


def wire_bytes(port):
    """The kernel's own counts for the connection from this port, with each segment's headers."""
    listing = subprocess.check_output(["ss", "-tinH", f"src 127.0.0.1:{port}"], text=True)
    count = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", listing)}
    return {
        "up": count["bytes_sent"] + HEADER_BYTES * count["segs_out"],
        "down": count["bytes_received"] + HEADER_BYTES * count["segs_in"],
    }


def agent(rig, fleet, sensors, login, **more):
    return rig.agent_process(fleet, "shed", sensors, broker=login("shed"), **more)


def synthetic(count):
    return {f"s{number}": {"kind": "synthetic", "seed": number, "sensor_seed": 1} for number in range(count)}


def local_port(child):
    (connection,) = psutil.Process(child.process.pid).net_connections("tcp")
    return connection.laddr.port


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def bare_mb(imports):
    return peak_mb_in(python(f"{imports}; print(open('/proc/self/status').read())"))
