"""Sums mode in the service: who has which row, the open windows, and the estimate of each closed one."""
