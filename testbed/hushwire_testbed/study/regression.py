"""The error of shuffled regression against SNR, after the AIEM paper of Peng and others."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hushwire.arrays import Floats
from hushwire_fusion import aiem, weights
from hushwire_testbed.study.exhibit import OURS, PAPERS, TRUTH, VARIANT, Exhibit

UNKNOWNS = 4
SENSORS = 500
SNRS_DB = (10, 20, 30, 40, 50, 60)


class Scheme(NamedTuple):
    """With no `method`, packets carry headers and least squares knows every sender."""

    name: str
    colour: str
    designed: bool
    method: str | None


SCHEMES = (
    Scheme("paper's AIEM, Gaussian weights", PAPERS, designed=False, method="paper"),
    Scheme("hushwire, Gaussian weights", VARIANT, designed=False, method="default"),
    Scheme("hushwire, its own weights", OURS, designed=True, method="default"),
    Scheme("senders known, Gaussian weights", TRUTH, designed=False, method=None),
)


def exhibits(rng: np.random.Generator, runs: int) -> Iterator[Exhibit]:
    outcomes = np.array([[_trial(rng, snr_db) for _ in range(runs)] for snr_db in SNRS_DB])
    errors, trusted = outcomes.transpose(3, 2, 0, 1)
    exhibit = Exhibit("aiem-error", f"AIEM: error against SNR, {UNKNOWNS} unknowns and {SENSORS} sensors", 2)
    for title, summary in (("median", np.median(errors, axis=2)), ("mean", errors.mean(axis=2))):
        axes = exhibit.panel(
            title=f"{title} of {runs} runs", xlabel="SNR, dB", ylabel="error, %", yscale="log"
        )
        for scheme, curve in zip(SCHEMES, summary, strict=True):
            axes.plot(SNRS_DB, curve, "o-" if scheme.method else "--", color=scheme.colour, label=scheme.name)
        _tabulate(exhibit, f"The {title} of ‖x̂ − x‖ / ‖x‖, in %.", summary)
    _tabulate(exhibit, "Answers marked as trusted, in %.", 100 * trusted.mean(axis=2))
    yield exhibit


def _trial(rng: np.random.Generator, snr_db: float) -> list[tuple[float, bool]]:
    """Each scheme's error in percent, and whether it trusted its answer, on the same signal and noise."""
    x, noise = rng.standard_normal(UNKNOWNS), rng.standard_normal(SENSORS)
    gaussian, order = rng.standard_normal((SENSORS, UNKNOWNS)), rng.permutation(SENSORS)
    outcomes = []
    for scheme in SCHEMES:
        A = weights.design(SENSORS, UNKNOWNS) if scheme.designed else gaussian
        y = A @ x + noise * np.sqrt(np.mean((A @ x) ** 2) / 10 ** (snr_db / 10))
        if scheme.method is None:
            estimate, trusted = np.linalg.lstsq(A, y)[0], True
        else:
            solution = aiem.solve(A, y[order], method=scheme.method)
            estimate, trusted = solution.x, solution.trusted
        outcomes.append((float(100 * np.linalg.norm(estimate - x) / np.linalg.norm(x)), trusted))
    return outcomes


def _tabulate(exhibit: Exhibit, caption: str, values: Floats) -> None:
    rows = [
        (f"{snr} dB", *(f"{value:.3g}" for value in row)) for snr, row in zip(SNRS_DB, values.T, strict=True)
    ]
    exhibit.table(caption, ["SNR", *(scheme.name for scheme in SCHEMES)], rows)
