"""Shuffled regression problems for the solver's tests."""

import numpy as np


def shuffled(rng, A, x, noise):
    return rng.permutation(A @ x + rng.normal(0, noise, len(A)))


def gaussian_problem(seed, m, n, snr_db=40):
    rng = np.random.default_rng(seed)
    A, x = rng.normal(size=(m, n)), rng.normal(size=n)
    return A, x, shuffled(rng, A, x, np.linalg.norm(x) * 10 ** (-snr_db / 20))


def error(solution, x):
    return np.linalg.norm(solution.x - x) / np.linalg.norm(x)


def stderrs_off(solution, x):
    return np.linalg.norm(solution.x - x) / np.linalg.norm(solution.stderr)
