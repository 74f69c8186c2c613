"""Which columns are the fleet, and which slot each reading lands in."""

import numpy as np
import pytest

from hushwire.errors import InputError
from hushwire.tables import read_recording

NAN = np.nan


def wide(header):
    cells = range(header.count(",") + 1)
    rows = (
        f"2024-01-01 00:0{row}," + ",".join(f"{7 * row % 5 + cell}.5" for cell in cells) for row in range(5)
    )
    return "\n".join([f"time,{header}", *rows])


@pytest.mark.parametrize(
    "header",
    ["a,b,c", "s0,s1", "p1,p2", "x,y,z", "1,2,3", "s,t,u", "first,second", "room,hall", "temp_a,spare"],
)
def test_any_names_make_a_fleet(saved, header):
    assert read_recording(saved(wide(header))).names == header.split(",")


def test_constant_counting_and_empty_columns_are_sensors(saved):
    recording = read_recording(saved("a,b,c,d\n5,0,1.5,\n5,1,0.5,\n5,2,1.5,\n"))
    np.testing.assert_array_equal(recording.values, [[5, 0, 1.5, NAN], [5, 1, 0.5, NAN], [5, 2, 1.5, NAN]])
    assert (recording.time_name, recording.times, recording.period_s) == (None, ["0", "1", "2"], 1)


def test_a_blank_line_in_one_column_is_pointed_out(saved):
    skipped = read_recording(saved("a\n1.5\n\n2.5\n0.5\n"), period_s=1)
    assert len(skipped.values) == 3
    assert "from line 3" in skipped.notes[0]
    kept = read_recording(saved("a\n1.5\nNaN\n2.5\n0.5\n\n"), period_s=1)
    assert (len(kept.values), kept.notes) == (4, [])


def test_columns_without_names_or_with_the_same_name_are_told_apart(saved):
    assert read_recording(saved("1.5,2\n3,4\n")).names == ["column1", "column2"]
    assert read_recording(saved(wide("a,a,a (2)"))).names == ["a", "a (2)", "a (2) (2)"]


@pytest.mark.parametrize(
    "header",
    [
        "temperature,humidity",
        "T1,RH_1",
        "in (°C),out (°F)",
        "airTemp,batteryVoltage",
        "PM2.5,PM10",
        "lat,lon,p,q",
    ],
)
def test_unlike_columns_are_a_device_and_can_be_chosen(saved, header):
    last = header.split(",")[-1]
    assert read_recording(saved(wide(header))).device
    assert read_recording(saved(wide(header)), columns=last).names == [last]


def test_ids_and_coordinates_are_left_out_and_said_to_be(saved):
    recording = read_recording(saved("t,device_id,Latitude,temp1,temp2\n0,7,51.5,20,21\n1,7,51.5,22,23\n"))
    assert recording.names == ["temp1", "temp2"]
    assert "'device_id', 'Latitude'" in recording.notes[-1]


def test_unlike_sizes_are_pointed_out(saved):
    assert "different quantities" in read_recording(saved("a,b\n0.5,1013\n0.6,1012\n")).notes[-1]


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ("HALL_1", ["hall 1"]),
        ("hall*", ["hall 1", "hall 2"]),
        ("time,hall 2, attic", ["hall 2", "Attic, west"]),
        ("Attic, west,hall 1", ["Attic, west", "hall 1"]),
        (["Attic, west"], ["Attic, west"]),
    ],
)
def test_columns_are_found_as_people_type_them(saved, wanted, names):
    path = saved('time,hall 1,hall 2,"Attic, west"\n0,1,2,3\n1,4,5,6\n')
    assert read_recording(path, columns=wanted).names == names


@pytest.mark.parametrize("wanted", ["cellar", "hall"])
def test_a_name_that_fits_no_single_column_lists_them(saved, wanted):
    with pytest.raises(InputError, match="'hall 1', 'hall 2'"):
        read_recording(saved(wide("hall 1,hall 2")), columns=wanted)


IRREGULAR = "time,a\n0,1\n10,2\n10,3\n21,4\n30,5\n40,6\n90,7\n"


def test_a_row_is_a_slot_whatever_its_time(saved):
    recording = read_recording(saved(IRREGULAR))
    assert recording.values.ravel().tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert "--period" in recording.notes[-1]


def test_resampling_takes_no_later_reading_and_leaves_an_outage_empty(saved):
    recording = read_recording(saved(IRREGULAR), period_s=10)
    np.testing.assert_array_equal(recording.values.ravel(), [1, 3, 3, 5, 6, 6, NAN, NAN, NAN, 7])
    assert recording.times[:3] == ["0", "10", "20"]


