"""The estimate of one window: its shape where the sums determine it, and otherwise its mean."""

import functools
import math

import numpy as np

from hushwire.arrays import Floats
from hushwire.errors import InputError
from hushwire.protocol.sums import SUM_PRECISION, decode_sums
from hushwire_fusion.aiem import Solution, Solver
from hushwire_fusion.records import Job, WindowEstimate
from hushwire_fusion.sums.level import Level, level_of, movement

DEFAULT_TIME_LIMIT_S = 1.0
DEFAULT_MOVEMENT = 0.05
"""The movement assumed, as a part of the level, when neither earlier windows nor the rows can tell."""
HIDDEN = "the window's shape is lost in the differences between sensors"
FLOODED = "far more packets arrived than the fleet has sensors"
HIDDEN_STDERR = 0.6
"""Of a hidden shape's RMS. No slot of four is more than √3 times that from the mean: three of these."""


def estimate(job: Job, time_limit_s: float = DEFAULT_TIME_LIMIT_S) -> WindowEstimate:
    """Solve one window. It has no values with no packets or far too many, or weights that reveal nothing."""
    sums = decode_sums(job.payloads)
    values, stderr, reason = _signal(job, sums[np.isfinite(sums)], time_limit_s)
    stderr = np.sqrt(stderr**2 + job.offset_stderr**2 + (SUM_PRECISION * values) ** 2)
    return WindowEstimate(
        job.window,
        tuple(values.tolist()),
        tuple(stderr.tolist()),
        not reason,
        reason,
        job.packets,
        job.expected,
    )


def _signal(job: Job, sums: Floats, time_limit_s: float) -> tuple[Floats, Floats, str]:
    """Values, standard errors, and any reason not to trust them."""
    slots, gain = job.rows.shape[1], job.gain
    if not len(sums):
        return np.empty(0), np.empty(0), "no packet arrived"
    if job.flooded:
        return np.empty(0), np.empty(0), FLOODED
    if not gain:
        return _without_a_mean(job, sums, time_limit_s)

    level = level_of(sums / gain, job.expected)
    if job.rows.shape == (1, 1):
        return np.array([level.mean]), np.hypot([level.spread / math.sqrt(len(sums))], level.doubt), ""

    solution, reason = _solve(job, sums, time_limit_s) if job.promising else (None, HIDDEN)
    if solution and not reason:
        # In a full set every packet is a sensor's, so any that the fit left out still move the mean.
        fitted = job.counts @ job.rows @ solution.x / (job.expected * gain)
        left_out = level.mean - fitted if len(sums) == job.expected else 0.0
        return solution.x, np.hypot(solution.stderr, left_out), ""
    return (
        np.full(slots, level.mean),
        np.full(slots, math.hypot(_likely_movement(job, level), level.doubt)),
        reason,
    )


def _without_a_mean(job: Job, sums: Floats, time_limit_s: float) -> tuple[Floats, Floats, str]:
    """Weights such as the paper's leave no mean to fall back on, so a doubtful answer may be anything."""
    solution, reason = _solve(job, sums, time_limit_s)
    if solution is None:
        return np.empty(0), np.empty(0), reason
    stderr = np.full_like(solution.x, np.abs(solution.x).max()) if reason else solution.stderr
    return solution.x, stderr, reason


def _solve(job: Job, sums: Floats, time_limit_s: float) -> tuple[Solution | None, str]:
    """The solver's answer, if it can give one, and any reason to doubt it."""
    groups, slots = job.rows.shape
    if groups < slots or np.linalg.matrix_rank(job.rows) < slots:
        return None, "the fleet is too small for its window"
    if len(sums) <= slots:
        return None, "too few packets arrived"
    try:
        solver = _prepared(np.repeat(job.rows, job.counts, axis=0).tobytes(), slots)
        # Power sums need every packet.
        method = job.method if len(sums) == job.expected else "default"
        solution = solver.solve(sums, method=method, time_limit_s=time_limit_s)
    except InputError as error:
        return None, str(error)
    return solution, solution.reason or ""


@functools.lru_cache(maxsize=8)
def _prepared(weights: bytes, slots: int) -> Solver:
    return Solver(np.frombuffer(weights).reshape(-1, slots))


def _likely_movement(job: Job, level: Level) -> float:
    """The RMS distance of the slots from their mean, as far as that can be told without solving."""
    slots, visibility = job.rows.shape[1], _visibility(job)
    if not len(job.recent_levels):
        # A fleet's first window. Three times this is about the largest shape that its scatter could hide.
        scatter = 0.75 * (level.typical or level.spread)
        return scatter if visibility else max(scatter, DEFAULT_MOVEMENT * abs(level.mean))
    moved = movement(np.append(job.recent_levels, level.mean), slots)
    if not visibility:
        return moved
    # A shape that leaves the means alone still spreads the sums, and none spreads them more than they are.
    return min(max(moved, HIDDEN_STDERR * job.shape_spread / visibility), level.spread / visibility)


def _visibility(job: Job) -> float:
    """The least spread that a shape of RMS 1 gives the sums. Zero if some shape gives none."""
    slots = job.rows.shape[1]
    if slots == 1 or len(job.rows) < slots or job.packets <= slots:
        return 0.0
    covariance = np.cov(job.rows.T, fweights=job.counts, ddof=0) / job.gain**2
    weakest = np.linalg.eigvalsh(covariance)[1]  # the least of all may belong to the level
    return math.sqrt(slots * max(weakest, 0))
