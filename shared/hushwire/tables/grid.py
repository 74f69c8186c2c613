"""A file as named columns of cells, without the rows that are no part of the table."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile, islice, pairwise, zip_longest
from operator import not_
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import heading, names
from hushwire.tables.files import read_text
from hushwire.tables.heading import Row
from hushwire.tables.limits import MAX_CELLS, MAX_COLUMNS, MAX_LINE, check_limit
from hushwire.tables.numbers import Cells, Column, Decimal, file_decimal

_SAMPLE_ROWS = 200
_SAMPLE_CHARACTERS = 100_000
_MOST_LINES_IN_ROW = 20
_ASIDE = re.compile(
    r"\n[ \t]*(?:```|sep=.|#(?: +[^,;\s]|[A-Za-z ]+:| *(?=\n)|(?:group|datatype|default)\b)).*"
)
_AS_TEXT: dict[str, Any] = {
    "dtype": object,
    "na_filter": False,
    "skip_blank_lines": False,
    "skipinitialspace": True,
}


def read_columns(
    path: Path, notes: list[str], decimal: Decimal | None = None, missing: Sequence[str] = ()
) -> list[Column]:
    """Read delimited text, JSON records or a workbook. `missing` lists the cells that mean no reading."""
    text = f"\n{read_text(path, notes)}\n"  # so that a line's number is the count of line feeds before it
    check_limit(text.count("\n"), MAX_CELLS, "lines")
    if len(re.findall(r"\nname: .*\n(?:tags: .*\n)?time ", text)) > 1:
        raise InputError("the file has several series as the influx shell prints them. Add -format csv there")
    units: Row = []
    if re.search(r'(?:\A\s*\[\s*|\n)\{\s*"', text[:_SAMPLE_CHARACTERS]):
        frame = _records(text, notes)
    else:
        table = _ASIDE.sub("\n", text)
        separator = _separator(table)
        cells, lines, bounds = _split(table[1:], separator)
        top = [_trimmed(row) for row in cells[:_SAMPLE_ROWS]]
        widths = [int(most) - "".join(row).count(separator) for most, row in zip(bounds, top, strict=False)]
        at, units, start = heading.find(top, notes)
        if at is None:
            header = heading.from_comment(
                text.split("\n", lines[0] + 1)[lines[0] - 1], separator, top[start:]
            )
            header += [""] * (mode(widths[start:] or [1]) - len(header))
        else:
            header = list(cells[at, : max(widths[at], len(top[at]))])
        frame = _body(header, cells[start:], lines[start:], notes)
        decimal = decimal or file_decimal(frame.iloc[:_SAMPLE_ROWS, :100].to_numpy(), separator, notes)
    tags, plumbing = _flux(text, set(frame.columns))
    lines = frame.index.to_numpy()
    columns = [
        Column(name, unit or "", name in tags, frame[name].to_numpy(), lines, decimal, missing)
        for name, unit in zip_longest(frame.columns, units[: frame.shape[1]])
        if name not in plumbing
    ]
    if columns := [each for each in columns if each.title or not each.is_empty()]:
        return columns
    raise InputError("the file has no rows of numbers")


def _flux(text: str, titles: set[str]) -> tuple[set[str], set[str]]:
    """An InfluxDB export's tags, and the columns that only number its tables and repeat the query's range."""
    if not titles & {"_time", "_value"}:
        return set(), set()
    tags = {
        title
        for flags, header in set(re.findall(r"\n#group(,.*)\n(?:#.*\n)*(.*)", text))
        for flag, title in zip(heading.cells_of(flags, ","), heading.cells_of(header, ","), strict=False)
        if flag == "true"
    }
    tags = tags or (titles - {"_value"} if "_field" in titles else set())
    return tags | {"result"}, {"table", "_start", "_stop" if "_time" in titles else ""}


def _records(text: str, notes: list[str]) -> pd.DataFrame:
    """A JSON object on each line, or one list of them. Numbers stay as they were written."""
    decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
    lines = {1: text} if text.lstrip()[0] == "[" else dict(enumerate(text.split("\n")))
    records: dict[int, dict[str, Any]] = {}
    for number, line in lines.items():
        with suppress(ValueError, RecursionError):
            found = enumerate(decode(line) if len(lines) == 1 else [decode(line.rstrip(", "))], number)
            records.update((at, each) for at, each in found if isinstance(each, dict))
    if not any(records.values()):
        raise InputError("the JSON is neither an object on each line nor one list of objects")
    if skipped := [number for number, line in lines.items() if line.strip() and number not in records]:
        notes.append(f"Skipped {len(skipped):,} line(s) with no whole JSON object, from line {skipped[0]}.")
    _check_shape(len(records), len(set().union(*records.values())))
    frame = pd.json_normalize(list(records.values())).set_axis(list(records))
    frame = frame.astype(object).fillna("").map(str).astype(object)
    if {"time", "model"} <= set(frame.columns) and (again := frame.duplicated()).any():
        notes.append(f"Skipped {again.sum():,} repeat(s) of a message, as radio sensors send them.")
        return frame[~again]
    return frame


def _separator(text: str) -> str:
    """The separator that splits most rows and leaves the largest share of cells as numbers and times."""
    sample = [line[0][:_SAMPLE_CHARACTERS] for line in islice(re.finditer(r"\S.*", text), _SAMPLE_ROWS)]
    late = sample[len(sample) // 2 :][:30]
    shares: dict[str, float] = {}
    for separator in "\t;|, ":
        rows = [heading.cells_of(line, separator) for line in late]
        cells = [cell for row in rows for cell in row[:100] if cell]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows) and (
            separator != " " or not any(shares.values())
        ):
            shares[separator] = len(re.findall("[nt]", heading.kinds(cells))) / max(len(cells), 1)
    best = max(shares, key=shares.__getitem__, default="\t" if "\t" in "".join(sample) else ";")
    # Lines such as 21,5 may be one column with a decimal comma, rather than pairs of whole numbers.
    lines = "\n".join(map(str.strip, sample))
    one_column = re.fullmatch(r"(?:[^,\n]*|[-\d,]+)(?:\n-?\d+(?:,\d+)?)*", lines)
    return ";" if best == "," and one_column and re.search(r"(?m)^-0,|,0\d|^[^,\n]+$", lines) else best


def _split(text: str, separator: str) -> tuple[Cells, NDArray[np.intp], NDArray[np.intp]]:
    """The rows that hold anything, their lines, and the most cells that each can have."""
    content, mark = (re.sub("  +", " ", text) if separator == " " else text).encode(), separator.encode()
    check_limit(max(map(len, io.BytesIO(content))), MAX_LINE, "bytes in a line")
    widths = np.fromiter((line.count(mark) + 1 for line in io.BytesIO(content)), np.intp)
    _check_shape(len(widths), widths.max() // 2)  # a quoted decimal comma counts twice
    try:
        cells = pd.read_csv(
            io.BytesIO(content), sep=separator, names=range(widths.max()), **_AS_TEXT
        ).to_numpy(copy=True)
    except pd.errors.ParserError as error:
        odd = (number for number, line in enumerate(io.BytesIO(content), 1) if line.count(b'"') % 2)
        raise InputError(f"line {next(odd, 1)} has an unclosed quote") from error
    lines = np.arange(1, len(cells) + 1)
    if len(cells) < len(widths):
        breaks = np.array(["".join(row).count("\n") for row in cells.tolist()])
        lines += breaks.cumsum() - breaks
        if breaks.max() > _MOST_LINES_IN_ROW:
            raise InputError(f"line {lines[breaks.argmax()]} has an unclosed quote")
    filled = np.frompyfunc(str.strip, 1, 1)(cells, out=cells)[:, 0].astype(bool)
    filled[~filled] = cells[~filled].astype(bool).any(axis=1)
    if not filled.any():
        raise InputError("the file is empty")
    return cells.T.compress(filled, axis=1).T, lines[filled], widths[lines[filled] - 1]


def _body(header: Row, cells: Cells, lines: NDArray[np.intp], notes: list[str]) -> pd.DataFrame:
    """The readings by line. Where exports are joined end to end, their columns are lined up by name."""
    end = len(cells)
    while end and heading.is_footer(list(cells[end - 1, : len(header)]), cells):
        end -= 1
    if end < len(cells):
        notes.append(f"Skipped the totals or remarks from line {lines[end]} on.")
    headers = {-1: header}
    for first in [at for at, title in enumerate(header) if title][:1]:
        for at in np.flatnonzero(cells[:end, first] == header[first]):
            if not set(heading.kinds(row := _trimmed(cells[at]))) & {"n", "t"} or row == _trimmed(header):
                headers[int(at)] = row + [""] * (len(header) - len(row))
    parts = []
    for (above, below), row in zip(pairwise([*headers, end]), headers.values(), strict=True):
        part = slice(above + 1, below)
        if (over := cells[part, len(row) :].astype(bool).any(axis=1)).any():
            raise InputError(
                f"line {lines[part][over][0]} has {len(_trimmed(cells[part][over][0]))} cells, but the "
                f"table has {len(row)} columns. A cell that holds the separator, such as a decimal comma, "
                "needs quotes"
            )
        titles = names.distinct(title or f"column{at}" for at, title in enumerate(row, 1))
        parts.append(pd.DataFrame(cells[part, : len(row)], lines[part], titles, object, copy=False))
    _check_shape(end, len({name for part in parts for name in part}))
    frame = parts[0] if len(parts) == 1 else pd.concat(parts).fillna("")
    if frame.empty:
        raise InputError("the file has no rows of numbers")
    return frame


def _check_shape(rows: int, columns: int) -> None:
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")


def _trimmed(row: Iterable[str]) -> Row:
    return list(dropwhile(not_, reversed(list(row))))[::-1]
