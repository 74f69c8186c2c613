"""A sensor made of mosquitto_pub and the bytes in docs/protocol.md. Nothing here imports the wire format."""

import json
import os
import shutil
import struct
import subprocess
import time
from datetime import datetime, timedelta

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


def test_the_documented_shell_sensor_gets_a_confirmed_history(rig):
    rig.fleet("shed", period_s=1)
    slot = int(position(rig, "shed"))
    for junk in (b"\x20", b"\x20" + bytes(12) + b"nan 1"):
        publish(rig, "hw/shed/u/kit/bench", junk)
    (script,) = blocks("docs/protocol.md", "sh")
    subprocess.run(
        ["sh", "-ec", script],
        env=os.environ | {"SLOT": str(slot), "MQTT": " ".join(options(rig))},
        check=True,
    )

    eventually(lambda: [item["value"] for item in rig.get("/shed/estimates")["estimates"]] == [22.125])
    start = datetime.fromisoformat(rig.get("/shed")["origin"]) + timedelta(seconds=slot - 5)
    points = rig.get("/shed/sensors/bench/history", start=start.isoformat(), limit=6)["points"]
    assert [(p["value"], p["bound"], p["state"], p["confirmed"]) for p in points] == [
        (21.5, 0, "measured", True),
        *[(21.5, 0.25, "inferred", True)] * 4,
        (22.125, 0, "measured", True),
    ]
    assert rig.get("/shed")["counters"]["malformed"] == 2

    publish(rig, "hw/shed/u/kit", b'{"v":1}')
    assert eventually(lambda: rig.states("shed") == {"bench": "offline"})


def test_the_documented_hello_and_acknowledgement(rig):
    rig.fleet("barn", period_s=1)
    link = rig.link("hw/barn/c", "hw/barn/n/kit", "hw/barn/a/kit")
    eventually(lambda: link.poll(0.1))
    publish(rig, "hw/barn/u/kit", b'{"v":1,"token":9,"sensors":["door"]}')
    notice = json.loads(eventually(lambda: link.poll(0.1))[0].payload)
    assert (notice["token"], notice["announcement"]["settings"]["period_s"]) == (9, 1)

    publish(rig, "hw/barn/u/kit/door", struct.pack(">BHIIH", 0x2A, 7, 1000, int(notice["position"]), 0))
    version, _, *run = struct.unpack(">BdHII", eventually(lambda: link.poll(0.1))[0].payload)
    assert (version, run) == (0x20, [7, 1000, 1000])
    assert rig.states("barn") == {"door": "fault"}


def test_the_documented_sum(rig):
    rig.fleet("tank", mode="sums", period_s=20, window=1)
    link = rig.link("hw/tank/c", "hw/tank/n/kit")
    eventually(lambda: link.poll(0.1))
    publish(rig, "hw/tank/u/kit", b'{"v":1,"token":9,"sensors":["level"]}')
    notices = eventually(lambda: [n for m in link.poll(0.1) if "rows" in (n := json.loads(m.payload))])
    assert notices[0]["rows"]["level"][1] == [1.0]
    publish(rig, f"hw/tank/s/{int(position(rig, 'tank')):x}", struct.pack("<f", 3.5))
    assert eventually(lambda: rig.get("/tank")["counters"]["readings"] == 1)
