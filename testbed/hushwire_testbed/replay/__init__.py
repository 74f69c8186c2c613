"""A recording through the real cores, scored beside the usual ways of sending less."""

from hushwire_testbed.replay.folder import Folder
from hushwire_testbed.replay.runner import run
from hushwire_testbed.replay.trial import trial_of
from hushwire_testbed.replay.wording import as_text

__all__ = ["Folder", "as_text", "run", "trial_of"]
