"""AIEM as published: Peng, Song, Tsakiris, Choi, Kneip and Shi, "Algebraically-Initialized
Expectation Maximization for Header-Free Communication"."""

import time

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion.aiem.basis import Basis
from hushwire_fusion.aiem.paper.polynomials import Complexes

_MAX_STEPS = 1000


def most_suitable(basis: Basis, packets: Floats, roots: Complexes, deadline: float) -> Floats:
    """Equations 10 and 11: the real part whose sorted predictions are nearest the sorted packets."""
    best, least = np.zeros(basis.n), np.inf
    for u in roots.real[np.isfinite(roots).all(axis=1)]:
        misfit = np.sort(basis.rows @ u) - packets
        if (cost := misfit @ misfit) < least:
            best, least = u, cost
        if time.monotonic() > deadline:
            break
    return best


def expectation_maximization(basis: Basis, packets: Floats, u: Floats, deadline: float) -> Floats:
    """Equations 12 and 13: match by sorting and solve least squares, until nothing changes."""
    matched, shares = basis.rows.take((basis.rows @ u).argsort(), axis=0), packets / basis.m
    for _ in range(_MAX_STEPS):
        previous, u = u, shares @ matched
        if (u == previous).all() or time.monotonic() > deadline:
            break
        # The last order is nearly right, which the stable sort exploits.
        matched = matched.take((matched @ u).argsort(kind="stable"), axis=0)
    return u
