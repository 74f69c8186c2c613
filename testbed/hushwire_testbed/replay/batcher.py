"""The rival that keeps every reading: it sends all that it has read, at a fixed interval.

Its readings are coded as tightly as hushwire's own, with no forecast. The receiver holds the last one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hushwire.arrays import Floats
from hushwire.protocol import costs
from hushwire.protocol.runs import MOST_SLOTS, encode_run, runs_of
from hushwire_testbed.replay.baselines import Baseline
from hushwire_testbed.rivals import MESSAGE_BYTES

SAMPLED_READINGS = 10_000
"""A long recording's messages are priced by coding a sample of about this size."""
_FEWEST_SAMPLED = 20
_HEAD_BYTES = MESSAGE_BYTES - costs.wire_bytes("", 0)


class Batcher(NamedTuple):
    live: Baseline
    wire_bytes: int
    interval_slots: float


def batcher(values: Floats, resolutions: Sequence[float | None], wire_bytes: int, *, device: bool) -> Batcher:
    """At the interval that spends `wire_bytes`, or at every slot if that costs less."""
    slots, senders = len(values), 1 if device else int(np.isfinite(values).any(axis=0).sum())
    batches = min(slots, max(2, wire_bytes // (senders * MESSAGE_BYTES)))
    tried = {batches: _traffic(values, resolutions, batches, device)}
    while tried[batches][1] > wire_bytes and batches > 2:
        batches = max(2, batches // 2)
        tried[batches] = _traffic(values, resolutions, batches, device)
    while tried[batches][1] < wire_bytes and max(tried) == batches < slots:  # gaps cost nothing
        batches = min(slots, 2 * batches)
        tried[batches] = _traffic(values, resolutions, batches, device)
    # Between two intervals, each further message adds the same overhead.
    counts = sorted(tried)
    batches = round(np.interp(wire_bytes, [tried[count][1] for count in counts], counts))
    messages, spent = tried.get(batches) or _traffic(values, resolutions, batches, device)
    known, rows, ends = np.isfinite(values), np.arange(slots), _ends(slots, batches)
    latest = np.maximum.accumulate(np.where(known, rows[:, None], 0))
    heard = latest[ends[np.searchsorted(ends, rows, side="right") - 1]]
    held = np.where(known, np.take_along_axis(values, heard, axis=0), np.nan)
    return Batcher(Baseline(held, messages), spent, max(slots - 1, 1) / max(batches - 1, 1))


def _ends(slots: int, batches: int) -> NDArray[np.int64]:
    """The slots in which it sends, from the first to the last."""
    return np.linspace(0, slots - 1, batches).round().astype(np.int64)


def _traffic(
    values: Floats, resolutions: Sequence[float | None], batches: int, device: bool
) -> tuple[int, int]:
    """Messages and wire bytes. A batch with no reading is not sent."""
    ends = _ends(len(values), batches) + 1
    starts = np.concatenate([[0], ends[:-1]])
    filled = np.logical_or.reduceat(np.isfinite(values), starts)
    messages = np.argwhere(filled.any(axis=1, keepdims=True) if device else filled)
    wanted = max(_FEWEST_SAMPLED, math.ceil(len(messages) * SAMPLED_READINGS / np.isfinite(values).sum()))
    sample = np.random.default_rng(0).permutation(len(messages))[:wanted]
    sizes = []
    for batch, sender in messages[sample].tolist():
        payload_bytes = sum(
            len(encode_run(run))
            for column in (range(values.shape[1]) if device else [sender])
            for start in range(starts[batch], ends[batch], MOST_SLOTS)
            for run in runs_of(values[start : ends[batch], column][:MOST_SLOTS].tolist(), resolutions[column])
        )
        sizes.append(costs.wire_bytes("", _HEAD_BYTES + payload_bytes))
    return len(messages), round(len(messages) * sum(sizes) / len(sizes))
