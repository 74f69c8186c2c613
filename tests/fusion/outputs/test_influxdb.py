"""The deliverer on a real store, against a destination whose answers a test chooses."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select, update

from hushwire.config import checked
from hushwire.errors import InputError
from hushwire_fusion.config import FusionConfig, InfluxConfig
from hushwire_fusion.outputs import influxdb
from hushwire_fusion.outputs.influxdb import InfluxOutput
from hushwire_fusion.query.history import History
from hushwire_fusion.records import Changes, WindowEstimate
from hushwire_fusion.store.owed import MOST_SPANS, joined
from hushwire_fusion.store.schema import fleets, owed
from hushwire_fusion.store.writer import Writer
from tests.fusion.store.test_upgrade import release  # noqa: F401
from tests.support.destinations import Scripted
from tests.support.rows import changes, reading, row, settle
from tests.support.scripted import run_of

on_sqlite = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.fixture
def destination():
    with Scripted() as server:
        yield server


def deliverer(store, destination, **config):
    owner = SimpleNamespace(owned={fleet.name for fleet in store.catalogue.fleets()})
    return InfluxOutput(
        InfluxConfig(**{"kind": "influxdb", "url": destination.url} | config), store.engine, owner
    )


def write(store, fleet, *each):
    """As a new owner that names the output, with a commit for each of these changes."""
    with closing(Writer(store.engine, ["influxdb"])) as writer:
        for one in each:
            writer.write(fleet.id, one)
            writer.commit()


def drained(output, destination):
    """The lines that arrive until nothing is owed."""
    destination.lines.clear()
    assert not all(output.deliver() for _ in range(100))
    return destination.lines


def seconds(lines):
    return sorted(int(line.rpartition(" ")[2]) / 1e9 for line in lines)


def owed_bytes(store):
    with store.engine.connect() as connection:
        return connection.scalar(select(func.sum(func.length(owed.c.spans))))


def test_the_past_then_new_and_late_readings_arrive_once_each(store, destination):
    fleet = store.fleet("cold", unit="°C")
    store.write(fleet, changes({0: [row(3, run_of([1.5, None, -2])), reading(50)]}))
    assert owed_bytes(store) is None
    settle(store.writer, fleet)
    key = "hushwire,fleet=cold,sensor=s0,unit=°C"
    assert drained(deliverer(store, destination), destination) == [
        f"{key} value=1.5,bound=0.0 1000000000",
        f"{key} value=-2.0,bound=0.0 3000000000",
        f"{key} value=12.5,bound=0.0 50000000000",
    ]
    write(store, fleet, changes({0: [reading(51)]}), changes({0: [reading(10)], 1: [reading(11)]}))
    settle(store.writer, fleet)
    store.catalogue.retire(fleet)
    assert seconds(drained(deliverer(store, destination), destination)) == [10, 11, 51]
    assert drained(deliverer(store, destination), destination) == []
    assert len(drained(deliverer(store, destination, name="new"), destination)) == 6


def test_short_runs_of_many_sensors_go_out_as_history_shows_them(store, destination):
    fleet = store.fleet()
    write(store, fleet, changes({sensor: [reading(0)] for sensor in range(300)}))
    drained(output := deliverer(store, destination), destination)
    coarse = row(3, run_of([7, 7, 7], coarseness=1.0))
    new = {sensor: [row(2, run_of([sensor, None])), reading(9)] for sensor in range(300)}
    write(store, fleet, changes(new | {1: [coarse, reading(2)], 2: [reading(900)]}))
    settle(store.writer, fleet, [3])
    lines = drained(output, destination)

    def sent(sensor):
        return [line.split(" ", 1)[1] for line in lines if f"sensor=s{sensor} " in line]

    assert sent(1) == [
        f"value={v} {k}000000000"
        for k, v in enumerate(["7.0,bound=1.0", "0.5,bound=0.0", "7.0,bound=1.0"], 1)
    ]
    assert sent(2) == ["value=225.0,bound=0.0 900000000000"]
    for sensor in (0, *range(3, 300)):
        assert sent(sensor) == [f"value={sensor}.0,bound=0.0 1000000000", "value=2.25,bound=0.0 9000000000"]


def test_what_an_owner_stored_without_naming_the_output_is_not_missed(store, destination):
    fleet = store.fleet()
    write(store, fleet, changes({0: [reading(1)]}))
    output = deliverer(store, destination)
    drained(output, destination)
    store.writer.write(fleet.id, changes({0: [reading(2)]}))
    store.writer.rollback()
    store.write(fleet, changes({0: [reading(3)]}))
    assert seconds(drained(output, destination)) == [1, 3]


@on_sqlite
def test_a_dead_destination_is_owed_little_and_then_gets_everything(store, destination):
    both = store.fleet(), store.fleet()
    output, destination.answer = deliverer(store, destination), lambda _: (503, "away")
    for start in range(0, 120, 40):
        for fleet in both:
            write(store, fleet, *(changes({0: [reading(slot)]}) for slot in range(start, start + 40, 4)))
        assert output.deliver()
        assert owed_bytes(store) <= len(both) * MOST_SPANS * 32
    assert output.sender.problem == "HTTP 503 away"
    destination.answer = lambda _: (204, "")
    assert seconds(drained(output, destination)) == sorted([*range(0, 120, 4)] * 2)
    assert (output.sender.problem, output.sender.sent, owed_bytes(store)) == (None, 60, 0)


@on_sqlite
def test_sensors_take_turns_and_each_resumes_where_it_stopped(store, destination, monkeypatch):
    monkeypatch.setattr(influxdb, "TURN_S", 0)
    write(
        store,
        store.fleet(),
        changes({0: [row(4000 * k, run_of([1] * 4000)) for k in (1, 2, 3)], 1: [reading(0)]}),
    )
    lines = drained(deliverer(store, destination), destination)
    assert seconds(lines) == list(range(12_001))
    assert "sensor=s1" not in lines[-1]


@on_sqlite
def test_only_a_line_that_is_refused_alone_is_given_up(store, destination):
    write(store, store.fleet(), changes({0: [reading(slot) for slot in range(9)]}))
    output, destination.answer = deliverer(store, destination), lambda _: (400, "database is required")
    assert output.deliver()
    assert (output.sender.problem, output.sender.rejected) == ("HTTP 400 database is required", 0)
    destination.answer = lambda lines: (
        400 if "value=1.25" in "".join(lines) else 413 if lines[3:] else 204,
        "",
    )
    assert seconds(drained(output, destination)) == [0, 1, 2, 3, 4, 6, 7, 8]
    assert (output.sender.problem, output.sender.sent, output.sender.rejected) == (None, 8, 1)


@on_sqlite
@pytest.mark.parametrize(
    ("status", "answer"),
    [
        (400, "partial write: points beyond retention policy dropped=1"),
        (422, "partial write: dropped 1 points outside retention policy dropped=1 for database: site"),
    ],
    ids=["InfluxDB 1", "InfluxDB 2"],
)
def test_a_partial_write_is_understood_though_the_url_is_a_secret(
    store, destination, monkeypatch, caplog, status, answer
):
    monkeypatch.setenv("HUSHWIRE_OUTPUT_INFLUXDB_URL", destination.url)
    write(store, store.fleet(), changes({0: [reading(slot) for slot in range(9)]}))
    output, destination.answer = deliverer(store, destination, url=None), lambda _: (status, answer)
    drained(output, destination)
    assert (len(destination.requests), output.sender.sent, output.sender.rejected) == (1, 8, 1)
    assert "partial …: " in caplog.text


@on_sqlite
def test_a_fleet_with_unusable_settings_holds_up_no_other(store, destination):
    broken = store.fleet()
    write(store, store.fleet(), changes({0: [reading(1)]}))
    with store.engine.begin() as connection:
        connection.execute(update(fleets).where(fleets.c.id == broken.id).values(settings={"budget": -1}))
    assert seconds(drained(deliverer(store, destination), destination)) == [1]


@on_sqlite
def test_a_sums_fleet_s_signal_goes_out(store, destination):
    fleet = store.fleet("tank", mode="sums", window=2)
    output = deliverer(store, destination)
    drained(output, destination)
    write(
        store, fleet, Changes(windows=[WindowEstimate(3, (1.0, 2.0), (0.5, float("inf")), False, "", 4, 4)])
    )
    assert drained(output, destination) == [
        "hushwire,fleet=tank,sensor=signal value=1.0,bound=1.5,trusted=0 6000000000",
        "hushwire,fleet=tank,sensor=signal value=2.0,trusted=0 7000000000",
    ]


@on_sqlite
def test_what_release_0_1_stored_goes_out(release, store, destination):  # noqa: F811
    lines, fleet = drained(deliverer(store, destination), destination), store.catalogue.fleet("room")
    for sensor in store.reader.sensors(fleet, release["now"]):
        history = History(store.reader, fleet, store.reader.sensor_number(fleet, sensor.name), release["now"])
        expected = [f"value={r.value!r},bound=0.0 {r.time_us}000" for r in history.readings(0, 2**62)]
        assert [x.split(" ", 1)[1] for x in lines if f"fleet=room,sensor={sensor.name}," in x] == expected
    assert sum("fleet=room" in line for line in lines) > 10


@on_sqlite
@pytest.mark.parametrize(
    ("username", "header"),
    [(None, "Token s3cret"), ("site", "Basic c2l0ZTpzM2NyZXQ=")],
    ids=["token", "basic"],
)
def test_a_secret_goes_to_the_destination_alone(store, destination, monkeypatch, caplog, username, header):
    monkeypatch.setenv("HUSHWIRE_OUTPUT_INFLUXDB_TOKEN", "s3cret")
    write(store, store.fleet(), changes({0: [reading(1)]}))
    output, destination.answer = deliverer(store, destination, username=username), lambda _: (401, header)
    assert output.deliver()
    assert destination.requests[0][1]["Authorization"] == header
    assert output.sender.problem == f"HTTP 401 {header[:5]} …"
    assert output.sender.problem in caplog.text


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ([{"url": "http://me:s3cret@127.0.0.1/write"}], "no password"),
        ([{"url": "http://127.0.0.1/write?u=me&p=s3cret"}], "no password"),
        ([{"url": "ftp://127.0.0.1/s3cret"}], "http://"),
        ([{"url": "http://127.0.0.1:s3cret/"}], "http://"),
        ([{"name": "a-b"}, {"name": "a.b"}], "name of its own"),
    ],
)
def test_a_bad_destination_is_refused_without_its_secret(outputs, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        checked(FusionConfig, {"outputs": [{"kind": "influxdb"} | each for each in outputs]}, "config")
    assert "s3cret" not in str(refusal.value)


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 20)), min_size=1))
def test_joined_spans_are_few_and_cover_all(starts_and_lengths):
    spans = [(start, start + length) for start, length in starts_and_lengths]
    few = joined(spans)
    assert len(few) <= MOST_SPANS
    assert [end for span in few for end in span] == sorted(end for span in few for end in span)
    assert all(any(first <= start and end <= last for first, last in few) for start, end in spans)
