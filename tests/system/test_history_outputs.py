"""A running service and real servers for its history."""

import shutil
import socket
from datetime import datetime

import pytest

from tests.support.destinations import Influx, Victoria
from tests.support.rig import Rig, eventually
from tests.support.scripted import ScriptedFleet

pytestmark = pytest.mark.destinations

LABEL = 'Freezer "2", a=b \\n é'


def started(kind, folder):
    if not shutil.which(kind.program):
        pytest.skip(f"needs {kind.program}")
    return kind(folder)


def rig_for(folder, url):
    return Rig(
        folder, config={"outputs": [{"kind": "influxdb", "name": "db", "url": url, "interval_s": 0.05}]}
    )


def health(rig):
    return rig.http.get("/healthz").raise_for_status().json()["outputs"]["db"]


@pytest.mark.parametrize("kind", [Influx, Victoria])
def test_every_reading_arrives_across_restarts_of_both_sides(tmp_path, kind):
    with started(kind, tmp_path) as server, rig_for(tmp_path, server.url) as rig:
        fleet = ScriptedFleet(rig, "cold", unit="°C, or\\")
        fleet.say([("a", -40, None)])
        captions = {"label": LABEL, "location": "x\\,evil=1 y\\\\z"}
        rig.http.patch(f"{fleet.path}/sensors/a", json=captions).raise_for_status()

        def values():
            return [list(dict(sorted(found.items())).values()) for _, found in server.series()]

        fleet.say([("a", -10, [1.5, None, 1e-7])])
        eventually(lambda: values() == [[1.5, 1e-7]])
        server.stop()
        fleet.say([("a", -5, 1e16), ("a", -30, [-3, -4])])
        eventually(lambda: health(rig)["status"] == "failing")
        assert 'hushwire_output_up{output="db"} 0.0' in rig.http.get("/metrics").text
        rig.service.kill()
        server.start()
        rig.service.start()
        eventually(lambda: values() == [[-3, -4, 1.5, 1e-7, 1e16]])
        ((tags, found),) = server.series()
        assert tags == {
            "fleet": "cold",
            "sensor": "a",
            "unit": "°C, or＼",
            "label": LABEL,
            "location": "x＼,evil=1 y＼\\z",
        } | ({"db": "site"} if "db" in tags else {})
        times = [item["time"] for item in rig.get("/cold/sensors/a/readings")["readings"]]
        assert sorted(found) == [datetime.fromisoformat(time).timestamp() for time in times]
        eventually(lambda: health(rig)["status"] == "ok")


def test_a_missing_database_loses_nothing_and_expired_readings_block_nothing(tmp_path):
    with started(Influx, tmp_path) as server, rig_for(tmp_path, server.url) as rig:
        server.query("DROP DATABASE site")
        ScriptedFleet(rig, "cold").say([("a", -100, [1, 2]), ("a", -1, 3)])
        eventually(lambda: "database not found" in health(rig).get("problem", ""))
        server.query("CREATE DATABASE site WITH DURATION 1d")
        eventually(lambda: 'hushwire_output_rejected_total{output="db"} 2.0' in rig.http.get("/metrics").text)
        assert [list(found.values()) for _, found in server.series()] == [[3]]


def test_a_destination_that_never_answers_holds_up_no_reading(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(60)
        with rig_for(tmp_path, f"http://127.0.0.1:{mute.getsockname()[1]}/write?db=site") as rig:
            fleet = ScriptedFleet(rig, "cold")
            fleet.say([("a", -2, 1)])
            with mute.accept()[0]:
                fleet.say([("a", -1, 2)])
                assert health(rig)["status"] == "ok"  # the first request is still waiting
            mute.close()
            eventually(lambda: health(rig)["status"] == "failing")
