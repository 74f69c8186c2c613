"""A wall clock for other processes, set through libfaketime."""

from pathlib import Path

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class WallClock:
    """Processes that start with `environment` have a wall clock that is `error_s` out."""

    def __init__(self, folder, error_s=0):
        self._file = folder / "faketime"
        self.environment = {
            "LD_PRELOAD": str(LIBRARY),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # That workaround ends timed waits early, which slows Python's threads by whole seconds.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        }
        self.set(error_s)

    def set(self, error_s):
        self.error_s, new = error_s, self._file.with_suffix(".new")
        new.write_text(f"{error_s:+d}\n")
        new.replace(self._file)
