"""The event stream and the metrics."""

import json
from contextlib import ExitStack

from prometheus_client.parser import text_string_to_metric_families

from hushwire_fusion.api.stream import MOST_STREAMS
from tests.support.rig import eventually
from tests.support.scripted import THRESHOLD, ScriptedFleet


def test_the_stream_tells_everything_and_then_only_changes(rig):
    fleet = ScriptedFleet(rig, "streamed")
    fleet.say([("in-a", -9, 1.0), ("in-b", -9, 2.0), ("out", -9, 3.0)])
    with rig.http.stream("GET", f"{fleet.path}/stream?prefix=in&interval_s=0.1") as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        events = (json.loads(line[5:]) for line in answer.iter_lines() if line.startswith("data:"))
        assert [row["sensor"] for row in next(events)["estimates"]] == ["in-a", "in-b"]
        fleet.say([("out", -5, 4.0), ("in-b", -5, 5.0)])
        assert [(row["sensor"], row["value"]) for row in next(events)["estimates"]] == [("in-b", 5.0)]
        rig.http.delete(f"{fleet.path}/sensors/in-a")
        assert next(events) == {"estimates": [], "retired": ["in-a"]}


def test_streams_are_limited_and_a_closed_one_makes_room(rig):
    rig.fleet("crowded")

    def is_admitted(stack):
        return stack.enter_context(
            rig.http.stream("GET", "/v1/fleets/crowded/stream?interval_s=15")
        ).is_success

    with ExitStack() as stack:
        for _ in range(MOST_STREAMS):
            eventually(lambda: is_admitted(stack))
        assert rig.http.get("/v1/fleets/crowded/stream").status_code == 429
    with ExitStack() as stack:
        eventually(lambda: is_admitted(stack))


def scrape(rig, **labels):
    return {
        (sample.name, *(value for key, value in sample.labels.items() if key not in labels)): sample.value
        for family in text_string_to_metric_families(rig.http.get("/metrics").raise_for_status().text)
        for sample in family.samples
        if labels.items() <= sample.labels.items()
    }


def test_an_offline_sensor_loses_its_value_and_a_retired_fleet_everything(rig):
    fleet = ScriptedFleet(rig, "metered")
    fleet.say([("a", -9, 1.0), ("a", -5, 2.5)])
    samples = scrape(rig, fleet="metered")
    assert samples["hushwire_estimate_value", "a"] == 2.5
    assert samples["hushwire_estimate_bound", "a"] == THRESHOLD
    assert samples["hushwire_messages_total",] == rig.get("/metered")["counters"]["messages"]
    assert samples["hushwire_dropped_total", "malformed"] == 0
    fleet.leave("agent")
    eventually(lambda: scrape(rig, fleet="metered")["hushwire_estimates", "offline"] == 1)
    assert ("hushwire_estimate_value", "a") not in scrape(rig, fleet="metered")
    rig.http.delete(fleet.path)
    assert not scrape(rig, fleet="metered")


def test_a_large_fleet_has_counts_but_no_series_for_each_sensor(rig):
    ScriptedFleet(rig, "large").say([(f"s{i}", -1, 1.0) for i in range(51)])
    samples = scrape(rig, fleet="large")
    assert samples["hushwire_estimates", "inferred"] == 51
    assert ("hushwire_estimate_value", "s0") not in samples


def test_requests_are_counted_by_route(rig):
    rig.http.get("/v1/fleets/unheard-of")
    assert scrape(rig, route="get_fleet")["hushwire_http_request_seconds_count", "404"] >= 1
    assert "unheard-of" not in rig.http.get("/metrics").text
