"""The readings in a table that has a column for each sensor (wide) or a row for each reading (long)."""

import shlex
import unicodedata
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import names
from hushwire.tables.clock import Clock, counts_rows, tells_time
from hushwire.tables.doubt import Doubt
from hushwire.tables.limits import MAX_COLUMNS, check_limit
from hushwire.tables.numbers import DECIMAL_ADVICE, Column, is_number
from hushwire.tables.slots import Series

Codes = NDArray[np.intp]
"""For each row, 0 for the first label and its repeats, 1 for the next new one, and so on."""


class Sensors:
    """Sorts a table's columns into readings, the keys that name a long table's sensors, and the rest.

    `groups` has a long table's rows for each sensor, and is empty if the table is wide.
    """

    def __init__(self, table: list[Column], clock: Clock) -> None:
        self._table, self._clock = table, clock
        self._every = np.arange(len(clock.labels))
        self._columns = [each for each in table if each not in clock.columns]
        self._has_value = any(names.is_value(each.name) for each in self._columns)
        self._has_id = any(names.is_id(each.name) for each in self._columns)
        self._tags = set(filter(self._is_tag, self._columns))
        self._readings = list(filter(self._holds_readings, self._columns))
        self._measures = [
            each for each in self._columns if names.is_measure(each.name) or names.is_unit(each.name)
        ]
        self.groups = self._group_rows()

    def choose(self, wanted: str | Sequence[str] | None, notes: list[str]) -> tuple[list[Series], bool]:
        """The `wanted` columns or sensors, by default all, and whether they are unlike quantities."""
        named, groups = self._look_up(wanted)
        columns = named or [each for each in self._readings if not each.is_empty()]
        if not columns:
            raise InputError(f"no column holds readings. The columns are {self._listing()}")
        series = self._long(columns, groups, notes) if self.groups else self._wide(columns)
        unlike = any(
            len(set(part) - {""}) > 1 for part in zip(*((s.quantity, s.unit) for s in series), strict=True)
        )
        # Beside an id or a place, several columns are what one device measures, unless their names agree.
        marked = self.groups or any(
            names.is_coordinate(tag.name) or names.is_id(tag.name) for tag in self._tags
        )
        if marked and not named and len(columns) > 1:
            unlike = unlike or not all(each.quantity for each in series)
        if not named and not self.groups:
            if not marked and not unlike:
                series = self._wide(columns := self._readings)  # with the fleet's sensors that never spoke
            used = set(columns)
            if others := [each.name for each in self._columns if each not in used]:
                notes.append(f"Left out columns that are not readings: {names.listing(others)}.")
        return series, unlike

    def _wide(self, columns: list[Column]) -> list[Series]:
        return [self._series(each.name, each, self._every) for each in columns]

    def _long(self, columns: list[Column], groups: list[str], notes: list[str]) -> list[Series]:
        series, wordy = [], []
        for group in groups or self.groups:
            for column in columns:
                name, rows = f"{group} {column.name}" if len(columns) > 1 else group, self.groups[group]
                if column.is_text(rows) and (not groups or len(columns) > 1):
                    wordy.append(name)
                elif len(columns) == 1 or not column.is_empty(rows):
                    series.append(self._series(name, column, rows))
        if wordy:
            notes.append(f"Left out sensors that give no numbers: {names.listing(wordy)}.")
        if not series:
            raise InputError("no sensor gives numbers")
        check_limit(len(series), MAX_COLUMNS, "sensors")
        return series

    def _series(self, name: str, column: Column, rows: NDArray[np.intp]) -> Series:
        if (bad := rows[column.unreadable[rows]]).size:
            cause = column.fault(bad[0])
            if is_number(column.cells[bad[0]]):
                raise Doubt(cause, "decimal", DECIMAL_ADVICE)
            flags = " ".join(
                f"--missing={shlex.quote(cell[:500])}" for cell in pd.unique(column.cells[bad])[:5]
            )
            raise Doubt(cause, "missing", f"Correct it, or if it means no reading, add: {flags}")
        united = rows[column.suffixes[rows] != ""]
        units = column.suffixes[united[:1]].tolist()
        if units and (odd := united[column.suffixes[united] != units[0]]).size:
            cause = column.fault(odd[0], f"is not in {units[0]}, as the cells above it are")
            raise InputError(f"{cause}. Export the numbers unformatted, or in one unit")
        said = [(each.name, each.cells[rows[0]]) for each in self._measures if self.groups]
        units += [cell for title, cell in said if names.is_unit(title) or names.UNIT.fullmatch(cell)]
        what = [column.name, *(cell for title, cell in said if not names.is_unit(title)), name]
        unit = next(filter(None, [*units, column.unit, *map(names.unit, what)]), "")
        quantity = next(filter(None, map(names.quantity, what)), "")
        return Series(name, quantity, names.plain_unit(unit), rows, column.values[rows])

    @cached_property
    def _stamps(self) -> Codes:
        return pd.factorize(self._clock.labels)[0]

    @cached_property
    def _times_repeat(self) -> bool:
        return bool(self._stamps.max() + 1 <= 0.7 * len(self._stamps))

    def _is_tag(self, column: Column) -> bool:
        """Whether the column says who or where, and is no measurement."""
        if column.tag or names.is_coordinate(column.name):
            return True
        if names.is_id(column.name):
            return not counts_rows(self._table, column)
        if not names.is_label(column.name) or len(self._columns) == 1 or column.is_empty():
            return False
        if column.is_text() or (column.values % 1 > 0).any():
            return column.is_text()
        turn = len(pd.unique(column.cells))
        in_turn = 3 * turn <= len(column.cells) and (column.cells[turn:] == column.cells[:-turn]).mean() > 0.9
        return (
            self._times_repeat
            or self._has_value
            or self._has_id
            or (in_turn and names.is_source(column.name))
        )

    def _holds_readings(self, column: Column) -> bool:
        if column in self._tags or names.is_remark(column.name) or counts_rows(self._table, column):
            return False
        if names.is_value(column.name):
            return bool(np.isfinite(column.values).any()) or not column.is_text()
        return not column.is_text() and not tells_time(column.name, column.values)

    def _is_key(self, column: Column) -> bool:
        if names.is_coordinate(column.name) or names.is_remark(column.name):
            return False
        return column in self._tags or (
            column.is_text() and column not in self._readings and all(column.cells)
        )

    def _group_rows(self) -> dict[str, NDArray[np.intp]]:
        keys = sorted(filter(self._is_key, self._columns), key=lambda key: key not in self._tags)
        group = np.zeros(len(self._every), np.intp)
        used = []
        for column in keys:
            finer = pd.factorize(group * len(group) + self._label_codes(column))[0]
            if finer.max() > group.max() and self._tells_more(group, finer, column):
                group = finer
                used.append(column)
        if not used and self._has_value and len(self._readings) == 1:
            tags = [each for each in keys if each in self._tags and each.cells[0] and each.name != "result"]
            used = tags[:1]  # a long table of one sensor
        if not used:
            return {}
        check_limit(group.max() + 1, MAX_COLUMNS, f"sensors in column {used[0].name!r}")
        groups = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        labels = (
            " ".join(filter(None, (key.cells[rows[0]] for key in used))) or "unnamed" for rows in groups
        )
        return dict(zip(names.distinct(labels), groups, strict=True))

    def _label_codes(self, column: Column) -> Codes:
        """Spellings such as `North` and `north` are one sensor, unless both have a reading at one time."""
        exact, labels = pd.factorize(column.cells)
        loose = [unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels]
        merged: Codes = pd.factorize(np.array(loose, object))[0][exact]
        return (
            merged if merged.max() == exact.max() or self._moments(merged) == self._moments(exact) else exact
        )

    def _moments(self, codes: Codes) -> int:
        """The number of different pairs of a code and a time."""
        return len(pd.unique(codes * len(codes) + self._stamps))

    def _tells_more(self, group: Codes, finer: Codes, column: Column) -> bool:
        """Whether one more column tells sensors apart, rather than one sensor's states."""
        if finer.max() + 1 == len(finer) and not self._times_repeat and not column.tag:
            return False
        if column in self._tags:
            return True
        takes_turns = len(self._readings) == 1 and not group.any() and (np.diff(finer) != 0).mean() > 0.5
        return self._moments(finer) > 1.3 * self._moments(group) or bool(takes_turns)

    def _look_up(self, wanted: str | Sequence[str] | None) -> tuple[list[Column], list[str]]:
        columns = {each.name: each for each in self._columns}
        # A long table with several columns of readings names each series by its sensor and its column.
        pairs = {
            f"{group} {each.name}": [each.name, group]
            for group in (self.groups if wanted and len(self._readings) > 1 else ())
            for each in self._readings
        }
        known = [*columns, *self.groups]
        chosen: dict[str, None] = {}
        for item in names.split(wanted, known) if isinstance(wanted, str) else wanted or ():
            found = pairs.get(item) or names.matching(item, known)
            if not found and not names.matching(item, [each.name for each in self._clock.columns]):
                sensors = f", and the sensors are {names.listing(list(self.groups))}" if self.groups else ""
                raise InputError(
                    f"{item!r} does not name one column. The columns are {self._listing()}{sensors}"
                )
            chosen |= dict.fromkeys(found)
        groups = [name for name in chosen if name in self.groups]
        return [columns[name] for name in chosen if name in columns and name not in groups], groups

    def _listing(self) -> str:
        return names.listing([each.name for each in self._columns or self._table])
