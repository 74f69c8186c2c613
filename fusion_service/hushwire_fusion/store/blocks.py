"""A block: up to some thousands of one sensor's readings at one period, packed by pcodec.

    block    column × 6
    column   size:u32  bytes

The columns are the steps from slot to slot, the kinds, the values of those entries that have one, the bounds,
the deadbands and the clocks. A column of equal numbers is just that number, with a size of zero. All are
little-endian. A slot has several entries if several clocks gave it one.
"""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pcodec import ChunkConfig, standalone

from hushwire_fusion.series import Kind, Series, slot_of, slots_us

MOST_ENTRIES = 16_384

_COUNT = struct.Struct("<I")
_TYPES = "<i8", "<u2", "<f8", "<f8", "<f8", "<i8"


class BlockRow(NamedTuple):
    """A sensor's blocks never overlap."""

    sensor: int
    last_us: int
    first_us: int
    period_s: float
    entries: int
    payload: bytes


def pack(sensor: int, series: Series) -> Iterator[BlockRow]:
    # A time is in one block, which has one period. Of entries that clash so, only the first period's stay.
    series = series.take(series.period_s == series.period_s[np.searchsorted(series.time_us, series.time_us)])
    changes = (np.flatnonzero(np.diff(series.period_s)) + 1).tolist()
    for start, end in zip([0, *changes], [*changes, series.size], strict=True):
        cuts = np.unique(np.searchsorted(series.time_us, series.time_us[start:end:MOST_ENTRIES]))
        for first, stop in pairwise([*cuts.tolist(), end]):
            part = series.take(slice(first, stop))
            times, period_s = part.time_us, float(part.period_s[0])
            steps = np.diff(np.rint(times / 1e6 / period_s).astype(np.int64))
            columns: tuple[NDArray[Any], ...] = (
                steps,
                part.kind,
                part.value[part.kind <= Kind.HELD],
                part.bound,
                part.deadband,
                part.clock,
            )
            payload = b"".join(map(_pack_column, columns, _TYPES))
            yield BlockRow(sensor, int(times[-1]), int(times[0]), period_s, part.size, payload)


def unpack(block: BlockRow) -> Series:
    rest = memoryview(block.payload)

    def column(kind: str, count: int) -> NDArray[Any]:
        nonlocal rest
        (size,) = _COUNT.unpack_from(rest)
        end = _COUNT.size + (size or np.dtype(kind).itemsize)
        data, rest = bytes(rest[_COUNT.size : end]), rest[end:]
        return (
            np.asarray(standalone.simple_decompress(data))
            if size
            else np.frombuffer(data, kind).repeat(count)
        )

    entries = block.entries
    slots = slot_of(block.first_us, block.period_s) + np.cumsum(np.append(0, column(_TYPES[0], entries - 1)))
    kinds, values = column(_TYPES[1], entries), np.full(entries, np.nan)
    read = kinds <= Kind.HELD
    values[read] = column(_TYPES[2], int(read.sum()))
    times = slots_us(slots, block.period_s) - (kinds == Kind.STOPPED)
    bounds, deadbands, clocks = (column(kind, entries) for kind in _TYPES[3:])
    return Series(times, np.full(entries, block.period_s), kinds, values, bounds, deadbands, clocks)


def _pack_column(values: NDArray[Any], kind: str) -> bytes:
    values = np.ascontiguousarray(values if len(values) else [0], kind)
    bits = values.view(f"u{values.itemsize}")  # so that NaN equals NaN
    if (bits == bits[0]).all():
        return _COUNT.pack(0) + values[:1].tobytes()
    packed: bytes = standalone.simple_compress(values, ChunkConfig())
    return _COUNT.pack(len(packed)) + packed
