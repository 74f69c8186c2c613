"""One result of the study: a figure, and the numbers behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers.
OURS, PAPERS, RIVAL, VARIANT, TRUTH = "#0072b2", "#d55e00", "#cc79a7", "#009e73", "black"


@dataclass
class Exhibit:
    name: str
    title: str
    panels: int = 1
    figure: Figure = field(init=False)
    _tables: list[str] = field(init=False, default_factory=list)

    def __post_init__(self) -> None:
        self.figure = Figure(figsize=(4.5 + 3 * self.panels, 4.8), layout="constrained")
        self.figure.suptitle(self.title)

    def panel(self, **settings: object) -> Axes:
        """The next axes from the left. Panels share a legend and a vertical scale."""
        made = self.figure.axes
        axes = self.figure.add_subplot(1, self.panels, len(made) + 1, sharey=made[0] if made else None)
        axes.set(**settings)
        axes.grid(alpha=0.25)
        return axes

    def table(self, caption: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
        lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
        self._tables.append("\n".join([f"{caption}\n", *lines, ""]))

    def markdown(self) -> str:
        return "\n".join([f"## {self.title}\n", *self._tables])

    def save(self, folder: Path) -> Path:
        marks = {
            label: mark
            for axes in self.figure.axes
            for mark, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        columns = len(marks) if len("".join(marks)) < 80 else 2
        self.figure.legend(marks.values(), marks, loc="outside lower center", ncols=columns, frameon=False)
        path = folder / f"{self.name}.png"
        self.figure.savefig(path, dpi=130)
        return path
