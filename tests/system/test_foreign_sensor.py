"""A sensor made of mosquitto_pub and the bytes in docs/protocol.md. Nothing here imports the wire format."""

import json
import os
import shutil
import struct
import subprocess
import time

import pytest

from tests.support.manual import blocks
from tests.support.rig import Rig, eventually

pytestmark = pytest.mark.skipif(not shutil.which("mosquitto_pub"), reason="mosquitto_pub is not on the PATH")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("foreign")) as rig:
        yield rig


def options(rig):
    return ["-h", "127.0.0.1", "-p", str(rig.broker.port)]


def publish(rig, topic, payload):
    subprocess.run(["mosquitto_pub", *options(rig), "-t", topic, "-s"], input=payload, check=True)


def position(rig, fleet):
    command = ["mosquitto_sub", *options(rig), "-t", f"hw/{fleet}/c", "-C", "1", "-W", "60"]
    announcement = json.loads(subprocess.check_output(command))
    return (time.time() - announcement["origin_s"]) / announcement["settings"]["period_s"]


def run_documented(rig, number, **variables):
    script, variables["MQTT"] = blocks("docs/protocol.md", "sh")[number], " ".join(options(rig))
    subprocess.run(["sh", "-ec", script], env=os.environ | variables, check=True)


def test_the_documented_plain_number(rig):
    rig.fleet("shed", period_s=3600)
    position(rig, "shed")
    publish(rig, "hw/shed/v/kit/bench", b"nan")
    run_documented(rig, 0)
    (estimate,) = eventually(lambda: rig.get("/shed/estimates")["estimates"])
    assert (estimate["sensor"], estimate["value"], estimate["limited_by"]) == ("bench", 21.5, "deadband")
    (reading,) = rig.get("/shed/sensors/bench/readings")["readings"]
    assert (reading["value"], reading["threshold"]) == (21.5, 0.25)
    assert rig.get("/shed")["counters"]["malformed"] == 1

    publish(rig, "hw/shed/u/kit", b'{"v":2}')
    assert eventually(lambda: rig.states("shed") == {"bench": "offline"})


def test_the_documented_hello_frame_and_acknowledgement(rig):
    rig.fleet("barn", period_s=60)
    link = rig.link("hw/barn/c", "hw/barn/n/kit", "hw/barn/a/kit")
    eventually(lambda: link.poll(0.1))
    run_documented(rig, 1)
    notice = json.loads(eventually(lambda: link.poll(0.1))[0].payload)
    assert (notice["token"], notice["fleets"]["barn"]["announcement"]["settings"]["period_s"]) == (9, 60)

    run_documented(rig, 2, NUMBER=str(notice["number"]), ENROLMENT=str(notice["enrolment"]))
    ack = eventually(lambda: link.poll(0.1))[0].payload
    assert ack[:2] == bytes([0x40, notice["enrolment"]])
    assert f"{int.from_bytes(ack[6:]):0{8 * len(ack[6:])}b}".startswith(f"010010{7:016b}10001")
    start = rig.get("/barn/sensors/loft/readings")["readings"][0]["time"]
    points = rig.get("/barn/sensors/loft/history", start=start, limit=4)["points"]
    assert [(p["value"], p["bound"], p["state"]) for p in points] == [
        (21.5, 0, "measured"),
        (None, None, "fault"),
        (21.6, 0, "measured"),
        (21.4, 0, "measured"),
    ]
    assert rig.get("/barn/estimates")["estimates"][0]["limited_by"] == "budget"


def test_the_documented_sum(rig):
    rig.fleet("tank", mode="sums", period_s=20, window=1)
    link = rig.link("hw/tank/c", "hw/tank/n/kit")
    eventually(lambda: link.poll(0.1))
    publish(rig, "hw/tank/u/kit", b'{"v":2,"token":9,"groups":[{"fleet":"tank","sensors":["level"]}]}')
    notices = eventually(lambda: [json.loads(m.payload) for m in link.poll(0.1) if b'"rows"' in m.payload])
    assert notices[0]["fleets"]["tank"]["rows"]["level"][1] == [1.0]
    publish(rig, f"hw/tank/s/{int(position(rig, 'tank')):x}", struct.pack("<f", 3.5))
    assert eventually(lambda: rig.get("/tank")["counters"]["readings"] == 1)
