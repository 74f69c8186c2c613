"""AIEM as published: all roots of the power-sum system, and then EM."""
