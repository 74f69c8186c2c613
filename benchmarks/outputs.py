"""How soon a real service delivers history, alarms and estimates to other systems."""

import gzip
import json
import re
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.inputs import fill
from benchmarks.measure import Cost, growth_table, peak_mb, timed
from benchmarks.plant import Plant
from benchmarks.webhook import Receiver
from hushwire_fusion.outputs.line_protocol import MOST_LINES
from tests.support.destinations import Influx, Victoria
from tests.support.rig import Rig, eventually

PATIENCE_S = 600
CAUGHT_UP_S = 0.3


def main(data: Path | None) -> None:
    growth_table("Output", jobs)


def jobs(scale):
    yield "InfluxDB, 10 sensors × 20,000 readings", history(Influx, 10, 20_000 * scale)
    yield "InfluxDB, 1,000 sensors × 200", history(Influx, 1000 * scale, 200)
    yield "VictoriaMetrics, the first", history(Victoria, 10, 20_000 * scale)
    yield "webhook, 200 alarms", alarms(40 * scale)
    yield "Home Assistant, 200 sensors", republished(40 * scale)


def history(kind, sensors, slots):
    """From the service's being healthy. The peer formats and posts the same readings from memory."""
    with tempfile.TemporaryDirectory() as name, kind(folder := Path(name)) as server:
        walk = fill(folder / "hushwire.db", "site", sensors, slots)
        with Rig(folder, config={"outputs": [{"kind": "influxdb", "url": server.url}]}) as rig:
            ours = delivery(rig, sensors * slots)
        return ours._replace(peer_s=timed(post_lines, server.url, walk, sensors)[0])


def delivery(rig, readings):
    """Metrics take a pass over the fleet, so they are asked only when health says that nothing is owed."""
    began_s = time.perf_counter()

    def finished():
        (output,) = rig.http.get("/healthz").json()["outputs"].values()
        if output["behind_s"] > CAUGHT_UP_S:
            return None
        found = Cost(time.perf_counter() - began_s, peak_mb(rig.service.process.pid))
        sent = re.search(r"^hushwire_output_sent_total\S* (\S+)", rig.http.get("/metrics").text, re.M)[1]
        return float(sent) >= readings and found

    return eventually(finished, PATIENCE_S)


def post_lines(url, walk, sensors):
    points = list(zip(walk.index.as_unit("ns").asi8.tolist(), walk, strict=True))
    lines = [f"peer,sensor=s{k} value={value},bound=0.0 {ns}" for k in range(sensors) for ns, value in points]
    with httpx.Client(headers={"Content-Encoding": "gzip"}, trust_env=False, timeout=60) as http:
        for start in range(0, len(lines), MOST_LINES):
            body = gzip.compress("\n".join(lines[start : start + MOST_LINES]).encode(), 1)
            http.post(url.replace("&precision=s", ""), content=body).raise_for_status()


def alarms(agents):
    """From the frames in which every sensor crosses. The peer posts the same bodies."""
    with (
        Receiver() as receiver,
        Plant(agents, 5, config={"outputs": [receiver.output]}, alarm_above=0) as plant,
    ):
        plant.crowd.enrol()
        packets, bodies = plant.fresh_frames(), []

        def cross():
            plant.crowd.flood(packets)
            bodies.extend(receiver.posted.get(timeout=60)[1] for _ in range(plant.sensors))

        return plant.cost(cross)._replace(peer_s=timed(receiver.post_to_itself, bodies)[0])


def republished(agents):
    """From the sensors' first frames until a subscriber has each one's value."""
    with Plant(agents, 5, config={"republish": {"home_assistant": True, "interval_s": 0.1}}) as plant:
        link, heard = plant.rig.link("hushwire/estimates/#"), set()

        def join():
            plant.crowd.enrol()
            plant.crowd.flood(plant.fresh_frames())
            deadline = time.monotonic() + PATIENCE_S
            while len(heard) < plant.sensors:
                assert time.monotonic() < deadline
                heard.update(m.topic for m in link.poll(0.05) if json.loads(m.payload)["value"] is not None)

        return plant.cost(join)
