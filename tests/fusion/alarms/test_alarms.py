"""From a reading at the agent to /v1/alarms."""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import pytest
from sqlalchemy import event

from hushwire.protocol.frames import Message
from hushwire_agent.core.data_plan import Allowance
from hushwire_fusion.config import WebhookConfig
from hushwire_fusion.outputs.sender import Unavailable
from hushwire_fusion.outputs.webhook import Webhook
from hushwire_fusion.records import Changes
from hushwire_fusion.store.retention import Retention
from tests.support.rows import row
from tests.support.scripted import run_of
from tests.support.site import Site

CALM = 31
on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
def site(store):
    with Site(store, alarm_above=-15, alarm_below=-30, heartbeat_slots=20) as site:
        site.read(-20, -20)
        yield site


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def test_an_excursion_is_one_alarm_with_its_times_and_worst_reading(site):
    site.read(-15)
    assert site.alarms("kind") == []
    site.read(-14.9)
    opened_s = int(site.now)
    assert site.alarms("fleet", "sensor", "agent", "kind", "limit", "closed") == [
        ("f", "t", "pi", "above", -15, None)
    ]
    assert site.estimate()["alarm"] == "above"
    metrics = site.request("GET", "/metrics").text
    assert 'hushwire_alarm{fleet="f",kind="above",sensor="t"} 1.0' in metrics
    assert 'hushwire_alarms_open{fleet="f",kind="above"} 1.0' in metrics
    site.read(-16, -12)
    site.restart_service()
    site.read(-16, -14, *[-20] * (CALM - 1))
    assert site.alarms("value", state="open") == [(-12,)]
    site.read(-20)
    ((opened, closed),) = site.alarms("opened", "closed", state="closed")
    assert (seconds(opened), seconds(closed), site.estimate()["alarm"]) == (opened_s, opened_s + 5, None)


def test_excursions_in_a_backlog_are_found_once_and_paged(site):
    site.disconnect(noticed=False)
    site.read(-10, *[-20] * CALM, -35, -31, *[-20] * CALM, None, None, None, *[-20] * CALM)
    held = len(site.frames)
    site.connect()
    found = site.alarms("kind", "value", state="closed")
    assert [alarm for alarm in found if alarm[0] != "silent"] == [
        ("above", -10),
        ("below", -35),
        ("fault", None),
    ]
    site.restart_service()
    site.exchange(site.frames[held:])
    assert site.alarms("kind", "value") == found
    first = site.request("GET", "/v1/alarms", params={"sensor": "t", "limit": 2}).json()
    assert [alarm["kind"] for alarm in first["alarms"]] == ["fault", "below"]
    assert site.alarms("kind", fleet="f", sensor="t", before=first["next"]) == [("above",)]
    Retention(site.store.engine, 40 / 86_400, lambda: site.now).prune()
    assert site.alarms("kind", sensor="t") == [("fault",)]


@on_sqlite
def test_an_alarm_that_arrives_after_later_readings_is_closed(site):
    site.loses = lambda _: True
    site.read(-20.5, -10)
    late = site.frames[-1]
    site.agent.outbox.acknowledge([(0, 65_536)])
    site.agent.disconnected(site.now)
    site.reboot()
    site.loses = lambda _: False
    site.connect()
    site.read(*[-20] * CALM, -21)
    enrolment = site.frames[-1].payload[1:2]  # the reboot has changed it
    site.exchange([late._replace(payload=late.payload[:1] + enrolment + late.payload[2:])])
    assert site.alarms("value", state="closed") == site.alarms("value") == [(-10,)]


def test_a_guess_that_lay_in_the_future_is_not_judged_as_the_latest_reading(site):
    site.read(*[-20] * 5)
    guess = row(int(site.now) + 1, run_of(-10, unplaced=True, forecast=None), sent_us=0)
    site.store.write(site.fleets["f"], Changes(runs=[guess]))
    site.restart_service(down_s=2)
    site.exchange([])
    assert site.alarms("kind") == []


@on_sqlite
def test_a_lost_crossing_is_repeated_until_it_is_acknowledged(site):
    site.loses, before = (lambda _: True), len(site.frames)
    site.read(-14, -14, -14)
    assert site.frames[before:] == [site.frames[before]] * 2
    site.loses = lambda _: False
    site.read(*[-14] * 4)
    assert site.alarms("kind", state="open") == [("above",)]
    site.read(*[-14] * 15)
    assert site.frames.count(site.frames[before]) == 3


def test_a_sensors_own_limit_reaches_its_agent_and_outlasts_a_reboot(site):
    site.request("PATCH", "/v1/fleets/f/sensors/t", json={"alarm_above": -21}).raise_for_status()
    site.read(-20)
    assert site.alarms("limit", "closed") == [(-21, None)]
    site.reboot()
    assert site.agent.fleets["f"].events["t"].trigger.watch.limits == (-21, -30)
    site.connect()
    site.request("PATCH", "/v1/fleets/f/sensors/t", json={"alarm_above": None}).raise_for_status()
    site.loses = lambda _: True
    site.read(-20)
    site.loses = lambda _: False
    site.read(*[-20] * 5)
    assert site.agent.fleets["f"].events["t"].trigger.watch.limits == (-15, -30)
    assert site.alarms("limit", state="closed") == site.alarms("limit") == [(-21,)]


@on_sqlite
def test_only_a_lasting_fault_is_an_alarm(site):
    site.read(None, None, -20, None, None)
    assert site.alarms("kind") == []
    site.read(None)
    assert site.estimate()["alarm"] == "fault"
    site.read(-20, None, None, None, *[-20] * (CALM + 1))
    assert site.alarms("kind", state="closed") == site.alarms("kind") == [("fault",)]


