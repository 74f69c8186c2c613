from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hushwire_fusion.query import history
from hushwire_fusion.records import Changes, Round, WindowEstimate
from hushwire_fusion.store import intake, retention
from hushwire_fusion.store.retention import Retention
from tests.support.rows import changes, event

DAY_S = 86_400


def prune_before(store, slot):
    Retention(store.engine, 1, lambda: DAY_S + slot).prune()


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(slots=st.sets(st.integers(0, 60), min_size=1), cut=st.integers(0, 20), first=st.integers(0, 70))
def test_what_is_retained_is_answered_as_before(store, monkeypatch, slots, cut, first):
    fleet, slots = store.fleet(), sorted(slots)
    sent = [event(slot, span=slot - last) for last, slot in zip([slots[0], *slots], slots, strict=False)]
    for direct_sensors, part in ((1, sent[:cut]), (0, sent[cut:])):  # one part in each of SQLite's tables
        monkeypatch.setattr(intake, "DIRECT_SENSORS", direct_sensors)
        store.write(fleet, changes({0: part}))

    def answers():
        retained = range(first, 80)
        points = history.history(store.reader.events_around(fleet, 0, retained), retained, 25)
        return list(points), store.reader.sensors(fleet, 80)

    before = answers()
    prune_before(store, first)
    assert answers() == before
    old, new = [e for e in sent if e.slot <= first], [e for e in sent if e.slot > first]
    assert store.reader.events(fleet, 0, 0, 99) == old[-1:] + new


def test_a_pass_goes_through_every_sensor_and_long_histories_and_retired_fleets(store):
    fleet, many = store.fleet(), range(1, retention.SENSORS_PER_QUERY + 20)
    long = [event(slot) for slot in range(3 * retention.ROWS_PER_STATEMENT + 1)]
    store.write(fleet, changes({0: long} | dict.fromkeys(many, long[:2])))
    store.catalogue.retire(fleet)
    prune_before(store, len(long) - 2)
    assert store.reader.events(fleet, 0, 0, 9) == long[-2:]
    assert store.reader.events(fleet, many[-1], 0, 9) == long[1:2]


def test_a_stopped_pass_has_committed_its_first_small_batch(store, monkeypatch):
    monkeypatch.setattr(retention, "WORK_S", 0)
    fleet, count = store.fleet(), 3 * retention.ROWS_PER_STATEMENT
    store.write(fleet, changes({0: [event(slot) for slot in range(count)]}))
    pruner, left = Retention(store.engine, 1, lambda: 2 * DAY_S), []

    def rest(_length_s):
        left.append(len(store.reader.events(fleet, 0, 0, count)))
        return left[-1] < count

    monkeypatch.setattr(pruner._stopping, "wait", rest)
    pruner.prune()
    assert left[-1] == len(store.reader.events(fleet, 0, 0, count)) == count - retention.ROWS_PER_STATEMENT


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
