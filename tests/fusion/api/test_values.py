import csv
import io
import re
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire_fusion.api.listing import csv_text
from hushwire_fusion.api.time_range import TimeRange
from hushwire_fusion.query.grid import Clock
from hushwire_fusion.query.times import iso_time
from tests.support.rig import eventually
from tests.support.scripted import HOUR_S, THRESHOLD, ScriptedFleet

WALL = [
    (-5000, -1.0),
    (-30, 10.0),
    (-20, 12.0),
    (-17, 12.5),
    (-15, None),
    (-14, None),
    (-10, 14.0),
    (-5, 16.0),
]


@pytest.fixture(scope="module")
def fleet(rig):
    fleet = ScriptedFleet(rig, "values")
    fleet.say([("wall", *reading) for reading in WALL])
    fleet.say([("Roof-1", -2, 1.0), ("roof-2", -2, None), ("roof-3", -1000, 3.0)])
    fleet.say([("shed", -2, 4.0)], agent="gone")
    fleet.leave("gone")
    return fleet


def at(fleet, slot):
    return (datetime.fromisoformat(fleet.origin) + timedelta(hours=slot)).strftime("%Y-%m-%dT%H:%M:%SZ")


def get(fleet, path, **query):
    return fleet.rig.get(f"/{fleet.name}{path}", **query)


def all_pages(fleet, path, key, cursor, **query):
    rows = []
    while True:
        page = get(fleet, path, **query)
        rows += page[key]
        if page["next"] is None:
            return rows
        query[cursor] = page["next"]


def test_estimates_have_a_state_and_only_live_ones_a_value(fleet):
    found = {
        row["sensor"]: (row["state"], row["value"], row["bound"])
        for row in get(fleet, "/estimates")["estimates"]
    }
    assert found == {
        "Roof-1": ("inferred", 1.0, THRESHOLD),
        "roof-2": ("fault", None, None),
        "roof-3": ("stale", None, None),
        "shed": ("offline", None, None),
        "wall": ("inferred", 16.0, THRESHOLD),
    }
    assert get(fleet, "/states")["states"] == {
        "measured": 0,
        "inferred": 2,
        "stale": 1,
        "fault": 1,
        "offline": 1,
    }


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({}, ["Roof-1", "roof-2", "roof-3", "shed", "wall"]),
        ({"prefix": "roof"}, ["roof-2", "roof-3"]),
        ({"search": "ROOF"}, ["Roof-1", "roof-2", "roof-3"]),
        ({"search": "%"}, []),
        ({"state": ["stale", "offline", "fault"]}, ["roof-2", "roof-3", "shed"]),
        ({"state": "inferred", "prefix": "w"}, ["wall"]),
    ],
)
def test_estimates_are_filtered_and_paged(fleet, query, names):
    assert [
        row["sensor"] for row in all_pages(fleet, "/estimates", "estimates", "after", limit=2, **query)
    ] == names


def test_history_before_the_origin_tells_what_was_sent_and_confirmed(fleet):
    points = get(fleet, "/sensors/wall/history", start=at(fleet, -20), end=at(fleet, 0), step_s=3 * HOUR_S)[
        "points"
    ]
    assert [(point["time"], point["value"], point["state"], point["confirmed"]) for point in points] == [
        (at(fleet, -20), 12.0, "measured", True),
        (at(fleet, -17), 12.5, "measured", True),
        (at(fleet, -14), None, "fault", True),
        (at(fleet, -11), None, "stale", False),
        (at(fleet, -8), None, "stale", False),
        (at(fleet, -5), 16.0, "measured", True),
        (at(fleet, -2), 16.0, "inferred", False),
    ]


@settings(max_examples=15)
@given(first=st.integers(-40, 0), step=st.integers(1, 9), limit=st.integers(3, 20))
def test_pages_of_history_join_up(fleet, first, step, limit):
    query = {"start": at(fleet, first), "end": at(fleet, 0), "step_s": step * HOUR_S}
    points = all_pages(fleet, "/sensors/wall/history", "points", "start", limit=limit, **query)
    assert [point["time"] for point in points] == [at(fleet, slot) for slot in range(first, 1, step)]
    assert points == get(fleet, "/sensors/wall/history", **query)["points"]


def test_history_with_no_start_is_the_latest_page(fleet):
    page = get(fleet, "/sensors/wall/history", end=at(fleet, -4), limit=2)
    assert ([point["time"] for point in page["points"]], page["next"]) == (
        [at(fleet, -5), at(fleet, -4)],
        None,
    )


def test_times_may_have_any_zone_or_none(fleet):
    in_utc = at(fleet, -5)
    for start in (in_utc.removesuffix("Z"), at(fleet, -3).replace("Z", "+02:00")):
        assert get(fleet, "/sensors/wall/history", start=start, limit=1)["points"][0]["time"] == in_utc


@pytest.mark.parametrize(("route", "key"), [("history", "points"), ("readings", "readings")])
def test_extreme_dates_are_cut_to_the_data(fleet, route, key):
    early, late, path = "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", f"/sensors/wall/{route}"
    assert get(fleet, path, start=early, end=late, limit=1)[key][0]["time"] == at(fleet, -5000)
    assert get(fleet, path, end=early) == get(fleet, path, start=late) == {key: [], "next": None}


