"""The estimate of one window from its sums."""

from hushwire.sums import decode_sums
from hushwire_fusion.sums.job import Job, WindowEstimate


def estimate(job: Job, time_limit_s: float = 2.0) -> WindowEstimate:
    """The window's mean at every slot, with the spread of the sums as its error."""
    sums, slots = decode_sums(job.payloads), job.rows.shape[1]
    values, stderr = (float(sums.mean()),) * slots, (float(sums.std()),) * slots
    return WindowEstimate(
        job.window, values, stderr, False, "only the mean is estimated", job.packets, job.expected
    )
