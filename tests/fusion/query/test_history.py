import pytest

from hushwire.protocol.forecast import Forecast, Limit
from hushwire.protocol.runs import Run
from hushwire_fusion.query.times import iso_time
from hushwire_fusion.records import Changes, WindowEstimate
from tests.support.instance import rest
from tests.support.rows import changes, row, settle
from tests.support.scripted import THRESHOLD, run_of


@pytest.fixture(params=["as runs", "in blocks"])
def history(store, request):
    fleet = store.fleet("f", heartbeat_slots=2)

    def history(rows, now, query=""):
        store.write(fleet, changes({0: rows}))
        if request.param == "in blocks":
            settle(store.writer, fleet)
        return rest(store, now)(f"/f/sensors/s0/history?{query}")["points"]

    return history


def sketch(points):
    """A letter for each point's state, in capitals if it is confirmed."""
    return "".join(point["state"][0].upper() if point["confirmed"] else point["state"][0] for point in points)


def test_faults_stops_and_losses_are_gaps_and_only_the_present_is_inferred(history):
    rows = [row(4, run_of([1, None, 2])), row(7, run_of(3)), row(8, Run(0)), row(11, run_of([4, 5]))]
    points = history(rows, 13)
    assert sketch(points) == "ooMFMssMooMMii"
    assert [point["value"] for point in points if point["state"] != "measured"] == [None] * 7 + [5, 5]
    assert [point["bound"] for point in points[-3:]] == [0, THRESHOLD, THRESHOLD]
    assert sketch(history([], 17)[11:]) == "Mssssss"
    assert history([], 13, "step_s=3") == points[1::3]


def test_a_new_boots_reading_stands_in_the_slot_of_a_stop(history):
    assert (
        sketch(history([row(0, run_of(1)), row(1, Run(0)), row(1, run_of(2)), row(2, run_of(3))], 2)) == "MMM"
    )


def test_a_guessed_time_has_no_bound_and_gives_way_to_a_known_one(history):
    rows = [row(1, run_of(7)), row(2, run_of([1, 2, 3], unplaced=True)), row(3, run_of(4))]
    assert [(p["value"], p["bound"], p["confirmed"]) for p in history(rows, 2)] == [
        (1, None, False),
        (7, 0, True),
        (3, None, False),
    ]


def test_a_guess_that_lay_in_the_future_does_not_take_the_live_values_place(history):
    rows = [row(48, run_of(7)), row(49, run_of(1, unplaced=True, forecast=None), sent_us=0)]
    present = history(rows, 50)[-1]
    assert (present["state"], present["value"], present["bound"]) == ("inferred", 7, THRESHOLD)


def test_history_stays_whole_through_changes_of_period(history):
    rows = [
        row(2, run_of([1, 2, 3])),
        row(2, run_of([4, 5]), period_s=10),
        row(43, run_of([6, 7]), period_s=0.5),
    ]
    points = history(rows, 21.6, "start=1970-01-01")
    assert [(point["time"][17:], point["value"]) for point in points if point["value"]] == [
        *[("00Z", 1), ("01Z", 2), ("02Z", 3)],
        *[("10Z", 4), ("20Z", 5)],
        *[("21.000Z", 6), ("21.500Z", 7)],
    ]


@pytest.mark.parametrize(
    ("run", "now", "expected"),
    [
        (run_of(1), 8.5, ("measured", 1, 0)),  # from a slightly fast clock
        (run_of(1), 14, ("inferred", 1, THRESHOLD)),
        (run_of(1), 15, ("stale", None, None)),
        (run_of(1, forecast=Forecast(2, Limit.PLAN, heartbeat_slots=10)), 34, ("inferred", 1, 2)),
        (run_of(1, forecast=Forecast(2, Limit.BUDGET, [4], collided=True)), 9, ("inferred", 2, None)),
        (run_of([1, None]), 10, ("fault", None, None)),
        (Run(0), 10, ("offline", None, None)),
    ],
)
@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
def test_the_present_estimate(store, run, now, expected):
    store.write(store.fleet("f", heartbeat_slots=2), changes({0: [row(9, run)]}))
    (estimate,) = rest(store, now)("/f/estimates")["estimates"]
    assert (estimate["state"], estimate["value"], estimate["bound"]) == expected


def test_a_signal_stays_whole_when_its_period_grows(store):
    def solve(fleet, times_s):
        windows = [round(fleet.schedule.position(time_s)) for time_s in times_s]
        store.write(
            fleet, Changes(windows=[WindowEstimate(w, (1.0,), (0.1,), True, "", 1, 1) for w in windows])
        )

    fleet = store.fleet("f", mode="sums", window=1)
    solve(fleet, range(100))
    solve(store.catalogue.amend(fleet, {"period_s": 60}, 99.5), [120, 180])
    points = rest(store, 200)("/f/signal?start=1970-01-01")["points"]
    assert [point["time"] for point in points] == [iso_time(time_s, 1) for time_s in [*range(100), 120, 180]]
