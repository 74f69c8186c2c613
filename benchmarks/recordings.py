"""The public recordings. Those that guided the design are always reported apart from the others."""

from pathlib import Path

from hushwire.arrays import Floats
from hushwire.tables import read_recording

FOLDERS = {"guiding": ".", "held-out": "held-out"}


def recordings(data: Path, kind: str) -> dict[str, dict[str, Floats]]:
    """For each set that has any, the values of its "fleets" or "devices" by name."""
    paths = {label: sorted((data / folder / kind).glob("*.csv")) for label, folder in FOLDERS.items()}
    return {
        label: {path.stem: read_recording(path).values for path in own} for label, own in paths.items() if own
    }
