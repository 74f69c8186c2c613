"""A fleet's readings in a table that has a column for each sensor (wide) or a row for each reading (long)."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError
from hushwire.tables import names
from hushwire.tables.clock import Clock, counts_rows, tells_time
from hushwire.tables.doubt import Doubt
from hushwire.tables.grid import MAX_COLUMNS, Grid
from hushwire.tables.numbers import Cells, Numbers, is_number, read_numbers
from hushwire.tables.slots import Series


@dataclass(frozen=True)
class _Column:
    index: int
    name: str
    cells: Cells
    numbers: Numbers

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.numbers.values).all() and not self.numbers.unreadable.any())

    def is_text(self, rows: NDArray[np.intp] | slice = slice(None)) -> bool:
        unreadable = self.numbers.unreadable[rows]
        if unreadable.sum() <= np.isfinite(self.numbers.values[rows]).sum():
            return False
        return not is_number(str(self.cells[rows][unreadable.argmax()]))


class Sensors:
    """Sorts a table's columns into readings, the keys that name a long table's sensors, and the rest."""

    def __init__(self, grid: Grid, clock: Clock, missing: Collection[str]) -> None:
        self._grid = grid
        self._clock = clock
        every = [
            _Column(index, name, cells, read_numbers(cells, grid.decimal, missing))
            for index, name in enumerate(names.distinct(map(grid.name, range(len(grid.header)))))
            if index not in clock.columns
            for cells in [grid.cells[:, index]]
        ]
        self._columns = {each.name: each for each in every if grid.header[each.index] or not each.is_empty}
        self._has_value_column = any(map(names.is_value, self._columns))
        self._unit_column = next((each for each in every if names.is_unit(each.name)), None)
        self._times_repeat = bool(clock.columns) and len(set(clock.labels)) <= 0.7 * len(clock.labels)
        self._tags = {name for name, column in self._columns.items() if self._is_tag(column)}
        self._readings = {name: each for name, each in self._columns.items() if self._holds_readings(each)}
        self._groups = self._group_rows()

    @property
    def is_long(self) -> bool:
        return bool(self._groups)

    def choose(self, wanted: str | Sequence[str] | None, notes: list[str]) -> list[Series]:
        """The `wanted` columns, or sensors of a long table; by default all, if they are plainly one fleet."""
        chosen_columns, chosen_groups = self._look_up(wanted)
        columns = chosen_columns or self._default_columns(notes)
        if not self._groups:
            rows = np.arange(len(self._grid.cells))
            return [self._series(name, self._columns[name], rows) for name in columns]
        series = []
        wordy = []
        for group in chosen_groups or self._groups:
            for name in columns:
                column, rows = self._columns[name], self._groups[group]
                if not chosen_groups and column.is_text(rows):
                    wordy.append(group)
                else:
                    series.append(
                        self._series(f"{group} {name}" if len(columns) > 1 else group, column, rows)
                    )
        if wordy:
            notes.append(f"Left out sensors that give no numbers: {names.listing(wordy)}.")
        return series

    def _is_tag(self, column: _Column) -> bool:
        """Whether the column says who or where, and is no measurement."""
        if names.is_id(column.name) or names.is_coordinate(column.name):
            return True
        if not names.is_label(column.name) or len(self._columns) == 1:
            return False
        whole = bool((column.numbers.values % 1 == 0).all())
        in_context = self._times_repeat or self._has_value_column or any(map(names.is_id, self._columns))
        return column.is_text() or (whole and in_context)

    def _holds_readings(self, column: _Column) -> bool:
        if column.name in self._tags or names.is_remark(column.name) or counts_rows(self._grid, column.index):
            return False
        if names.is_value(column.name):
            return bool(np.isfinite(column.numbers.values).any()) or not column.is_text()
        return not column.is_text() and not tells_time(column.name, column.numbers.values)

    def _group_rows(self) -> dict[str, NDArray[np.intp]]:
        """A long table's rows for each sensor. Nothing, if the table is wide."""
        keys = [column for column in self._columns.values() if self._is_key(column)]
        group = np.zeros(len(self._grid.cells), np.intp)
        used = []
        for column in sorted(keys, key=lambda key: key.name not in self._tags):
            finer = _codes((group * len(group) + self._label_codes(column)).tolist())
            if finer.max() > group.max() and self._tells_more(group, finer, column):
                group = finer
                used.append(column)
        if not used and self._has_value_column and len(self._readings) == 1:
            used = [column for column in keys if column.name in self._tags][:1]
        if not used:
            return {}
        if group.max() >= MAX_COLUMNS:
            raise InputError(f"column {used[0].name!r} names more than the limit of {MAX_COLUMNS:,} sensors")
        groups = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
        labels = (" ".join(str(key.cells[rows[0]]) for key in used).strip() or "unnamed" for rows in groups)
        return dict(zip(names.distinct(labels), groups, strict=True))

    def _label_codes(self, column: _Column) -> NDArray[np.intp]:
        """Spellings such as `North` and `north` are one sensor, unless both have a reading at one time."""
        cells = column.cells.tolist()
        loose = {cell: unicodedata.normalize("NFKC", cell).casefold().rstrip(".") for cell in set(cells)}
        exact = _codes(cells)
        if len(set(loose.values())) == len(loose):
            return exact
        merged = _codes([loose[cell] for cell in cells])
        return merged if self._moments(merged) == self._moments(exact) else exact

    def _moments(self, codes: NDArray[np.intp]) -> int:
        """The number of different pairs of a code and a time."""
        return len(set(zip(codes.tolist(), self._clock.labels, strict=True)))

    def _is_key(self, column: _Column) -> bool:
        if names.is_coordinate(column.name) or names.is_remark(column.name) or column.name in self._readings:
            return False
        return column.name in self._tags or (column.is_text() and bool((column.cells != "").all()))

    def _tells_more(self, group: NDArray[np.intp], finer: NDArray[np.intp], column: _Column) -> bool:
        """Whether one more column tells sensors apart, rather than one sensor's states."""
        if finer.max() + 1 == len(finer) and not self._times_repeat:
            return False
        if column.name in self._tags:
            return True
        takes_turns = len(self._readings) == 1 and not group.any() and (np.diff(finer) != 0).mean() > 0.5
        return self._moments(finer) > 1.3 * self._moments(group) or bool(takes_turns)

    def _look_up(self, wanted: str | Sequence[str] | None) -> tuple[list[str], list[str]]:
        known = [*self._columns, *self._groups]
        items = names.split(wanted, known) if isinstance(wanted, str) else wanted or ()
        clock = [self._grid.name(column) for column in self._clock.columns]
        chosen: dict[str, None] = {}
        for item in items:
            found = [item] if item in self._columns else names.matching(item, known)
            if not found and not names.matching(item, clock):
                sensors = f", and the sensors are {names.listing(list(self._groups))}" if self._groups else ""
                raise InputError(
                    f"{item!r} does not name one column. "
                    f"The columns are {names.listing(list(self._columns))}{sensors}"
                )
            chosen |= dict.fromkeys(found)
        return [name for name in chosen if name in self._columns], [
            name for name in chosen if name in self._groups
        ]

    def _default_columns(self, notes: list[str]) -> list[str]:
        filled = {name: column for name, column in self._readings.items() if not column.is_empty}
        if not filled:
            raise InputError(f"no column holds readings. The columns are {names.listing(self._grid.header)}")
        # An id or a place on every row suggests one device, whose columns are what it measures.
        marks = [
            name
            for name, column in self._columns.items()
            if names.is_coordinate(name) or (names.is_id(name) and not counts_rows(self._grid, column.index))
        ]
        chosen = filled if marks or self._groups else self._readings
        if not self._groups and (others := [name for name in self._columns if name not in chosen]):
            notes.append(f"Left out columns that are not readings: {names.listing(others)}.")
        return list(chosen)

    def _unit(self, column: _Column, rows: NDArray[np.intp] | None = None) -> str:
        if rows is not None and self._groups and self._unit_column:
            return str(self._unit_column.cells[rows[0]])
        return (
            column.numbers.unit
            or names.unit(f"({self._grid.units[column.index]})")
            or names.unit(column.name)
        )

    def _series(self, name: str, column: _Column, rows: NDArray[np.intp]) -> Series:
        unreadable = column.numbers.unreadable[rows]
        if unreadable.any():
            row = int(rows[unreadable.argmax()])
            cell = str(column.cells[row])[:80]
            has_comma = is_number(cell) and "," in cell
            fix = "Say which with --decimal" if has_comma else "Correct it"
            raise Doubt(
                self._grid.why_unreadable(row, column.index, column.numbers),
                "decimal" if has_comma else "missing",
                f"{fix}, or if it means no reading, add: --missing {cell!r}",
            )
        return Series(name, self._unit(column, rows), rows, column.numbers.values[rows])


def _codes(labels: Sequence[object]) -> NDArray[np.intp]:
    """0 for the first label and its repeats, 1 for the next new one, and so on."""
    seen: dict[object, int] = {}
    return np.array([seen.setdefault(label, len(seen)) for label in labels], np.intp)


def unlike(series: Sequence[Series]) -> bool:
    """Whether the names or the units show more than one quantity."""
    kinds = [(names.quantity(each.name), each.unit or names.unit(each.name)) for each in series]
    return any(len(set(part) - {""}) > 1 for part in zip(*kinds, strict=True))
