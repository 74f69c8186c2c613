"""Sending estimates on to other systems."""
