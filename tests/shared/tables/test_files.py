"""Encodings, compressed files and workbooks, whole and damaged."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import datetime, timedelta

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushwire.errors import InputError
from hushwire.tables import files, read_recording

TEXT = "time,Küche °C\r\n0,1.5\r\n60,2.5\r\n"


def zipped(*contents):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return file.getvalue()


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for row in rows:
        sheet.append(row)
    book.save(file)
    return file.getvalue()


PACKERS = {"a.csv.GZ": gzip.compress, "a.bz2": bz2.compress, "a.xz": lzma.compress, "a.zip": zipped}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("name", "pack"), [*PACKERS.items(), ("text.xls", bytes)])
def test_text_reads_the_same_however_it_is_encoded_and_packed(saved, encoding, name, pack):
    recording = read_recording(saved(pack(TEXT.encode(encoding)), name))
    assert (recording.names, recording.values.tolist()) == (["Küche °C"], [[1.5], [2.5]])


@settings(derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"), min_size=1))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "text.csv"
    path.write_bytes(text.encode())
    assert files.read_text(path, []) == text


@pytest.mark.parametrize(("name", "pack"), [*PACKERS.items(), ("a.xlsx", zipped)])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(saved, monkeypatch, name, pack):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 bytes"):
        read_recording(saved(pack(b"1\n" * 6000), name))


@pytest.mark.parametrize(("name", "pack"), [*PACKERS.items(), ("a.xlsx", zipped)])
def test_a_packed_file_that_is_cut_short_is_refused(saved, name, pack):
    with pytest.raises(InputError, match="cannot be unpacked"):
        read_recording(saved(pack(TEXT.encode())[:-10], name))


def test_an_archive_of_several_files_is_not_guessed_at(saved):
    with pytest.raises(InputError, match="holds 2 files"):
        read_recording(saved(zipped(TEXT, TEXT), "a.zip"))


def test_a_workbook_gives_its_largest_sheet_with_dates_and_row_numbers(saved):
    start = datetime.fromisoformat("2024-03-05 23:50")
    rows = [[], ["Time", "a, b"], *([start + timedelta(minutes=10 * n), n + 0.125] for n in range(3))]
    recording = read_recording(saved(workbook(rows), "a.xlsx"))
    assert (recording.names, recording.period_s) == (["a, b"], 600)
    assert recording.values.ravel().tolist() == [0.125, 1.125, 2.125]
    assert "'Data'" in recording.notes[0]
    with pytest.raises(InputError, match="line 6, column 'a, b'"):
        read_recording(saved(workbook([*rows, [start, "ERR"]]), "a.xlsx"))


def test_a_row_that_a_power_cut_shortened_is_no_reading(saved):
    recording = read_recording(saved("t,a\n0,19.5\n1,1" + "\0" * 40 + "2,19.75\n"))
    assert recording.values.ravel().tolist() == [19.5, 19.75]
    assert "line 3" in recording.notes[0]


def test_a_number_in_a_workbook_is_not_swayed_by_text_with_a_decimal_comma(saved):
    rows = [["time", "a", "b"], [0, 1.234, "1,5"], [1, -12.345, "2,5"]]
    assert read_recording(saved(workbook(rows), "a.xlsx")).values.tolist() == [[1.234, 1.5], [-12.345, 2.5]]


def test_elapsed_time_in_a_workbook_may_pass_a_day(saved):
    rows = [["time", "a"], *([timedelta(hours=22 + n), n + 0.5] for n in range(5))]
    recording = read_recording(saved(workbook(rows), "a.xlsx"))
    assert (recording.names, recording.period_s) == (["a"], 3600)
