from hushwire_fusion.store.proven_clock import ProvenClock
from tests.support.rows import changes, reading

DAY_S = 86_400


def test_a_clock_a_year_ahead_is_believed_only_after_a_period_of_running(store):
    store.write(store.fleet(), changes({0: [reading(1000)]}))
    ran_s = 0

    def boot():
        return ProvenClock(store.engine, DAY_S, lambda: 365 * DAY_S + ran_s, lambda: ran_s)

    clock = boot()
    assert clock() == 1000
    ran_s = DAY_S - 1
    assert clock() == boot()() == 1000 + ran_s
    clock, ran_s = boot(), DAY_S
    assert clock() == 366 * DAY_S


def test_a_moment_ahead_is_never_believed(store):
    error_s = ran_s = 0
    clock = ProvenClock(store.engine, DAY_S, lambda: ran_s + error_s, lambda: ran_s)
    for ran_s in range(0, 4 * DAY_S, DAY_S // 2):
        error_s = 0 if ran_s % DAY_S else 365 * DAY_S
        assert clock() == ran_s
