"""What an operator types to set up a hub and three sites, and the outages that then befall them."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import NamedTuple

import httpx

from tests.support import hosts
from tests.support.destinations import Influx
from tests.support.manual import ROOT
from tests.support.rig import eventually
from tests.support.sysfs import DOOR, FREEZER, METER, Sensors

SITES = ("barn", "shop", "farm")
PLAN, REAL_PERIOD_S = "2 MB/month", 60
LIMIT_C, SYNC_S = -15, 5
UNITS = {"temperature": "°C", "humidity": "%", "pressure": "kPa", "doors": "", "meters": "kWh"}
AGENT, FUSION = "/opt/hushwire/bin/hushwire-agent", "/opt/hushwire/bin/hushwire-fusion"


class Point(NamedTuple):
    time_s: float
    state: str
    value: float | None
    bound: float | None
    confirmed: bool

    @classmethod
    def of(cls, row):
        value, bound = (float(row[key]) if row[key] else None for key in ("value", "bound"))
        return cls(seconds(row["time"]), row["state"], value, bound, row["confirmed"] == "true")


@dataclass
class Run:
    """When things happened, by the wall clock. `counts` has each site's bytes at many monotonic times."""

    period_s: float
    began_s: float
    mended_s: float = 0
    """The shop's link."""
    dark_s: float = 0
    """The middle of the farm's power cut."""
    ended_s: float = 0
    stopped_s: float = 0
    """The agents run on for a while after the end, and have stopped by this time."""
    counts: list = field(default_factory=list)


class Webhook(HTTPServer):
    """`events` has each body, with the time at which it `arrived`."""

    def __init__(self):
        self.events = events = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                events.append(body | {"arrived": time.time()})
                self.send_response(204)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def of_freezer(self, site):
        """Each event once, since a crash of the service may repeat one."""
        firsts = {}
        for each in self.events:
            if (each["sensor"], each["kind"]) == (f"{site}-{FREEZER}", "above"):
                firsts.setdefault((each["id"], each["event"]), each)
        return list(firsts.values())


