"""How soon a crossing is known, and what hovering at a limit costs."""

import json
import queue
import statistics
import tempfile
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from hushwire.settings import FleetSettings
from hushwire_testbed.playback import play_events
from hushwire_testbed.replay import alarms
from hushwire_testbed.replay.trial import Trial
from tests.support.rig import Rig, eventually

LIMIT = -15
SLOTS = 7200
CROSSINGS = 20


def main(_data: Path | None) -> None:
    header = ["Readings", "Crossings", "Alarms", "Shown safe", "With no limit", "Bytes", "Live error"]
    table("Five days at a minute, over the same with no limit", header, hovering(np.random.default_rng(0)))
    table("From the start of the crossing's slot, on loopback", ["To", "Median s", "Longest s"], delays())


def hovering(rng):
    noise, drift = rng.normal(0, 0.2, (SLOTS, 7)), np.zeros((SLOTS, 7))
    for slot in range(1, SLOTS):
        drift[slot] = 0.98 * drift[slot - 1] + rng.normal(0, 0.05, 7)
    for name, offsets in {
        "far from the limit": drift[:, :1] - 5,
        "noise at the limit": noise[:, :1],
        "noise two deviations under it": noise[:, :1] - 0.4,
        "drift at the limit": drift[:, :1],
        "seven of noise, one device": noise,
        "seven of drift, one device": drift,
    }.items():
        values, settings = (LIMIT + offsets).round(2), FleetSettings(period_s=60, alarm_above=LIMIT)
        trial = Trial(settings, [settings] * values.shape[1], device=True)
        played = play_events(values, trial.columns)
        plain = play_events(values, alarms.without_limits(trial).columns)
        score = alarms.score(values, played, trial)
        crossings = int(((values[1:] > LIMIT) & (values[:-1] <= LIMIT)).sum())
        error = np.sqrt(np.nanmean((played.live - values) ** 2) / np.nanmean((plain.live - values) ** 2))
        cost = played.wire_bytes / plain.wire_bytes
        yield name, crossings, score.alarms, score.shown_safe, score.shown_safe_without, cost, float(error)


def delays():
    """Each sensor of one agent crosses in turn."""
    posted = queue.SimpleQueue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.put((time.time(), json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response_only(204)
            self.end_headers()

    with tempfile.TemporaryDirectory() as folder, HTTPServer(("127.0.0.1", 0), Handler) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        outputs = [{"kind": "webhook", "url": f"http://127.0.0.1:{receiver.server_port}/"}]
        probes = [Path(folder, f"s{number}") for number in range(CROSSINGS)]
        for probe in probes:
            probe.write_text("-20")
        with Rig(Path(folder), config={"outputs": outputs}) as rig:
            rig.fleet("f", period_s=1, alarm_above=LIMIT)
            rig.agent_process("f", "pi", {p.name: {"kind": "file", "path": str(p)} for p in probes})
            eventually(lambda: {"inferred"} == set(rig.states("f").values()))
            rest_s, webhook_s = [], []
            for probe in probes:
                probe.write_text("-14.99")
                while not (
                    found := rig.http.get("/v1/alarms", params={"sensor": probe.name}).json()["alarms"]
                ):
                    time.sleep(0.01)
                opened_s = datetime.fromisoformat(found[0]["opened"]).timestamp()
                rest_s.append(time.time() - opened_s)
                webhook_s.append(posted.get(timeout=30)[0] - opened_s)
        receiver.shutdown()
    return [(name, statistics.median(s), max(s)) for name, s in (("REST", rest_s), ("webhook", webhook_s))]
