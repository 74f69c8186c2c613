"""Made-up files in the forms that databases, loggers and radios write."""

import json
from pathlib import Path

import numpy as np
import pytest

from hushwire.errors import InputError
from hushwire.tables import read_matrix, read_recording

EXPORTS = Path(__file__).parent / "exports"
FIELDS = ["temperature loft", "temperature porch", "humidity loft", "humidity porch"]


@pytest.mark.parametrize(
    ("file", "names", "period_s", "device"),
    [
        ("influx-one-series.csv", ["temperature"], 600, False),
        ("influx-two-series.csv", ["loft", "porch"], 600, False),
        ("influx-two-fields.csv", FIELDS, 600, True),
        ("lines.jsonl", ["temp"], 600, False),
        ("toa5-record.dat", ["AirT_Avg", "WS_Avg", "WS_Max"], 600, True),
        ("toa5-advice.dat", ["AirT_Avg", "WS_Avg", "WS_Max", "RH"], 600, True),
        ("headerless-counter.csv", ["column3", "column4", "column5"], 600, False),
        ("comment-as-header.csv", ["left", "right"], 600, False),
        ("ctime.csv", ["temp"], 600, False),
        ("day-numbers-timestamp.csv", ["temp"], 10_800, False),
        ("repeated-stamp-null.csv", ["left", "right"], 600, False),
        ("cp1252-degree.csv", ["Temp °C"], 600, False),
        ("utf16.txt", ["Temp °C"], 600, False),
        ("export.csv.gz", ["temp"], 600, False),
        ("workbook.xlsx", ["temp"], 3600, False),
        ("power-cut-zeros.csv", ["temp"], 600, False),
    ],
)
def test_each_export_gives_twelve_readings_a_sensor(file, names, period_s, device):
    recording = read_recording(EXPORTS / file)
    assert (recording.names, recording.period_s, recording.device) == (names, period_s, device)
    assert np.isfinite(recording.values).sum(axis=0).tolist() == [12] * len(names)
    assert 18.0 in recording.values[0]


def test_a_row_of_units_is_read_even_where_a_unit_is_unknown():
    assert read_recording(EXPORTS / "toa5-advice.dat").units == ["°C", "meters/second", "meters/second", "%"]


@pytest.mark.parametrize("dates", [None, "ymd"])
def test_dates_may_have_the_year_first(dates):
    recording = read_recording(EXPORTS / "year-first-dates.csv", period_s=4 * 3600, dates=dates)
    assert (len(recording.times), recording.times[0]) == (14, "2024-03-05T08:00:00")
    assert any("year first" in note for note in recording.notes) == (dates is None)


def test_the_first_bad_cell_of_a_matrix_is_named():
    with pytest.raises(InputError, match="line 2, column 'b'"):
        read_matrix(EXPORTS / "solve-A-bad-cells.csv")


def test_influx_tables_with_different_columns_are_lined_up_by_name(saved):
    text = (
        ",result,table,_time,_value,_field\n,,0,2024-03-05T08:00:00Z,1.5,temp\n,,0,2024-03-05T08:01:00Z,2.5,temp\n\n"
        ",result,table,pin,_field,_time,_value\n,,1,4,volts,2024-03-05T08:00:00Z,3\n"
        ",,1,4,volts,2024-03-05T08:01:00Z,5\n"
    )
    recording = read_recording(saved(text))
    assert (recording.names, recording.values.tolist()) == (["temp", "volts"], [[1.5, 3], [2.5, 5]])


def test_an_influx_tag_may_be_a_number(saved):
    rows = "".join(f",,{n // 2},2024-03-05T08:0{n % 2}:00Z,{76 + n // 2},{n}.5\n" for n in range(4))
    text = "#group,false,false,false,true,false\n,result,table,_time,address,temp\n" + rows
    recording = read_recording(saved(text))
    assert (recording.names, recording.values.tolist()) == (["76", "77"], [[0.5, 2.5], [1.5, 3.5]])


def test_the_influx_shell_is_read_as_csv_or_for_one_series(saved):
    stamps = [f"{1709625600 + 60 * n}000000000" for n in range(3)]
    shown = "name: temp\ntags: room=a\ntime value\n---- -----\n" + "".join(f"{at} 1.5\n" for at in stamps)
    assert read_recording(saved(shown)).period_s == 60
    with pytest.raises(InputError, match="-format csv"):
        read_recording(saved(shown + "\n" + shown.replace("=a", "=b")))
    text = "name,tags,time,mean\n" + "".join(f"temp,room={room},{at},1.5\n" for room in "ab" for at in stamps)
    assert read_recording(saved(text)).names == ["room=a", "room=b"]


def test_a_radio_log_gives_each_device_its_own_fields_and_each_can_be_chosen(saved):
    lines = []
    for minute in range(4):
        heard = {"time": f"2024-03-05 08:0{minute}:00", "model": "Tower", "mic": "CRC"}
        lines += [heard | {"id": 7, "temperature_C": 20 + minute, "humidity": 50}] * 3
        lines += [heard | {"id": 8, "temperature_C": -minute}]
    path = saved("rtl_433 version 23\n" + "\n".join(map(json.dumps, lines)) + '\n{"time": "20')
    recording = read_recording(path)
    assert recording.names == ["7 temperature_C", "7 humidity", "8 temperature_C"]
    assert (recording.units, recording.device, recording.values[3].tolist()) == (
        ["°C", "", "°C"],
        True,
        [23, 50, -3],
    )
    assert "2 line(s)" in recording.notes[0]
    assert read_recording(path, columns="8 temperature_C").values.ravel().tolist() == [0, -1, -2, -3]
    assert not read_recording(path, columns="temperature_C").device


def test_a_json_list_may_nest_its_readings(saved):
    records = [{"Time": f"2024-03-05T08:0{n}:00", "BME280": {"Temperature": n + 0.1}} for n in range(3)]
    recording = read_recording(saved(json.dumps(records, indent=2)))
    assert (recording.names, recording.values.ravel().tolist()) == (["BME280.Temperature"], [0.1, 1.1, 2.1])


def test_a_hobo_logger_s_count_and_events_are_no_sensors(saved):
    text = (
        '"Plot Title: pond"\n"#","Date Time, GMT-07:00","Temp, °F (LGR S/N: 1)","Stopped (LGR S/N: 1)"\n'
        "1,11/13/23 11:30:00 AM,68.8,\n2,11/13/23 12:00:00 PM,67.4,\n3,11/13/23 12:30:00 PM,69.3,\n"
    )
    recording = read_recording(saved(text))
    assert (recording.names, recording.units, recording.period_s) == (["Temp, °F (LGR S/N: 1)"], ["°F"], 1800)


def test_each_series_of_a_long_table_has_its_own_unit(saved):
    recording = read_recording(saved("Series;Time;Value\na;0;20 °C\nb;0;50%\na;1;21 °C\nb;1;51%\n"))
    assert (recording.units, recording.device) == (["°C", "%"], True)