@on_sqlite
def test_a_plain_number_stands_until_the_next(store):
    with Site(store, alarm_above=5) as site:
        topic = "hw/f/v/kit/bench"
        for value in b"6", b"4", b"7", b"3":
            site.read(0)
            site.exchange([Message(topic, value)])
        assert site.alarms("sensor", "value", state="open") == [("bench", 7)]
        site.wait(CALM + 3)
        assert site.alarms("sensor", "value", state="closed") == [("bench", 7)]


@pytest.mark.parametrize("noticed", [True, False])
def test_a_silent_device_is_one_alarm_in_its_first_fleet(store, noticed):
    with Site(store, {"f": ["a", "b"], "g": ["c"]}, heartbeat_slots=4) as site:
        site.read(1)
        site.disconnect(noticed=noticed)
        site.wait(8)
        site.connect()
        site.read(1, 1)
        site.disconnect(noticed=noticed)
        site.wait(14)
        assert site.alarms("fleet", "sensor", "agent", "kind")[-1] == ("f", None, "pi", "silent")
        site.restart_service()
        site.wait(2)
        site.connect()
        site.read(1)
        assert [bool(closed) for kind, closed in site.alarms("kind", "closed") if kind == "silent"] == [True]


@on_sqlite
def test_the_services_own_outage_is_nobodys_silence(store):
    with Site(store, {"f": ["a"], "g": ["b"]}, heartbeat_slots=4) as site:
        site.read(1)
        site.disconnect()
        site.now += 3600  # a stall, or a jump of the clock
        site.wait(4)
        site.restart_service(down_s=3600)
        site.wait(50)
        assert site.alarms("kind") == []
        site.wait(14)
        assert (site.alarms("kind"), site.estimate("g")["alarm"]) == ([("silent",)], "silent")
        site.request("DELETE", "/v1/fleets/f").raise_for_status()
        assert site.alarms("kind", state="open") == []


@on_sqlite
def test_an_alarm_from_a_clock_that_ran_ahead_does_not_stay_open(site):
    site.read(-10)
    site.restart_service(down_s=-3600)
    assert site.alarms("kind", state="closed") == [("above",)]


@on_sqlite
def test_a_heartbeat_that_a_plan_has_lengthened_is_no_silence(store):
    with Site(store, data_plan=Allowance.parse("200 messages/hour"), heartbeat_slots=4) as site:
        site.read(*[1] * 120)
        assert len(site.frames) < 5
        assert site.alarms("kind") == []


@on_sqlite
def test_rounding_hides_no_crossing(store):
    with Site(store, alarm_above=-15, resolution=0.5) as site:
        site.read(-15.1, -15.1, -14.9)
        assert (site.estimate()["value"], site.alarms("value")) == (-14.9, [(-14.9,)])


@on_sqlite
def test_a_reading_past_a_limit_is_never_shown_as_safe(store):
    rng, level = Random(1), -17.0
    with Site(store, alarm_above=-15, alarm_below=-19, budget=0.02) as site:
        past = 0
        for _ in range(600):
            level += rng.gauss(0, 0.3) - (level + 17) / 50
            site.read(value := round(level, 2))
            if not -19 <= value <= -15:
                past, shown = past + 1, site.estimate()
                assert shown["alarm"] == ("above" if value > -15 else "below")
                assert shown["value"] > -15 if value > -15 else shown["value"] < -19
        assert past > 50


def test_limits_that_cannot_work_are_refused(site):
    for path, body, cause in (
        ("/v1/fleets/f", {"alarm_above": 1, "alarm_below": 2}, "every reading"),
        ("/v1/fleets/s", {"mode": "sums", "alarm_above": 1}, "events mode"),
    ):
        answer = site.request("PUT", path, json=body)
        assert answer.is_client_error
        assert cause in answer.json()["detail"]


@on_sqlite
def test_a_request_with_a_body_causes_no_warning(store, recwarn):
    with Site(store) as site:
        site.request("PATCH", "/v1/fleets/f", json={"budget": 0.2}).raise_for_status()
    assert not [str(each.message) for each in recwarn if "pydantic" in each.filename]


@on_sqlite
def test_alarms_need_nothing_that_sqlite_3_34_lacks(site):
    statements = []
    event.listen(site.store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    site.restart_service()
    site.read(-10, -10)
    assert site.alarms("kind") == [("above",)]
    assert any("INSERT INTO alarms" in statement for statement in statements)
    assert not any("RETURNING" in statement for statement in statements)


class Receiver(HTTPServer):
    """Answers with each of `statuses`, and then with 200."""

    def __init__(self):
        self.taken, self.statuses = [], []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(handler):
                body = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
                status = self.statuses.pop(0) if self.statuses else 200
                self.taken += [body] * (status == 200)
                handler.send_response(status)
                handler.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


def test_a_webhook_gets_every_later_event_in_order_across_failures_and_restarts(site):
    label = '<b>"{{ 1 }}\\ é'
    site.request("PATCH", "/v1/fleets/f/sensors/t", json={"label": label}).raise_for_status()
    site.read(-35)
    with Receiver() as receiver:
        config = WebhookConfig(kind="webhook", url=f"http://127.0.0.1:{receiver.server_port}/hook")
        webhook, receiver.statuses = Webhook(config, site.store.engine, site), [503, 200, 500]
        site.read(-10, *[-20] * CALM)
        for _ in range(2):
            with pytest.raises(Unavailable):
                webhook.deliver()
            webhook = Webhook(config, site.store.engine, site)
        webhook.deliver()
        webhook.deliver()
        receiver.shutdown()
    assert [(body["event"], body["kind"], body["label"]) for body in receiver.taken] == [
        ("opened", "above", label),
        ("closed", "below", label),
        ("closed", "above", label),
    ]
