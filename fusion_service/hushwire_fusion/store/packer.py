"""Moving runs into blocks, a sensor at a time, in the owner's own transactions.

A sensor's latest run stays, since it holds the forecast. New readings are joined to the blocks that they
overlap, and to the one before while that is not much larger. So blocks grow by doubling, and a reading is
packed only a few times.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
from sqlalchemy import BigInteger, Connection, bindparam, delete, func, select

from hushwire_fusion import series
from hushwire_fusion.series import RunRow, Series
from hushwire_fusion.store import bulk
from hushwire_fusion.store.blocks import MOST_ENTRIES, BlockRow, pack, unpack
from hushwire_fusion.store.schema import blocks, may_be_live, runs

DUE_RUNS = 32
SLOTS_PER_RUN = 16
"""A long run counts as one more for each so many slots."""
MOST_RUNS = 2048
MOST_SLOTS = 200_000
"""These two keep each step short."""

_START, _END = bindparam("start", type_=BigInteger), bindparam("end", type_=BigInteger)
_RUNS = runs.c.fleet == bindparam("of_fleet"), runs.c.sensor == bindparam("of_sensor")
_BLOCKS = blocks.c.fleet == bindparam("of_fleet"), blocks.c.sensor == bindparam("of_sensor")
_LATEST = select(func.max(runs.c.last_us)).where(*_RUNS, runs.c.last_us <= _END).correlate(None)
_LATEST = _LATEST.where(may_be_live(bindparam("of_fleet")))
_DUE = (
    select(runs.c.last_us, runs.c.first_us, runs.c.period_s, runs.c.payload, runs.c.clock)
    .where(*_RUNS)
    .order_by(runs.c.last_us, runs.c.sent_us, runs.c.first_us)
)
_SETTLED = _DUE.where(runs.c.last_us < _LATEST.scalar_subquery()).limit(MOST_RUNS)
_ENDING_AT = _DUE.where(runs.c.last_us == _END)
_COLUMNS = select(*blocks.c[BlockRow._fields]).where(*_BLOCKS)
_OVERLAPPING = _COLUMNS.where(blocks.c.last_us >= _START, blocks.c.first_us <= _END).order_by(
    blocks.c.last_us
)
_BEFORE = _COLUMNS.where(blocks.c.last_us < _START).order_by(blocks.c.last_us.desc()).limit(1)
_CLEAR_RUNS = delete(runs).where(*_RUNS, runs.c.last_us <= _END)
_CLEAR_BLOCKS = delete(blocks).where(*_BLOCKS, blocks.c.last_us.between(_START, _END))


class Packer:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unpacked: dict[int, Counter[int]] = {}
        self._due: dict[tuple[int, int], None] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._due)

    def note(self, fleet: int, counts: Iterable[tuple[int, float]]) -> None:
        """Count more runs for these sensors."""
        unpacked = self._unpacked.setdefault(fleet, Counter())
        for sensor, count in counts:
            unpacked[sensor] += int(count)
            if unpacked[sensor] >= DUE_RUNS:
                self._due[fleet, sensor] = None

    def note_rows(self, fleet: int, rows: Iterable[RunRow]) -> None:
        scale = 1e6 * SLOTS_PER_RUN
        self.note(fleet, ((r.sensor, 1 + (r.last_us - r.first_us) / (r.period_s * scale)) for r in rows))

    def work(self, owned: Iterable[int], now: float, length_s: float) -> None:
        """Pack for about so long, beginning with the sensors that have been due longest."""
        fleets, deadline = set(owned), time.monotonic() + length_s
        while self._due and time.monotonic() < deadline:
            del self._due[key := next(iter(self._due))]
            del self._unpacked[key[0]][key[1]]
            if key[0] in fleets and self._pack(*key, round(now * 1e6)):
                self.note(key[0], [(key[1], DUE_RUNS)])

    def _pack(self, fleet: int, sensor: int, now_us: int) -> bool:
        """True if there is more to do for this sensor."""
        execute, named = self._connection.execute, {"of_fleet": fleet, "of_sensor": sensor}
        found = execute(_SETTLED, named | {"end": now_us}).all()
        slots, taken = 0.0, list[tuple[int, float, bytes, int]]()
        for last_us, first_us, period_s, payload, clock in found:
            if slots > MOST_SLOTS and last_us > taken[-1][0]:
                break
            slots += (last_us - first_us) / 1e6 / period_s
            taken.append((last_us, period_s, payload, clock))
        if not taken:
            return False
        up_to = named | {"end": taken[-1][0]}
        if len(taken) == MOST_RUNS:  # more may end in the last slot than were read
            taken += ((r.last_us, r.period_s, r.payload, r.clock) for r in execute(_ENDING_AT, up_to))
        new = series.from_runs(taken)
        span = named | {"start": int(new.time_us[0]), "end": int(new.time_us[-1])}
        old = [BlockRow(*row) for row in execute(_OVERLAPPING, span)]
        for part, touched in _stretches(new, old):
            self._repack(fleet, sensor, part, touched)
        execute(_CLEAR_RUNS, up_to)
        return len(found) == MOST_RUNS or len(taken) < len(found)

    def _repack(self, fleet: int, sensor: int, new: Series, old: list[BlockRow]) -> None:
        execute, named = self._connection.execute, {"of_fleet": fleet, "of_sensor": sensor}
        entries = new.size + sum(block.entries for block in old)
        while True:
            before = execute(
                _BEFORE, named | {"start": old[0].last_us if old else int(new.time_us[0])}
            ).first()
            if before is None or before.entries > min(2 * entries, MOST_ENTRIES - entries):
                break
            old.insert(0, BlockRow(*before))
            entries += before.entries
        if old:
            execute(_CLEAR_BLOCKS, named | {"start": old[0].last_us, "end": old[-1].last_us})
        packed = list(pack(sensor, series.merged([*map(unpack, old), new])))
        bulk.insert(self._connection, blocks, fleet, packed, replace=True)


def _stretches(new: Series, old: list[BlockRow]) -> Iterator[tuple[Series, list[BlockRow]]]:
    """New entries with the blocks that they fall in, cut at every block that gets none.

    So one late run from long ago does not have all the blocks since then packed again.
    """
    start, touched = 0, list[BlockRow]()
    for block in old:
        first, stop = np.searchsorted(new.time_us, [block.first_us, block.last_us + 1]).tolist()
        if first < stop:
            touched.append(block)
        elif start < first:
            yield new.take(slice(start, first)), touched
            start, touched = first, []
    yield new.take(slice(start, None)), touched
