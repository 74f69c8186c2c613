"""Tables as people save them, read as a fleet's recording or as a matrix.

What is assumed or left out is said in `Recording.notes`. What cannot be told from the file raises
`Doubt`, an `InputError` with the line, the cell and the option that settles it.
"""

from typing import TYPE_CHECKING

from hushwire.tables.doubt import Doubt
from hushwire.tables.matrix import read_matrix

if TYPE_CHECKING:
    from hushwire.tables.recording import Recording, read_recording

__all__ = ["Doubt", "Recording", "read_matrix", "read_recording"]


def __getattr__(name: str) -> object:
    """Recordings need pandas, which is slow to import, and most matrices do not."""
    if name not in __all__:
        raise AttributeError(name)
    from hushwire.tables import recording

    return getattr(recording, name)