@pytest.mark.parametrize(
    ("period_s", "cause"), [(1e-9, "such as --period 6e-06"), (0, "positive"), (NAN, "positive")]
)
def test_an_impossible_period_is_refused(saved, period_s, cause):
    with pytest.raises(InputError, match=cause):
        read_recording(saved(IRREGULAR), period_s=period_s)


def test_resampling_joins_sensors_that_write_on_rows_of_their_own(saved):
    text = "time,a,b\n0,1,\n5,,2\n10,3,\n15,,4\n20,,\n25,,6\n30,7,\n35,,8\n40,9,\n"
    values = read_recording(saved(text), period_s=10).values
    np.testing.assert_array_equal(values.T, [[1, 3, NAN, 7, 9], [NAN, 2, 4, 6, 8]])


def test_shuffled_rows_are_sorted(saved):
    text = "time,a\n" + "".join(f"{n},{n}\n" for n in np.random.default_rng(0).permutation(30))
    assert read_recording(saved(text)).values.ravel().tolist() == list(range(30))


@pytest.mark.parametrize(
    ("header", "keys"),
    [("sensor_id", "1 2 1 2"), ("node", "1 2 1 2"), ("who", "x y x y"), ("room", "Hall loft hall. LOFT")],
)
def test_a_long_table_is_known_by_its_key(saved, header, keys):
    rows = (f"{n // 2},{key},{n}.5" for n, key in enumerate(keys.split()))
    recording = read_recording(saved("\n".join([f"time,{header},temp", *rows])))
    assert recording.names == keys.split()[:2]
    assert recording.values.tolist() == [[0.5, 1.5], [2.5, 3.5]]


def test_keys_that_differ_only_in_case_stay_apart_if_both_speak_at_once(saved):
    assert read_recording(saved("time,sensor,value\n0,a,1\n0,A,2\n1,a,3\n1,A,4\n")).names == ["a", "A"]


def test_a_long_table_of_several_quantities_is_a_device(saved):
    path = saved("time,id,temp,rh\n0,a,20,50\n0,b,21,51\n1,a,22,52\n1,b,23,53\n")
    assert read_recording(path).device
    assert read_recording(path, columns="rh").values.tolist() == [[50, 51], [52, 53]]
    assert read_recording(path, columns="rh,b").values.tolist() == [[51], [53]]


def test_a_column_of_units_tells_quantities_apart(saved):
    path = saved("time,sensor,value,unit\n0,a,20,°C\n0,b,990,hPa\n1,a,21,°C\n1,b,991,hPa\n")
    assert (read_recording(path).units, read_recording(path).device) == (["°C", "hPa"], True)


def test_a_log_of_changes_holds_each_state_until_the_next(saved):
    changes = [
        ("hall", "20", "00:00"),
        ("hall", "unavailable", "02:30"),
        ("hall", "21", "04:00"),
        ("loft", "15", "00:10"),
        ("door", "on", "01:00"),
    ]
    rows = (f"sensor.{name},{state},2025-09-17T16:{at}.000Z" for name, state, at in changes)
    recording = read_recording(saved("\n".join(["entity_id,state,last_changed", *rows])), period_s=60)
    assert recording.names == ["sensor.hall", "sensor.loft"]
    np.testing.assert_array_equal(recording.values.T, [[20, 20, 20, NAN, 21], [NAN, 15, 15, 15, 15]])
    assert recording.times[1] == "2025-09-17T16:01:00Z"
    assert "'sensor.door'" in recording.notes[0]


def test_every_public_fleet_reads_as_numpy_reads_it(recordings):
    paths = sorted((recordings / "fleets").glob("*.csv"))
    assert paths
    for path in paths:
        expected = np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:]
        recording = read_recording(path)
        np.testing.assert_array_equal(recording.values, expected)
        assert not recording.device


def test_every_public_device_is_known_for_one(recordings):
    found = [read_recording(path) for path in (recordings / "devices").glob("*.csv")]
    assert {(each.device, len(each.names)) for each in found} == {(True, 5)}


def test_any_columns_can_be_called_a_device(saved):
    assert read_recording(saved(wide("a,b")), device=True).device


@pytest.mark.parametrize(
    ("name", "columns", "shape", "first"),
    [
        ("hobo-logger", "Water Temp,Air Temp", (2976, 2), 19.282),
        ("sensor-community-sds011", "P1", (566, 1), 19.93),
        ("home-assistant-history", None, (2520, 1), 0.321),
        ("nab-machine-temperature", None, (22_695, 1), 73.96732207),
    ],
)
def test_files_as_other_tools_saved_them(recordings, name, columns, shape, first):
    path = recordings / "as-saved" / f"{name}.csv"
    recording = read_recording(path, columns=columns)
    assert (recording.values.shape, recording.values[0, 0]) == (shape, first)
