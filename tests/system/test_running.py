"""What an operator does to a running service: changing fleets, replacing agents, and restarting."""

import sqlite3
from contextlib import closing

import pytest

from hushwire.protocol import topics
from hushwire.settings import FleetSettings
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from tests.support.rig import Rig, eventually

SENSOR = {"s": {"kind": "synthetic"}}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """Each fleet of the config meets a different past in the store."""
    folder = tmp_path_factory.mktemp("running")
    engine = open_database(str(folder / "hushwire.db"))
    catalogue = Catalogue(engine)
    catalogue.retire(catalogue.configure("remade", FleetSettings(), 0))
    catalogue.put("remade", FleetSettings(mode="sums", period_s=5), 0)
    for name in "slower", "spoilt", "mistyped":
        catalogue.configure(name, FleetSettings(), 0)
    engine.dispose()
    with closing(sqlite3.connect(folder / "hushwire.db")) as connection, connection:
        connection.execute("""UPDATE fleets SET settings = '{"budget": 7}' WHERE name = 'spoilt'""")
    fleets = {"remade": {"mode": "events"}, "spoilt": {}, "slower": {"period_s": 60}}
    fleets |= {"mistyped": {"buget": 0.2}, "unborn": {"budget": 7}, "number": 5}
    fleets |= {"narrow": {"mode": "sums", "weights": [[1, 2]]}}
    with Rig(folder, config={"fleets": fleets}) as rig:
        yield rig


def test_no_stored_fleet_keeps_the_service_from_starting(rig):
    fleets = {fleet["name"]: fleet for fleet in rig.get("")}
    assert (fleets["slower"]["settings"]["period_s"], fleets["slower"]["warning"]) == (60, None)
    assert fleets["remade"]["mode"] == "sums"
    assert "[fleets.remade] in the config was not applied" in fleets["remade"]["warning"]
    assert "[fleets.spoilt] in the config was not applied" in rig.service.log.read_text()


def test_no_mistake_in_a_fleet_s_table_keeps_the_service_from_starting(rig):
    assert rig.get("/mistyped")["warning"].endswith("fleets.mistyped.buget: unknown key")
    assert rig.http.get("/v1/fleets/unborn").status_code == 404
    log = rig.service.log.read_text()
    assert all(cause in log for cause in ("fleets.unborn.budget: ", "fleets.number: ", "rows of 4 numbers"))


def test_an_agent_stops_sending_frames_to_a_fleet_that_has_become_sums(rig):
    rig.fleet("tank", period_s=0.05, budget=1)
    rig.agent_thread("tank", "pi", SENSOR)
    eventually(lambda: rig.states("tank").get("s") in ("measured", "inferred"))
    link, heard = rig.link("#"), []
    rig.http.delete("/v1/fleets/tank").raise_for_status()
    rig.fleet("tank", mode="sums", period_s=0.05, window=2)
    eventually(lambda: rig.get("/tank/signal")["points"])

    def kinds_from_the_first_sum():
        heard.extend(type(topics.parse_uplink(message.topic)) for message in link.poll(0.1))
        return heard.count(topics.SumsTopic) > 10 and heard[heard.index(topics.SumsTopic) :]

    assert topics.FramesTopic not in eventually(kinds_from_the_first_sum)
    assert "refused" not in rig.get("/tank")["counters"]


def test_a_waiting_replacement_takes_a_sensor_over_when_it_is_retired(rig):
    rig.fleet("barn", period_s=0.05, heartbeat_slots=60_000)
    old = rig.agent_thread("barn", "old", SENSOR)
    eventually(lambda: rig.states("barn").get("s") in ("measured", "inferred"))
    old.stop()
    eventually(lambda: rig.states("barn") == {"s": "offline"})
    notices = rig.link(topics.notices("barn", "new"))
    rig.agent_thread("barn", "new", SENSOR)
    eventually(lambda: any(b"belongs to agent" in message.payload for message in notices.poll(0.1)))
    rig.http.delete("/v1/fleets/barn/sensors/s").raise_for_status()
    eventually(lambda: rig.states("barn").get("s") in ("measured", "inferred"))
