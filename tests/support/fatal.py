"""A solver for the worker process to import."""

import os

from hushwire_fusion.sums.estimator import estimate


def fatal_on_window_2(job):
    return os._exit(1) if job.window == 2 else estimate(job)
