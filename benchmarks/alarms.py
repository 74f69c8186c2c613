"""How soon a crossing is known, and what hovering at a limit costs."""

import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.measure import table
from benchmarks.webhook import Receiver
from hushwire.settings import FleetSettings
from hushwire_testbed.playback import play_events
from hushwire_testbed.replay import alarms
from hushwire_testbed.replay.trial import Trial
from tests.support.rig import Rig, eventually

LIMIT = -15
SLOTS = 7200
CROSSINGS = 20


def main(data: Path | None) -> None:
    header = ["Readings", "Crossings", "Alarms", "Shown safe", "Bytes"]
    table("Five days at a minute", header, hovering(np.random.default_rng(0)))
    table("From the start of the crossing's slot", ["Alarm in", "Median s", "Longest s"], delays())


def hovering(rng):
    noise, drift = rng.normal(0, 0.2, (SLOTS, 1)), np.zeros((SLOTS, 1))
    for slot in range(1, SLOTS):
        drift[slot] = 0.98 * drift[slot - 1] + rng.normal(0, 0.05)
    for name, offsets in {
        "noise at the limit": noise,
        "noise just under it": noise - 0.4,
        "drift at the limit": drift,
    }.items():
        values, settings = (LIMIT + offsets).round(2), FleetSettings(period_s=60, alarm_above=LIMIT)
        trial = Trial(settings, [settings], device=True)
        played = play_events(values, trial.columns)
        plain = play_events(values, alarms.without_limits(trial).columns)
        score = alarms.score(values, played, trial, plain)
        crossings = int(((values[1:] > LIMIT) & (values[:-1] <= LIMIT)).sum())
        yield name, crossings, score.alarms, score.shown_safe, played.wire_bytes / plain.wire_bytes


def delays():
    """Each sensor of one agent crosses in turn."""
    with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
        probes = [Path(folder, f"s{number}") for number in range(CROSSINGS)]
        for probe in probes:
            probe.write_text("-20")
        with Rig(Path(folder), config={"outputs": [receiver.output]}) as rig:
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
                webhook_s.append(receiver.posted.get(timeout=30)[0] - opened_s)
    return [(name, statistics.median(s), max(s)) for name, s in (("REST", rest_s), ("webhook", webhook_s))]
