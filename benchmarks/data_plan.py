"""Real agents on a per-minute data plan over TLS, with every packet counted by nftables.

It runs in a network namespace of its own, so its rules touch nothing else. Needs Mosquitto, `nft`, `ip`,
and the right to `unshare`.
"""

import json
import logging
import re
import subprocess
import sys
import tempfile
import time
from bisect import bisect_left
from itertools import cycle
from pathlib import Path
from random import Random

from benchmarks.measure import table
from hushwire.config import checked
from hushwire.errors import InputError
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.data_plan import Allowance
from tests.support.closed_broker import ClosedBroker, certify
from tests.support.relay import Relay
from tests.support.rig import Rig

PLAN = "100 kB/minute"
SPAN_S, RUN_S, SAMPLE_S = 60, 90, 0.1
PERIOD_S = 0.05
SENSORS = 3


def main(data: Path | None) -> None:
    with tempfile.NamedTemporaryFile("r") as rows:
        isolated = ["unshare", "--map-root-user", "--net", sys.executable, "-m", __name__, rows.name]
        subprocess.run(isolated, check=True)
        title = f"{SENSORS} sensors that want to send every reading, for {RUN_S} s"
        table(title, ["Trial", "Worst minute / plan"], json.load(rows))


def in_namespace():
    logging.disable(logging.WARNING)  # these agents are meant to have troubles
    # Packets as small as on a real link, each with its own headers.
    subprocess.run(["ip", "link", "set", "lo", "up", "mtu", "1500", "gso_max_segs", "1"], check=True)
    nft("""
        add table inet plan
        add set inet plan cut { type inet_service; }
        add chain inet plan sent { type filter hook output priority 0; }
        add chain inet plan lost { type filter hook input priority 0; }
        add rule inet plan lost tcp dport @cut drop
        add rule inet plan lost tcp sport @cut drop
    """)
    with (
        tempfile.TemporaryDirectory() as name,
        ClosedBroker(folder := Path(name), ["shed"]) as broker,
        Rig(folder, broker=broker, config={"broker": broker.by_password("hushwire")}) as rig,
    ):
        certify(folder / "stranger", "shed")
        untrusting = {"ca_file": folder / "stranger/ca.crt"}
        trials = [
            Trial(rig, "bursts", signal=bursting),
            Trial(rig, "failing-probes", signal=failing),
            Trial(rig, "dropped-every-2-s", upset=lambda trial: trial.relay.drop(), every_s=2),
            Trial(rig, "cut-half-the-time", upset=Trial.toggle_link, every_s=7),
            Trial(rig, "killed-every-6-s", upset=Trial.kill, every_s=6, own_process=True),
            Trial(rig, "clock-jumps", upset=Trial.jump_clock, every_s=5),
            Trial(rig, "untrusted-broker", login=untrusting),
            Trial(rig, "smallest-plan", plan=smallest_plan(), period_s=1),
        ]
        times, counts = [time.monotonic()], [dict.fromkeys((trial.name for trial in trials), 0)]
        for trial in trials:
            trial.start()
        while times[-1] < times[0] + RUN_S:
            time.sleep(SAMPLE_S)
            for trial in trials:
                trial.step()
            _, *listed = json.loads(subprocess.check_output(["nft", "--json", "list", "counters"]))[
                "nftables"
            ]
            counts.append({item["counter"]["name"]: item["counter"]["bytes"] for item in listed})
            times.append(time.monotonic())
        return [trial.row(times, [count[trial.name] for count in counts]) for trial in trials]


def noisy(rng, slot):
    return round(rng.gauss(20, 1), 2)


def bursting(rng, slot):
    return round(rng.gauss(20, 1000), 3) if slot % 800 >= 300 else 20


def failing(rng, slot):
    return "nan" if slot % 8 < 4 or rng.random() < 0.3 else noisy(rng, slot)


class Trial:
    """One agent in its own fleet, behind a relay whose port nftables counts."""

    def __init__(
        self,
        rig,
        name,
        *,
        signal=noisy,
        upset=None,
        every_s=RUN_S,
        plan=PLAN,
        period_s=PERIOD_S,
        login=None,
        own_process=False,
    ):
        self.name, self._plan, self._upset, self._every_s = name, plan, upset, every_s
        self.relay = rig.enter_context(Relay(("127.0.0.1", rig.broker.tls_port)))
        nft(f"""
            add counter inet plan {name}
            add rule inet plan sent tcp dport {self.relay.port} counter name {name}
            add rule inet plan sent tcp sport {self.relay.port} counter name {name}
        """)
        rig.fleet(name, period_s=period_s, max_error=0)
        sensors = {}
        for number in range(SENSORS):
            path, rng = rig.folder / f"{name}-{number}.csv", Random(number)
            path.write_text("value\n" + "".join(f"{signal(rng, slot)}\n" for slot in range(1600)))
            sensors[f"s{number}"] = {"kind": "csv", "path": path}
        broker = rig.broker.by_tls("shed") | {"port": self.relay.port} | (login or {})
        run = rig.agent_process if own_process else rig.agent_thread
        self._run = lambda: run(name, "shed", sensors, broker=broker, data_plan=plan)
        self._cuts, self._jumps_s = cycle(["add", "delete"]), cycle([86_400, -3600, 30, -86_400])

    def start(self):
        self._agent, self._upset_at = self._run(), time.monotonic() + self._every_s

    def step(self):
        if self._upset and time.monotonic() >= self._upset_at:
            self._upset_at += self._every_s
            self._upset(self)

    def toggle_link(self):
        nft(f"{next(self._cuts)} element inet plan cut {{ {self.relay.port} }}")

    def kill(self):
        self._agent.kill()
        self._agent.start()

    def jump_clock(self):
        """As if the service's clock had jumped. The next acknowledgement makes it jump back."""
        clock, now = self._agent.agent.clock, time.monotonic()
        clock.synchronise(clock.time_s(now) + next(self._jumps_s), now, now)

    def row(self, times, counts):
        """Each span is widened to the samples around it, so the figure can only be too high."""
        ends = (min(bisect_left(times, start + SPAN_S) + 1, len(times) - 1) for start in times)
        worst = max(counts[end] - count for end, count in zip(ends, counts, strict=True))
        assert worst, f"the agent of {self.name} never reached the link"
        return self.name.replace("-", " "), worst / Allowance.parse(self._plan).amount


def smallest_plan():
    sensors = {f"s{number}": {"kind": "synthetic"} for number in range(SENSORS)}
    values = {"fleet": "f", "name": "shed", "sensors": sensors, "broker": {"tls": True}}
    try:
        checked(AgentConfig, values | {"data_plan": "1 kB/minute"}, "benchmark")
    except InputError as refusal:
        return re.search(r'would do is "(.*)"', str(refusal))[1]


def nft(commands):
    subprocess.run(["nft", "-f", "-"], input=commands, text=True, check=True)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(in_namespace()))
