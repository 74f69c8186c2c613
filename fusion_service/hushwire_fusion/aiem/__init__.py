"""Shuffled linear regression: recover x from the values of A x + noise, received in no known order."""

from hushwire_fusion.aiem.inputs import MAX_ROWS, MAX_UNKNOWNS
from hushwire_fusion.aiem.solution import Solution
from hushwire_fusion.aiem.solver import DEFAULT_TIME_LIMIT_S, METHODS, Solver, roots, solve

__all__ = [
    "DEFAULT_TIME_LIMIT_S",
    "MAX_ROWS",
    "MAX_UNKNOWNS",
    "METHODS",
    "Solution",
    "Solver",
    "roots",
    "solve",
]
