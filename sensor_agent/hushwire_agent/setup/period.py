"""How often a device can be read, if its data plan is to carry exact history."""

import math
from random import Random

from hushwire.cli import DEFAULT_PERIOD_S
from hushwire_agent.config import AgentConfig
from hushwire_agent.core.agent import Agent

READING_BITS = 16
"""What a noisy reading may take on the wire. A steady one takes much less."""


def exact_readings_per_s(config: AgentConfig) -> float:
    """Of all its sensors together. Beyond this, the plan may have to coarsen their history."""
    plan = Agent(config.setup, Random(), 0, 0).plan
    return plan.history_bits_per_s / READING_BITS if plan else math.inf


def suitable_period_s(config: AgentConfig) -> float:
    """The default period if the plan carries it, or else the fewest whole minutes that it does."""
    shortest_s = len(config.sensors) / exact_readings_per_s(config)
    return DEFAULT_PERIOD_S if shortest_s <= DEFAULT_PERIOD_S else 60 * math.ceil(shortest_s / 60)
