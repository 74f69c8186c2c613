from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.runs import Run
from hushwire_fusion.query.grid import Clock, Piece
from hushwire_fusion.query.history import History
from hushwire_fusion.records import Changes, Round, WindowEstimate
from hushwire_fusion.store import blocks, packer, retention
from hushwire_fusion.store.retention import Retention
from tests.support.rows import changes, reading, row, settle, stored
from tests.support.scripted import run_of

RUNS = run_of(1), run_of(None), run_of(2, forecast=Forecast(0.5, Limit.DEADBAND)), Run(0)
DAY_S = 86_400


def prune_before(store, slot):
    Retention(store.engine, 1, lambda: DAY_S + slot).prune()


@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(
    runs=st.dictionaries(st.integers(1, 60), st.sampled_from(RUNS), min_size=1),
    cut=st.integers(0, 20),
    first=st.integers(0, 70),
)
def test_what_is_retained_is_answered_as_before(store, monkeypatch, runs, cut, first):
    monkeypatch.setattr(blocks, "MOST_ENTRIES", 4)
    monkeypatch.setattr(packer, "MOST_ENTRIES", 4)
    fleet, rows = store.fleet(heartbeat_slots=4), [row(slot, run) for slot, run in runs.items()]
    store.write(fleet, changes({0: rows[:cut]}))
    settle(store.writer, fleet)
    store.write(fleet, changes({0: rows[cut:]}))

    def answers():
        points = History(store.reader, fleet, 0, 80).points(Piece(Clock(0, 0, 1), range(first, 80)))
        return points, store.reader.sensors(fleet, 80)

    before = answers()
    prune_before(store, first)
    assert answers() == before
    assert sum(time_s < first for time_s in stored(store.reader, fleet)) <= 2


def test_a_pass_goes_through_every_sensor_and_long_histories_and_retired_fleets(store):
    fleet, many = store.fleet(), range(1, retention.SENSORS_PER_QUERY + 20)
    long = [reading(slot) for slot in range(3 * retention.ROWS_PER_STATEMENT + 1)]
    store.write(fleet, changes({0: long} | dict.fromkeys(many, long[:2])))
    store.catalogue.retire(fleet)
    prune_before(store, len(long) - 1)
    assert list(stored(store.reader, fleet)) == [len(long) - 2, len(long) - 1]
    assert list(stored(store.reader, fleet, many[-1])) == [1]


def test_a_stopped_pass_has_committed_its_first_small_batch(store, monkeypatch):
    monkeypatch.setattr(retention, "WORK_S", 0)
    fleet, count = store.fleet(), 3 * retention.ROWS_PER_STATEMENT
    store.write(fleet, changes({0: [reading(slot) for slot in range(count)]}))
    pruner, left = Retention(store.engine, 1, lambda: 2 * DAY_S), []

    def rest(_length_s):
        left.append(len(stored(store.reader, fleet)))
        return left[-1] < count

    monkeypatch.setattr(pruner._stopping, "wait", rest)
    pruner.prune()
    assert left[-1] == len(stored(store.reader, fleet)) == count - retention.ROWS_PER_STATEMENT


def test_old_rounds_and_windows_go_but_never_the_last(store):
    events, sums = store.fleet(), store.fleet(mode="sums", window=4)
    store.write(events, Changes(rounds=[Round(epoch, epoch, epoch + 1) for epoch in range(40)]))
    store.write(sums, Changes(windows=[WindowEstimate(n, (), (), False, "", 0, 0) for n in range(10)]))

    def left():
        epochs = [round_.epoch for round_ in store.reader.rounds(events, limit=99)]
        return min(epochs), min(store.reader.windows(sums, list(range(10))))

    prune_before(store, 22)
    assert left() == (21 - retention.KEPT_ROUNDS, 5)
    prune_before(store, 1000)
    assert left() == (40 - retention.KEPT_ROUNDS, 9)
