"""One small table, saved in many ways, reads the same each time."""

import csv
import io
import re
import shlex
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire.tables import grid, read_matrix, read_recording

MOMENTS = [datetime(2024, 1, 31, 23, 40, tzinfo=UTC) + timedelta(minutes=10 * row) for row in range(4)]
CELLS = ["20.5,-1.25", "21,", "1021.75,0", "22.5,3"]
VALUES = [[20.5, -1.25], [21, np.nan], [1021.75, 0], [22.5, 3]]


def table(form="%Y-%m-%dT%H:%M:%S", header="time,north,south", stamp=None):
    stamps = [stamp(moment) if stamp else moment.strftime(form) for moment in MOMENTS]
    return "".join(f"{line}\n" for line in [header, *map(",".join, zip(stamps, CELLS, strict=True))])


CLEAN = table()
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "grouped digits": CLEAN.replace("1021.75", '"1,021.75"'),
    "grouped by points": CLEAN.replace(",", ";").replace(".", ",").replace("1021", "1.021"),
    "units in cells": re.sub(r"(\.\d+)", r"\1 °C", CLEAN),
    "typographic minus": CLEAN.replace(",-", ",−"),
    "unavailable": CLEAN.replace("21,\n", "21,unavailable\n"),
    "spreadsheet error": CLEAN.replace("21,\n", "21,#DIV/0!\n"),
    "infinity": CLEAN.replace("21,\n", "21,-inf\n"),
    "short row": CLEAN.replace("21,\n", "21\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "empty rows": HEADER + "\n" + "  \n".join(ROWS) + ",,\n,,\n\n",
    "title": "Boiler room,,\n,,\n" + CLEAN,
    "export details": "sep=,\n# Source: logger\nSerial,10246\nExported,2024-02-02\n" + CLEAN,
    "group names": "When,Readings,\n" + CLEAN,
    "units row": HEADER + "UTC,°C,°C\n" + "".join(ROWS),
    "commented header": "# " + CLEAN,
    "totals": CLEAN + "Total,1085.75,1.75\nEnd of report\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "two exports joined": HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[2:]),
    "newest first": HEADER + "".join(reversed(ROWS)),
    "row numbers": "".join(f"{'' if n < 0 else n},{line}" for n, line in enumerate([HEADER, *ROWS], -1)),
    "remarks": HEADER.replace("\n", ",Who\n") + "".join(ROWS).replace("\n", ",checked\n"),
    "time last": "".join(re.sub(r"([^,]*),(.*)", r"\2,\1", line) for line in [HEADER, *ROWS]),
    "day first": table("%d/%m/%Y %H:%M"),
    "month first": table("%m/%d/%y %I:%M:%S %p"),
    "points": table("%d.%m.%Y %H:%M:%S"),
    "year first": table("%Y/%m/%d %H:%M:%S"),
    "month name": table('"%a, %d %b %Y %H:%M:%S GMT"'),
    "month name first": table('"%B %d, %Y %H:%M"'),
    "split date and time": table("%d.%m.%Y,%H:%M", "Datum,Uhrzeit,north,south"),
    "calendar columns": table("%Y,%m,%d,%H,%M", "Year,Month,Day,Hour,Minute,north,south"),
    "time of day": table("%H:%M"),
    "unix seconds": table(stamp=lambda moment: f"{moment.timestamp():.0f}"),
    "unix milliseconds": table(
        header="at,north,south", stamp=lambda moment: f"{moment.timestamp() * 1e3:.0f}"
    ),
    "two clocks": table(header="time,epoch,north,south", stamp=lambda at: f"{at:%F %T},{at.timestamp():.0f}"),
    "spreadsheet days": table(stamp=lambda moment: f"{moment.timestamp() / 86400 + 25569:.10f}"),
    "elapsed minutes": table(
        header="t (min),north,south", stamp=lambda at: str((at - MOMENTS[0]).seconds // 60)
    ),
    "long": "Time,Sensor,Value\n"
    + "".join(
        f"{moment:%F %T},{name},{cell}\n"
        for moment, row in zip(MOMENTS, CELLS, strict=True)
        for name, cell in zip(("north", "south"), row.split(","), strict=True)
        if cell
    ),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(saved, way):
    recording = read_recording(saved(SAVED_AS[way]))
    assert recording.names == ["north", "south"]
    np.testing.assert_array_equal(recording.values, VALUES)
    assert recording.period_s == 600


def test_a_clean_table_keeps_its_labels_and_needs_no_note(saved):
    recording = read_recording(saved(CLEAN))
    assert (recording.time_name, recording.times[0], recording.notes) == ("time", "2024-01-31T23:40:00", [])


def test_a_change_of_zone_is_no_jump(saved):
    text = "time,a\n27.10.2024 02:30 +02:00,1\n27.10.2024 02:00 +01:00,2\n27.10.2024 02:30 +01:00,3\n"
    assert read_recording(saved(text), period_s=1800).values.ravel().tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "question", "answer", "values", "period_s"),
    [
        ("day,a\n01/02/2024,1\n01/03/2024,2\n01/04/2024,3\n", "--dates", {"dates": "mdy"}, [1, 2, 3], 86_400),
        ('t,a\n0,"1,234"\n1,"2,500"\n', "line 2.*--decimal", {"decimal": "."}, [1234, 2500], 1),
        ("t;a\n0;1,234\n1;2,500\n", "line 2.*--decimal", {"decimal": ","}, [1.234, 2.5], 1),
        ("t;a\n0;1.234\n1;950\n", "'1.234'.*--decimal", {"decimal": ","}, [1234, 950], 1),
        ("t,a\n0,1\n1,ERR\n2,3\n", "line 3.*--missing=ERR", {"missing": ["err"]}, [1, np.nan, 3], 1),
    ],
)
def test_what_is_unclear_is_asked_and_an_option_settles_it(saved, text, question, answer, values, period_s):
    with pytest.raises(InputError, match=question):
        read_recording(saved(text))
    recording = read_recording(saved(text), **answer)
    np.testing.assert_array_equal(recording.values.ravel(), values)
    assert recording.period_s == period_s


