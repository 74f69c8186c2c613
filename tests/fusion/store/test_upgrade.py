"""Databases that release 0.1 wrote, against what that release itself answered. See release_0_1/make.py."""

import gzip
import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest

from hushwire_fusion.ingest.solve_queue import SolveQueue
from hushwire_fusion.query.times import iso_time
from hushwire_fusion.store.retention import Retention
from tests.support import postgres
from tests.support.instance import Instance, Speaker, rest
from tests.support.rig import eventually

FILES = Path(__file__).with_name("release_0_1")


def unzipped(name):
    return gzip.decompress((FILES / name).read_bytes())


@pytest.fixture
def release(location):
    """Fills the empty database before `store` opens it. Gives its answers, their time, and raw rows."""
    queries = "SELECT number FROM backlog", "SELECT name, state FROM fleets JOIN progress ON fleet = id"
    if location.startswith("postgresql"):
        # The lines with a backslash are for psql.
        postgres.execute(location, re.sub(r"(?m)^\\.*", "", unzipped("postgresql.sql.gz").decode()))
        kind, (backlog, states) = "postgresql", (postgres.execute(location, query) for query in queries)
    else:
        Path(location).write_bytes(unzipped("sqlite.db.gz"))
        with closing(sqlite3.connect(location)) as connection:
            assert connection.execute("SELECT * FROM recent").fetchone()
            kind, (backlog, states) = "sqlite", [connection.execute(query).fetchall() for query in queries]
    raw = {"backlog": [n for (n,) in backlog], "states": {name: json.loads(text) for name, text in states}}
    return json.loads(unzipped(f"{kind}.json.gz")) | raw


def assert_same_answers(get, answers):
    for path, old in answers.items():
        new = get(path)
        if "settings" in old:  # which have gained keys
            new["settings"] = {key: new["settings"][key] for key in old["settings"]}
        assert {key: new[key] for key in old} == old, path


def test_every_answer_is_the_same(release, store):
    points = [p for path, page in release["answers"].items() if "history" in path for p in page["points"]]
    assert {point["state"] for point in points} == {"measured", "inferred", "stale", "fault", "offline"}
    assert_same_answers(rest(store, release["now"]), release["answers"])


def test_an_owner_carries_on_with_the_saved_state_and_solves_the_backlog(release, store):
    now, states, tank = release["now"], release["states"], store.catalogue.fleet("tank")
    assert release["backlog"]
    with closing(SolveQueue(lambda: None)) as solving, Instance(store, solving, now=now) as instance:
        fleets = instance.ownership.fleets
        for name in "room", "paper":
            assert fleets[name].decision.threshold == states[name]["threshold"] > 0
        assert fleets["room"].rounds.budget.demand.readings > 0
        assert len(fleets["wide"].roster.members) == 300
        assert all(fleets["tank"].windows.row(f"p{k}")[1] for k in range(8))
        eventually(lambda: [instance.step(now=now)] and not store.reader.progress(tank).backlog)
    solved = store.reader.windows(tank, release["backlog"])
    assert all(solved[window].values for window in release["backlog"])


def test_retention_deletes_old_events_and_changes_no_answer_within_its_period(release, store):
    now, path = release["now"], "/room/sensors/wave"
    points = release["answers"][f"{path}/history?limit=10000&start=1970-01-01"]["points"]
    kept, get = points[len(points) // 2 :], rest(store, now)
    start = kept[0]["time"]
    Retention(store.engine, (now - datetime.fromisoformat(start).timestamp()) / 86_400, lambda: now).prune()
    assert get(f"{path}/history?limit=10000&start={start}")["points"] == kept
    assert sum(reading["time"] < start for reading in get(f"{path}/readings")["readings"]) <= 2


def test_new_readings_follow_the_old_even_at_another_period(release, store):
    now, path = release["now"], "/room/sensors/wave"
    room = store.catalogue.amend(store.catalogue.fleet("room"), {"period_s": 1}, now)
    slot = int(now) + 3
    with Instance(store, now=now) as instance:
        speaker = Speaker(room, sensors=("wave",)).join(instance, now)
        instance.step(speaker.frame(slot, [1.5, 2.5]), now=slot)
    get = rest(store, slot)
    for route, key in (
        ("history?limit=10000&start=1970-01-01", "points"),
        ("readings?limit=10000", "readings"),
    ):
        old, new = release["answers"][f"{path}/{route}"][key], get(f"{path}/{route}")[key]
        assert new[: len(old)] == old
        assert [(row["time"], row["value"]) for row in new[-2:]] == [
            (iso_time(slot - 1, 1), 1.5),
            (iso_time(slot, 1), 2.5),
        ]
