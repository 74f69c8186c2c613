"""What an agent costs a Pi: bytes on the link, memory and start-up time. Needs Linux, Mosquitto and `ss`.

On the live link a minute is compressed to a slot. Heartbeats, acknowledgements and rounds count slots, the
keepalive is scaled to match, and a slot outlasts Linux's delayed ACK, so no two share a TCP segment. A live
run is too short to forget its start, so a month's bytes come from playback, which the live run checks.
"""

import math
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks.measure import median_s, peak_mb, peak_mb_in, table
from hushwire.config import checked
from hushwire.settings import FleetSettings
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.agent import Writes
from hushwire_agent.core.outbox import ENTRY_SLOTS, Channel, Outbox
from hushwire_agent.runtime.journal import Journal
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_agent.sources import Feeds, Synthetic
from hushwire_testbed.demo import running
from hushwire_testbed.playback import Link, play_events
from tests.support.closed_broker import ClosedBroker, missing_programs
from tests.support.relay import Relay
from tests.support.rig import Rig, eventually

LIVE_S = 30
FAST_PERIOD_S = 0.01
LEARNING_SLOTS = 2500
SLOTS_A_MONTH = 31 * 24 * 60
SLOTS_IN_70_DAYS = 70 * 24 * 60
HEADER_BYTES = 52
"""IPv4, and TCP with timestamps."""

ROOM = {"kind": "synthetic", "sensor_seed": 1, "period_slots": 1440}
EACH_MINUTE = FleetSettings(period_s=60, budget=0.1)
DEVICE = {"air": 0, "probe-1": 0, "probe-2": 0, "humidity": 1, "pressure": 2, "door": 3, "meter": 4}
"""Each sensor's fleet."""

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
        rows = memory(rig)
        rows += [
            ("Python with paho alone", bare_mb(BARE_PAHO)),
            ("with numpy and click too", bare_mb(BARE_DEPENDENCIES)),
        ]
        table("Peak resident memory: seven sensors in five fleets, over TLS", ["process", "MB"], rows)
        live_bytes(rig)
    month()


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


def room(slots, digits):
    read = Synthetic(**ROOM).open(Feeds()).read
    return [round(read(slot), digits) for slot in range(slots)]


def memory(rig):
    """Each agent reads with no link until its forecasters have learned, and then delivers what it holds."""
    cases = {"empty": None, "70 days of two decimals": 2, "70 days of computed doubles": 17}
    with Relay(("127.0.0.1", rig.broker.tls_port)) as relay, ExitStack() as started:
        devices = [Device(rig, f"device{number}", relay) for number in range(len(cases))]
        for device, digits in zip(devices, cases.values(), strict=True):
            started.enter_context(device.process)
            eventually(device.stored)
            device.process.stop()
            if digits:
                device.fill_buffer(room(SLOTS_IN_70_DAYS, digits))
        relay.is_cut = True
        for device in devices:
            device.process.start()
        time.sleep(LEARNING_SLOTS * FAST_PERIOD_S)
        relay.is_cut = False
        for device in devices:
            eventually(device.has_caught_up, 300)
        return [
            (f"agent, buffer: {case}", peak_mb(device.process.process.pid))
            for case, device in zip(cases, devices, strict=True)
        ]


class Device:
    def __init__(self, rig, name, relay):
        self._rig, self._held = rig, 0
        self._fleets = {sensor: f"{name}-{number}" for sensor, number in DEVICE.items()}
        for fleet in set(self._fleets.values()):
            rig.fleet(fleet, period_s=FAST_PERIOD_S)
        sensors = {sensor: ROOM | {"fleet": fleet} for sensor, fleet in self._fleets.items()}
        broker = rig.broker.by_tls("shed") | {"port": relay.port}
        self.process = rig.agent_process(self._fleets["air"], "shed", sensors, broker=broker)

    def stored(self):
        return sum(
            self._rig.get(f"/{fleet}")["counters"].get("readings", 0) for fleet in set(self._fleets.values())
        )

    def has_caught_up(self):
        return self.stored() > len(DEVICE) * (self._held + LEARNING_SLOTS)

    def fill_buffer(self, values):
        """As if every sensor had read these, one a minute, until an hour ago."""
        self._held, first_slot = len(values), int(time.time() / 60) - len(values) - 60
        with closing(Journal(self._rig.folder / f"{self._fleets['air']}+shed.db")) as journal:
            outbox = Outbox(journal.entries())
            outbox.limits = dict.fromkeys(self._fleets.values(), math.inf)
            for start in range(0, len(values), ENTRY_SLOTS):
                some = values[start : start + ENTRY_SLOTS]
                for sensor, fleet in self._fleets.items():
                    outbox.add(
                        Channel(fleet, sensor, 60.0), first_slot + start + len(some), some, unplaced=False
                    )
            journal.record(Writes(outbox.drain(), {}))


