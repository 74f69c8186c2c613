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


def _turn(n, parts):
    angle, turn = 2 * np.pi / parts, np.eye(n)
    turn[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    return turn


SYMMETRIES = {
    "swap": lambda n: np.eye(n)[[1, 0, *range(2, n)]],
    "reversal": lambda n: np.eye(n)[::-1],
    "one sign": lambda n: np.diag([-1.0] + [1.0] * (n - 1)),
    "all signs": lambda n: -np.eye(n),
    "cycle of columns": lambda n: np.roll(np.eye(n), 1, axis=0),
    "quarter turn": lambda n: _turn(n, 4),
    "fifth of a turn": lambda n: _turn(n, 5),
}


def nearly_symmetric(rng, rows, symmetry, distance):
    """The rows and all their images under a map of the columns, each then moved at random."""
    images = [rows]
    while not np.allclose(images[-1] @ symmetry, rows):
        images.append(images[-1] @ symmetry)
    A = np.vstack(images)
    return A + rng.normal(0, distance, A.shape)
