"""Shuffled regression when A is a few distinct rows, each shared by several sensors."""

from hushwire_fusion.aiem.shared_rows.solver import ROWS_PER_UNKNOWN, SharedRows, prepare

__all__ = ["ROWS_PER_UNKNOWN", "SharedRows", "prepare"]
