"""The symmetric kernel density estimate, f(x) = mean over samples of [N(x; xₖ, h²) + N(x; −xₖ, h²)] / 2.

Its tails have closed forms, so the density itself is never evaluated.
"""

import math

import numpy as np

from hushwire.arrays import Floats

MAX_RATIO = 1e20
"""A sample further out than this many thresholds counts as this far, which keeps its square finite."""

REACH = 8
"""Bandwidths beyond which a kernel's tail, 6e-16, is lost in rounding."""

# numpy has no erfc, so the normal tail is expanded about tabulated points.
_STEPS = 64
_NORMAL_TAIL = np.array(
    [math.erfc(step / _STEPS / math.sqrt(2)) / 2 for step in range(-REACH * _STEPS, REACH * _STEPS + 1)]
)
_SIDES = np.array([[1.0], [-1.0]])


def tails(ratios: Floats, width: float) -> tuple[Floats, Floats]:
    """P(|Y| ≥ 1) and E[Y²; |Y| ≥ 1] for Y ~ N(u, c²), at each u = |x| / δ in `ratios`, with c = h / δ.

    With z = (1 − u) / c, the upper side holds Q(z) of the mass and (u² + c²) Q(z) + c (u + 1) φ(z) of the
    energy. The lower side is the upper side of −u.
    """
    u = _SIDES * ratios
    mass, density = _normal((1 - u) / width)
    share = mass[0] + mass[1]
    edge = (u + 1) * density
    return share, (ratios * ratios + width * width) * share + width * (edge[0] + edge[1])


def _normal(z: Floats) -> tuple[Floats, Floats]:
    """The standard normal tail Q(z), within 1e-9, and density φ(z)."""
    z = np.minimum(np.maximum(z, -REACH), REACH)
    nearest = np.rint(z * _STEPS)
    d = z - nearest / _STEPS
    square = z * z
    density = np.exp(-0.5 * square) / math.sqrt(2 * math.pi)
    between = density * d * (1 + d * (z / 2 + d * (square - 1) / 6))
    return _NORMAL_TAIL[nearest.astype(np.intp) + REACH * _STEPS] - between, density


def paper_bandwidth(samples: Floats) -> float:
    """The normal reference rule, 1.06 M^(−1/5) min(σ, IQR / 1.34).

    The interquartile range of a quantised sensor is often zero; σ then stands alone.
    """
    largest = float(np.abs(samples).max())
    scaled = samples / largest
    sigma = math.sqrt(scaled @ scaled / max(scaled.size - 1, 1))
    lower, upper = np.percentile(scaled, [25, 75])
    spread = min(sigma, float(upper - lower) / 1.34) or sigma
    return 1.06 * math.pow(scaled.size, -1 / 5) * spread * largest


def relative_bandwidth(count: float, smoothing: float) -> float:
    """The default bandwidth as a fraction of the threshold: smoothing × M^(−1/3), and at most 1/6.

    The cost depends on integrals of the density, for which the right rate is M^(−1/3) and not the M^(−1/5)
    that suits drawing it. Measuring against the threshold needs no estimate of spread, so outliers and ties
    cannot upset it. M is rounded up to a power of two, so a filling buffer rarely needs a new kernel.
    """
    return min(1 / 6, smoothing * math.pow(2, -int(count).bit_length() / 3))
