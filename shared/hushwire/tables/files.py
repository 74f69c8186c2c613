"""A file's content as text, whether it was saved as text, compressed, or as a workbook."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook

from hushwire.errors import InputError
from hushwire.tables.limits import MAX_BYTES, MAX_CELLS, check_limit

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
# A zip file raises RuntimeError for a password or an unknown method.
_DAMAGE = (EOFError, RuntimeError, CalamineError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_text(path: Path, notes: list[str]) -> str:
    """Lines that end in a line feed. A workbook's sheet comes as CSV, with a line for each row."""
    check_limit(path.stat().st_size, MAX_BYTES, "bytes")
    try:
        content = _unpack(path)
        # Many loggers write text under the name .xls.
        if path.suffix.lower() in _WORKBOOKS and content.startswith(_WORKBOOK_STARTS):
            return _sheet(content, notes)
    except _DAMAGE as error:
        raise InputError(f"the file cannot be unpacked ({error}). Save it again, as CSV") from error
    text = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    text = _without_zeros(text, notes) if "\0" in text else text
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


def _unpack(path: Path) -> bytes:
    if path.suffix.lower() == ".zip":
        with _archive(path) as archive:
            members = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
            if len(members) != 1:
                raise InputError(f"the archive holds {len(members)} files. Unpack it and give one of them")
            return archive.read(members[0])
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        content: bytes = file.read(MAX_BYTES + 1)
    check_limit(len(content), MAX_BYTES, "bytes")
    return content


def _archive(file: Path | io.BytesIO) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(file)
    check_limit(sum(member.file_size for member in archive.infolist()), MAX_BYTES, "bytes")
    return archive


def _sheet(content: bytes, notes: list[str]) -> str:
    """The sheet with the most cells, since a cover or a summary often comes first."""
    if content.startswith(b"PK"):
        _archive(io.BytesIO(content)).close()
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
    sheet = max(sheets, key=lambda each: each.height * each.width)
    if len(book.sheet_names) > 1:
        notes.append(f"Read the largest sheet, {sheet.name!r}. For another, save that one as CSV.")
    last_row, last_column = sheet.end or (0, 0)
    check_limit((last_row + 1) * (last_column + 1), MAX_CELLS, "cells")
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        map(_as_text, row) for row in sheet.to_python(skip_empty_area=False)
    )
    return text.getvalue()


def _as_text(cell: object) -> str:
    """A number gets four decimals in place of three, so that its point cannot be taken to mark thousands."""
    if isinstance(cell, timedelta):
        return f"{_as_text(cell.total_seconds())} s"
    if isinstance(cell, float):
        return re.sub(r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\g<1>0", repr(cell).removesuffix(".0"))
    return str(cell)


def _without_zeros(text: str, notes: list[str]) -> str:
    """A power cut leaves a run of zero bytes, after a row that may be cut short."""
    if re.search("[\1-\10]", text[:1000]):
        raise InputError("the file is not text, nor named as a workbook or a compressed file. Save it as CSV")
    line = text.count("\n", 0, text.index("\0")) + 1
    notes.append(f"Skipped zero bytes, first on line {line}, and any row that they cut short.")
    return re.sub("(?m)^.*\0\0\0\0", "", text).replace("\0", "")
