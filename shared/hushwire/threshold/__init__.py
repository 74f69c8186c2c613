"""Learning the threshold at which a sensor speaks, from its own zero-centred samples."""

from hushwire.threshold.batch import Method, learn, learn_binned
from hushwire.threshold.online import Learner
from hushwire.threshold.ring import Ring

__all__ = ["Learner", "Method", "Ring", "learn", "learn_binned"]
