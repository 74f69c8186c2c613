"""Measurements, each beside its peer or baseline in the same run."""
