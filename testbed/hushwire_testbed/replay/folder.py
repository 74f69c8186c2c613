"""The folder that a replay writes to."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hushwire.errors import InputError

FILES = (
    "live.csv",
    "history.csv",
    "bound.csv",
    "signal.csv",
    "trusted.csv",
    "traffic.csv",
    "report.json",
    "report.html",
)


class Folder:
    """Refuses at once a folder in which a result would replace the file to `keep`."""

    def __init__(self, path: Path, keep: Path) -> None:
        self.path = path
        for name in FILES:
            if keep.exists() and (path / name).exists() and keep.samefile(path / name):
                raise InputError(f"writing {path / name} would overwrite the input. Choose another --out")

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create {self.path}: {error.strerror}. Choose another --out") from error

    def write_text(self, name: str, text: str) -> None:
        (self.path / name).write_text(text, encoding="utf-8", errors="replace")

    def write_table(
        self, name: str, header: Sequence[str], times: Sequence[str] | None, values: NDArray[np.number]
    ) -> None:
        """Numbers are written so that they read back exactly; NaN is an empty cell."""
        with (self.path / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(_as_text, header))
            for slot, row in enumerate(values):
                cells = [value if value == value else None for value in row.tolist()]
                writer.writerow(cells if times is None else [_as_text(times[slot]), *cells])


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula. A signed number is no formula."""
    if not cell.startswith(("=", "+", "-", "@")):
        return cell
    try:
        float(cell)
    except ValueError:
        return "'" + cell
    return cell
