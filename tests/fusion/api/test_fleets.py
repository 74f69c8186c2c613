import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from itertools import pairwise

import pytest

from tests.support.rig import eventually
from tests.support.scripted import ScriptedFleet


def test_patch_changes_only_what_it_names(rig):
    before = rig.fleet("patched", period_s=60, unit="°C", max_error=2)["settings"]
    assert rig.http.patch("/v1/fleets/patched", json={"budget": 0.02}).is_success
    assert rig.get("/patched")["settings"] == before | {"budget": 0.02}
    assert (
        rig.http.patch("/v1/fleets/patched", json={"max_error": None}).json()["settings"]["max_error"] is None
    )


@pytest.mark.parametrize("mode", ["events", "sums"])
def test_a_live_fleet_follows_changes_of_period_and_keeps_its_history(rig, mode):
    name, path = f"paced-{mode}", "/signal" if mode == "sums" else "/sensors/s0/readings"
    settings = {"mode": mode, "window": 1, "heartbeat_slots": 2}
    rig.fleet(name, period_s=0.05, **settings)
    agent = rig.agent_thread(name, "pi", {f"s{k}": {"kind": "synthetic"} for k in range(3)})

    def rows_ending_at(period_s):
        rows, _ = rig.get(f"/{name}{path}", start="1970-01-01", limit=10_000).values()
        times = [datetime.fromisoformat(row["time"]).timestamp() for row in rows]
        assert times == sorted(set(times))
        return [round(b - a, 2) for a, b in pairwise(times[-4:])] == [period_s] * 3 and rows

    eventually(lambda: rig.get(f"/{name}")["sensors"] == 3)
    first = eventually(lambda: rows_ending_at(0.05))
    rig.http.patch(f"/v1/fleets/{name}", json={"period_s": 0.3}).raise_for_status()
    second = eventually(lambda: rows_ending_at(0.3))
    rig.fleet(name, period_s=0.1, **settings)
    third = eventually(lambda: rows_ending_at(0.1))
    assert all(row in third for row in first + second)
    agent.stop()
    rig.http.delete(f"/v1/fleets/{name}")


def test_retiring_keeps_history(rig):
    fleet = ScriptedFleet(rig, "retiring")
    fleet.say([("kept", -1, 1.0), ("dropped", -1, 2.0)])
    assert rig.http.delete(f"{fleet.path}/sensors/dropped").status_code == 204
    assert list(rig.states("retiring")) == ["kept"]
    assert rig.http.delete(fleet.path).status_code == 204
    assert "retiring" not in [fleet["name"] for fleet in rig.get("")]
    assert "retiring" in [fleet["name"] for fleet in rig.get("", retired=True)]
    assert rig.get("/retiring")["online"] == 0
    assert rig.get("/retiring/sensors/dropped/readings")["readings"][0]["value"] == 2.0
    assert rig.http.patch(fleet.path, json={"budget": 0.5}).status_code == 409


def test_weights_that_can_never_be_solved_are_refused(rig):
    settings = {"mode": "sums", "window": 2, "weights": [[1, 1], [2, 2], [3, 3], [4, 4]]}
    answer = rig.http.put("/v1/fleets/deficient", json=settings)
    assert answer.status_code == 422
    assert "rank deficient" in answer.json()["detail"]


def test_an_opened_round_is_listed(rig):
    fleet = ScriptedFleet(rig, "rounds")
    fleet.say([("a", -1, 1.0)])
    opened = rig.http.post(f"{fleet.path}/rounds").raise_for_status().json()
    assert opened["closed"] is None
    assert rig.get("/rounds/rounds", limit=1)["rounds"] == [opened]


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("GET", "/nowhere", None, 404, "Not Found"),
        ("GET", "/static/style.css/x", None, 404, "Not Found"),
        ("POST", "/metrics", None, 405, "Method Not Allowed"),
        ("GET", "/v1/fleets/absent/estimates", None, 404, "no fleet named 'absent'"),
        ("GET", "/v1/fleets/-bad", None, 422, "fleet: a name is"),
        ("GET", "/v1/fleets/errors/sensors/a/history", None, 404, "no sensor named 'a'"),
        ("GET", "/v1/fleets/errors/estimates?limit=10001", None, 422, "limit: "),
        ("GET", "/v1/fleets/errors/signal?start=soon", None, 422, "start: "),
        ("GET", "/v1/fleets/errors/signal?start=2020-01-02&end=2020-01-01", None, 422, "start is after end"),
        ("GET", "/v1/fleets/errors/signal?step_s=nan", None, 422, "step_s: "),
        ("GET", "/v1/fleets/errors/signal", None, 409, "sends events"),
        ("PUT", "/v1/fleets/errors", "{", 422, "not valid JSON"),
        ("PUT", "/v1/fleets/errors", '{"budget": NaN}', 422, "budget: "),
        ("PUT", "/v1/fleets/errors", '{"budgit": 1}', 422, "budgit: unknown key"),
        ("PUT", "/v1/fleets/errors", r'{"\ud800": 1}', 422, ""),
        ("PUT", "/v1/fleets/errors", r'{"unit": "\ud800"}', 422, "unit: "),
        pytest.param("PUT", "/v1/fleets/errors", "[" * 100_000, 400, "body", id="deep"),
        ("PATCH", "/v1/fleets/errors", '{"window": 2}', 409, "window cannot change"),
    ],
)
def test_every_refusal_has_one_format(rig, method, path, body, status, cause):
    rig.fleet("errors")
    answer = rig.http.request(method, path, content=body)
    assert (answer.status_code, list(answer.json())) == (status, ["detail"])
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize("query", ["", "?format=csv"])
def test_database_trouble_is_a_503(rig, query):
    rig.fleet("troubled", mode="sums")
    with closing(sqlite3.connect(rig.database, timeout=30, isolation_level=None)) as database:
        database.execute("ALTER TABLE windows RENAME TO mislaid")
        try:
            answer = rig.http.get(f"/v1/fleets/troubled/signal{query}")
        finally:
            database.execute("ALTER TABLE mislaid RENAME TO windows")
    assert (answer.status_code, answer.json()) == (
        503,
        {"detail": "the database failed: no such table: windows"},
    )
    assert rig.http.get(f"/v1/fleets/troubled/signal{query}").is_success


def test_simultaneous_patches_of_different_keys_all_hold(rig):
    rig.fleet("raced")
    changes = {
        "budget": 0.3,
        "unit": "V",
        "max_error": 2.0,
        "buffer": 50,
        "heartbeat_slots": 7,
        "capacity": 3,
    }
    with ThreadPoolExecutor(len(changes)) as pool:
        for key, value in changes.items():
            pool.submit(rig.http.patch, "/v1/fleets/raced", json={key: value})
    assert rig.get("/raced")["settings"].items() >= changes.items()