class Operator(ExitStack):
    """The steps, in order. Afterwards `reads` and `history` are by fleet and sensor."""

    _run = None

    def install(self, folder):
        """From a repository of the working tree as it stands."""
        clone = folder / "clone"
        listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listed, cwd=ROOT, text=True).split("\0"):
            if (ROOT / name).is_file():
                (clone / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, clone / name)
        commit = "git init -q; git add .; git -c user.name=test -c user.email=test@hub.test commit -qm Test"
        subprocess.run(["sh", "-ec", commit], cwd=clone, check=True, env={"PATH": os.environ["PATH"]})
        with hosts.start_install(folder / "pi-software", f"git+{clone.as_uri()}") as from_git:
            subprocess.run(
                [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "."], cwd=clone, check=True
            )
            (wheel,) = clone.glob("hushwire-*.whl")
            assert hosts.start_install(folder / "hub-software", f"{wheel}[fusion]").wait() == 0
        assert from_git.returncode == 0

        self.hub = self.enter_context(hosts.Hub(folder / "hub", folder / "hub-software"))
        self.pis, self.sensors = {}, {}
        for number, site in enumerate(SITES, 2):
            self.pis[site] = self.enter_context(
                hosts.Pi(folder / site, folder / "pi-software", self.hub, number)
            )
            self.sensors[site] = self.enter_context(Sensors(self.pis[site].sysfs, site))
        self.enter_context(self.hub.network())
        self.influx, self.webhook = self.enter_context(Influx(folder)), self.enter_context(Webhook())
        self.http = self.enter_context(
            httpx.Client(base_url="http://localhost:8000/v1", trust_env=False, timeout=60)
        )

    def set_up_hub(self):
        self.hub.run(f"{FUSION} init")

    def set_up(self, site):
        """Each command for the hub is the one that the Pi printed."""
        pi = self.pis[site]
        told = pi.run(f'{AGENT} init --broker {hosts.HUB_NAME} --data-plan "{PLAN}"')
        by_hand = (
            f'{site}-door = {{ fleet = "doors", kind = "file", path = "/sys/{DOOR}" }}\n'
            f'{site}-meter = {{ fleet = "meters", kind = "file", path = "/sys/{METER}", scale = 0.001 }}\n'
        )
        pi.run("cat >> /etc/hushwire/agent.toml", by_hand)
        pi.run(f"{AGENT} join", self.hub.run(_command_for_hub(told)))
        if site == SITES[0]:  # the hub has no fleet for a door or a meter yet
            told = pi.run(f"{AGENT} check --wait 60", status=7)
            self.hub.run(_command_for_hub(told).replace("meters=", "meters=kWh"))
            eventually(lambda: "serving fleet meters" in (self.hub.logs / "hushwire-fusion.log").read_text())
        report = pi.run(f"{AGENT} check --wait 60")
        assert {line.split()[0] for line in report.splitlines()} == {"ok"}, report
        assert "over TLS" in report
        assert report.count(f"reads every {REAL_PERIOD_S} s") == len(UNITS)
        usage = eventually(lambda: self.http.get(f"/agents/{site}").json().get("usage"))
        assert usage["plan"] == {"amount": 2e6, "unit": "bytes", "span_s": 31 * 86_400}

    def add_alarms_and_outputs(self):
        tables = [
            f'[[outputs]]\nkind = "influxdb"\nurl = "{self.influx.url}"',
            f'[[outputs]]\nkind = "webhook"\nurl = "http://127.0.0.1:{self.webhook.server_port}/alarms"',
        ]
        for site in SITES:
            tables.append(f'[fleets.temperature.sensors.{site}-{FREEZER}]\nlabel = "Freezer"')
            tables.append(f"alarm_above = {LIMIT_C}")
        self.hub.run("cat >> /etc/hushwire/fusion.toml; systemctl restart hushwire-fusion", "\n".join(tables))
        settings = eventually(lambda: self.http.get("/fleets/temperature").json(), 180)["settings"]
        assert (settings["unit"], settings["period_s"]) == ("°C", REAL_PERIOD_S)

    def play(self, period_s, plan):
        """A freezer thaws; two links are cut, one site's power, and then the service. It takes a minute."""
        self._stop_agents()
        change = f"""sed -i -e 's|^data_plan.*|data_plan = "{plan}"|' -e 's/#sync_s.*/sync_s = {SYNC_S}/'"""
        for pi in self.pis.values():
            pi.run(f"{change} /etc/hushwire/agent.toml; sync -f /etc")
        for fleet in UNITS:
            self.http.patch(f"/fleets/{fleet}", json={"period_s": period_s}).raise_for_status()
        self._run = run = Run(period_s, time.time())
        for pi in self.pis.values():
            self._count()
            pi.run("systemctl start hushwire-agent")
        shop, farm = self.pis["shop"], self.pis["farm"]

        self._wait(10)
        self._thaw("barn")
        shop.cut_link()
        farm.cut_link()  # long before the power, so that only its card has what it reads meanwhile
        self._thaw("shop")
        self._wait(2 * SYNC_S)
        run.mended_s = time.time()
        shop.mend_link()

        farm.cut_power()
        self._wait(2)
        run.dark_s = time.time()
        self._wait(2)
        farm.boot()
        self._wait(12)

        self.hub.run("systemctl kill --signal=KILL hushwire-fusion")
        self._wait(5)  # the unit's RestartSec
        self.hub.run("systemctl start hushwire-fusion")
        self._wait(18)
        run.ended_s = time.time()
        self._wait(2)
        return run

    def finish(self):
        """The agents go on until they have delivered all that they had read by the end."""

        def is_delivered():
            self._wait(1)
            histories = self._histories(start=self._run.ended_s, end=self._run.ended_s + 1)
            return all(points and all(point.confirmed for point in points) for points in histories.values())

        self.reads = {
            (fleet, f"{site}-{name}"): attribute.reads
            for site in SITES
            for (fleet, name), attribute in self.sensors[site].attributes.items()
        }
        eventually(is_delivered, 180)
        self._stop_agents()
        self.history = self._histories()

    def table(self, path, **params):
        answer = self.http.get(f"/fleets/{path}", params={"format": "csv"} | params).raise_for_status()
        return list(csv.DictReader(answer.text.splitlines()))

    def _histories(self, **span):
        return {
            (fleet, sensor): list(map(Point.of, self.table(f"{fleet}/sensors/{sensor}/history", **span)))
            for fleet, sensor in self.reads
        }

    def _stop_agents(self):
        for pi in self.pis.values():
            pi.run("systemctl stop hushwire-agent")
            self._count()
        if self._run:
            self._run.stopped_s = time.time()

    def _thaw(self, site):
        """For three readings."""
        sensors = self.sensors[site]
        reads = sensors.attributes["temperature", FREEZER].reads
        sensors.freezer_c += 7
        eventually(lambda: self._count() or all(read.value > LIMIT_C for read in reads[-3:]))
        sensors.freezer_c -= 7

    def _wait(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._count()
            time.sleep(0.1)

    def _count(self):
        if self._run:
            self._run.counts.append((time.monotonic(), {site: pi.ip_bytes for site, pi in self.pis.items()}))


def _command_for_hub(told):
    return re.search(r"sudo (\S+/hushwire-fusion .*)", told)[1]


def seconds(text):
    return datetime.fromisoformat(text).timestamp()