@pytest.mark.parametrize("word", ["ERR", "it's off", "-x", "$HOME", "<0.1"])
def test_the_advised_flags_work_when_pasted_into_a_shell(saved, word):
    path = saved(f"t,a\n0,1\n1,{word}\n2,3\n3,fault\n4,5\n")
    with pytest.raises(InputError) as refusal:
        read_recording(path)
    flags = shlex.split(str(refusal.value).partition("add: ")[2])
    recording = read_recording(path, missing=[flag.removeprefix("--missing=") for flag in flags])
    np.testing.assert_array_equal(recording.values.ravel(), [1, np.nan, 3, np.nan, 5])


def test_a_number_can_mean_no_reading(saved):
    path = saved("t,a\n0,1\n1,-999.0\n2,3\n")
    assert "--missing=-999" in read_recording(path).notes[-1]
    np.testing.assert_array_equal(read_recording(path, missing=[-999]).values.ravel(), [1, np.nan, 3])


def test_one_column_may_have_decimal_commas(saved):
    assert read_recording(saved("level\n21,5\n21,75\n")).values.tolist() == [[21.5], [21.75]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("time,a\n", "no rows of numbers"),
        ("time,a\n2024-01-01,\n2024-01-02,\n", "no column holds readings"),
        (b"PK\x03\x04\x00\x00", "not text"),
        ("t,a,b\n0,1,5,2,5\n", "line 2 has 5 cells.*decimal comma"),
        ('t,a\n0,1\n1,"2\n' + "2,3\n" * 5, "line 3 has an unclosed quote"),
        ("t,a\n0,900 W\n1,1.2 kW\n2,800 W\n", "line 3.*is not in W"),
    ],
)
def test_a_file_that_cannot_be_read_gets_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=f"table.csv: .*{cause}"):
        read_recording(saved(content))


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file"):
        read_recording(tmp_path / "absent.csv")


@pytest.mark.parametrize("limit", ["MAX_CELLS", "MAX_COLUMNS", "MAX_LINE"])
def test_each_limit_is_enforced(saved, monkeypatch, limit):
    monkeypatch.setattr(grid, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read_recording(saved("a,b,c\n" + "1,2,3\n" * 20_000))


@given(
    rows=st.lists(st.lists(st.floats(allow_infinity=False), min_size=3, max_size=3), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t"),
)
def test_any_floats_come_back_exactly(tmp_path_factory, rows, separator):
    rows = [[0.5, 0.25, 0.125], *rows]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [["time", *"abc"], *([n, *row] for n, row in enumerate(rows))]
    )
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    path.write_text(text.getvalue())
    np.testing.assert_array_equal(read_recording(path).values, rows)


PIECES = [*',,,;\t \n\n\n"#-.:', "1", "0", "2.5", "1e308", "nan", "a", "id", "time", "t", "value", "sensor"]
PIECES += ["2024-01-02", "01/02/24", "10:30", "99:99", "9999-99-99", "Total", "°C", "date", "20240101"]
PIECES += ["\0", '{"a": 1}', "[", "_value", "_field", "5 Mar 24", " PM", "%"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.sampled_from([None, 86_400]))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces, period_s):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        recording = read_recording(path, period_s=period_s)
        assert recording.values.shape == (len(recording.times), len(recording.names))
        assert np.isfinite(read_matrix(path)).all()
    except InputError as error:
        assert str(path) in str(error)  # noqa: PT017


def test_a_sensor_may_be_named_like_a_total(saved):
    text = "time,sensor,value\n0,min,1\n0,Max room,2\n60,min,3\n60,Max room,4\n,Total,10\n"
    recording = read_recording(saved(text))
    assert (recording.names, recording.values.tolist()) == (["min", "Max room"], [[1, 2], [3, 4]])


def test_a_meter_total_of_the_size_of_unix_time_is_a_reading(saved):
    text = "time,energy\n0,1500000000\n60,1500000100\n120,1500000300\n"
    assert read_recording(saved(text)).values.ravel().tolist() == [1500000000, 1500000100, 1500000300]


def test_a_time_with_too_many_minutes_is_no_time(saved):
    text = "time,a\n2024-01-01 10:00,1\n2024-01-01 99:99,2\n2024-01-01 10:02,3\n"
    with pytest.raises(InputError, match=r"line 3.*is not a time"):
        read_recording(saved(text), period_s=60)


def test_a_very_long_annotation_is_passed_over(saved):
    text = "#group," + "x" * 200_000 + "\n,_time,_value\n,1,2\n,2,3\n"
    assert read_recording(saved(text)).values.tolist() == [[2], [3]]