@pytest.mark.parametrize("limit", [1, 2, 100])
def test_sent_readings(fleet, limit):
    readings = all_pages(
        fleet, "/sensors/wall/readings", "readings", "start", limit=limit, end=at(fleet, -10)
    )
    sent = [(slot, value) for slot, value in WALL[:-1] if value is not None]
    assert readings == [{"time": at(fleet, slot), "value": value, "threshold": 0} for slot, value in sent]


@pytest.mark.parametrize(("query", "headers"), [({"format": "csv"}, {}), ({}, {"Accept": "text/csv"})])
def test_csv_holds_a_whole_range(fleet, query, headers):
    span = {"start": "1970-01-01", "end": at(fleet, 0)}
    answer = fleet.rig.http.get(f"{fleet.path}/sensors/wall/history", params=span | query, headers=headers)
    assert answer.headers["content-type"].startswith("text/csv")
    assert answer.headers["content-disposition"] == 'attachment; filename="values-wall.csv"'
    rows = list(csv.reader(io.StringIO(answer.text)))
    assert rows[:2] == [
        ["time", "value", "bound", "state", "confirmed"],
        [at(fleet, -5000), "-1.0", "0.0", "measured", "true"],
    ]
    assert [row[0] for row in rows[1:]] == [at(fleet, slot) for slot in range(-5000, 1)]
    assert rows[-16] == [at(fleet, -15), "", "", "fault", "true"]


def test_an_endless_export_is_refused(rig):
    fleet = ScriptedFleet(rig, "endless", period_s=0.01)
    fleet.say([("old", -20_000_000, 1.0)])
    answer = rig.http.get(f"{fleet.path}/sensors/old/history?format=csv&start=1970-01-01")
    assert answer.status_code == 422
    assert "step_s" in answer.json()["detail"]


@given(st.text(st.characters(exclude_characters="\0")))
def test_no_text_in_csv_is_a_formula(text):
    _, (cell, number) = csv.reader(
        io.StringIO("".join(csv_text(["a", "b"], [[{"a": text, "b": -1.5}]])), newline="")
    )
    assert cell in (text, f"'{text}")
    assert not cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    assert number == "-1.5"


@given(st.floats(0.01, 86_400), st.integers(-10_000, 10_000))
def test_a_printed_time_names_its_slot(period_s, slot):
    clock = Clock(0, 1.8e9 // period_s * period_s, period_s)
    time_s = datetime.fromisoformat(iso_time(clock.time_s(slot), period_s)).timestamp()
    assert clock.first_slot(time_s) == clock.last_slot(time_s) == slot


@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(1, 9))
def test_cutting_a_range_to_the_data_keeps_its_grid(first, earliest, step):
    grid = TimeRange(1e9 + first, 1e9 + 40, 2e9).grid(lambda *_: [Clock(1e9 + earliest, 1e9, 1)], step, 1)
    assert [slot for piece in grid.pieces for slot in piece.slots] == [
        slot for slot in range(first, 41, step) if slot >= earliest
    ]


def test_a_signal_comes_as_json_and_csv(rig):
    rig.fleet("signal", mode="sums", period_s=0.05, window=2)
    rig.agent_thread("signal", "probes", {f"p{i}": {"kind": "synthetic", "sensor_seed": i} for i in range(6)})
    points = eventually(lambda: rig.get("/signal/signal")["points"])
    query = {"start": points[0]["time"], "end": points[-1]["time"], "format": "csv"}
    rows = list(csv.DictReader(io.StringIO(rig.http.get("/v1/fleets/signal/signal", params=query).text)))
    assert [(row["time"], float(row["value"])) for row in rows] == [(p["time"], p["value"]) for p in points]
    assert len(eventually(lambda: rig.get("/signal/signal", limit=1)["points"])) == 1
    assert [row["sensor"] for row in rig.get("/signal/estimates")["estimates"]] == ["signal"]
    assert rig.http.get("/v1/fleets/signal/sensors/p0/history").status_code == 409
    rig.http.delete("/v1/fleets/signal")


def test_every_route_refuses_an_unknown_parameter_by_name(fleet):
    for path, methods in fleet.rig.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            url = re.sub(r"{\w+}", "wall", path.replace("{fleet}", fleet.name))
            answer = fleet.rig.http.request(method, url, params={"strat": "2027-01-01"})
            assert answer.status_code == 422, (method, path)
            assert answer.json()["detail"].startswith("strat: unknown query parameter")


def test_a_date_without_dashes_is_a_date_and_a_short_number_is_refused(fleet):
    path, time = "/sensors/wall/history", at(fleet, -100)
    for end, same in [
        (time[:10], time[:10].replace("-", "")),
        (time, time.replace("-", "").replace(":", "")),
        (time, int(datetime.fromisoformat(time).timestamp())),
    ]:
        assert get(fleet, path, end=same, limit=1)["points"] == [get(fleet, path, end=end)["points"][-1]]
    for end in "2027", "202701", "20271301", "-5", "202701031200":
        assert fleet.rig.http.get(fleet.path + path, params={"end": end}).json()["detail"].startswith("end: ")


def test_an_export_with_no_start_holds_all_history(fleet):
    answer = fleet.rig.http.get(f"{fleet.path}/sensors/wall/history?format=csv&end={at(fleet, 0)}")
    assert [line[:20] for line in answer.text.splitlines()[1:]] == [at(fleet, k) for k in range(-5000, 1)]
