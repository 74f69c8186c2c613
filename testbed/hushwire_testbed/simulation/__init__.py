"""The real cores under seeded faults, with the promises of events mode checked against the true readings."""

from hushwire_testbed.simulation.promises import Broken
from hushwire_testbed.simulation.scenario import simulate

__all__ = ["Broken", "simulate"]
