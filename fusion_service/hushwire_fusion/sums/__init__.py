"""Sums mode in the service: who has which row, the open windows, and the estimate of each closed one."""

from hushwire_fusion.sums.estimator import estimate
from hushwire_fusion.sums.job import Job, WindowEstimate
from hushwire_fusion.sums.windows import Windows

__all__ = ["Job", "WindowEstimate", "Windows", "estimate"]
