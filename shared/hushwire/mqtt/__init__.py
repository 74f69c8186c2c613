"""Connecting to the broker, and staying connected."""