def live_bytes(rig):
    """The same readings through a live agent and through playback, from the first packet on."""
    values = room(2000, digits=2)
    (path := rig.folder / "room.csv").write_text("air\n" + "".join(f"{value}\n" for value in values))
    runs = []
    for keepalive_s, slot_s in ((6000, 0.05), (1200, 0.1)):
        rig.fleet(fleet := f"live{len(runs)}", period_s=slot_s, budget=EACH_MINUTE.budget)
        own = rig.agent_config(
            fleet, "shed", {"air": {"kind": "csv", "path": path}}, broker=rig.broker.by_tls("shed")
        )
        # Shorter than a config may ask for.
        config = checked(AgentConfig, own, "benchmark").model_copy(
            update={"keepalive_s": round(keepalive_s / 60 * slot_s)}
        )
        before, runner = own_ports(rig), AgentLoop(config)
        rig.enter_context(running(runner))
        eventually(lambda agent=runner.agent: agent.welcome)
        (port,) = own_ports(rig) - before
        runs.append((keepalive_s, runner.agent.fleets[fleet], port))
    time.sleep(LIVE_S)
    counted = [(own.events["air"].read_slot - own.first_slot + 1, wire_bytes(port)) for _, own, port in runs]
    rows = []
    for (keepalive_s, *_), (readings, kernel) in zip(runs, counted, strict=True):
        played = played_bytes(values[: readings + 1], keepalive_s)[:-1].sum()  # the last slot has the goodbye
        rows.append((keepalive_s, readings, kernel, int(played), f"{played / kernel - 1:+.1%}"))
    header = ["keepalive_s", "readings", "the kernel's bytes", "playback's bytes", "difference"]
    table("One sensor on a live TLS link, and the same readings played back", header, rows)


def month():
    rows = [
        (name, keepalive_s or "default", played_bytes(room(SLOTS_A_MONTH, digits), keepalive_s).sum() / 1e6)
        for name, digits in (("two decimals", 2), ("computed doubles", 17))
        for keepalive_s in (6000, None)
    ]
    table(
        "One reading a minute, 10% budget: 31 days over TLS, played back",
        ["readings", "keepalive_s", "MB"],
        rows,
    )


def played_bytes(values, keepalive_s):
    return play_events(np.array(values)[:, None], EACH_MINUTE, link=Link(keepalive_s=keepalive_s)).slot_bytes


def own_ports(rig):
    connections = psutil.Process().net_connections("tcp")
    return {each.laddr.port for each in connections if each.raddr and each.raddr.port == rig.broker.tls_port}


def wire_bytes(port):
    """The kernel's own counts for the connection from this port, with each segment's headers."""
    listing = subprocess.check_output(["ss", "-tinH", f"src 127.0.0.1:{port}"], text=True)
    count = {name: int(value) for name, value in re.findall(r"(\w+):(\d+)", listing)}
    return (
        count["bytes_sent"] + count["bytes_received"] + HEADER_BYTES * (count["segs_out"] + count["segs_in"])
    )


def agent(rig, fleet, sensors, login, **more):
    return rig.agent_process(fleet, "shed", sensors, broker=login("shed"), **more)


def python(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True)


def bare_mb(imports):
    return peak_mb_in(python(f"{imports}; print(open('/proc/self/status').read())"))
