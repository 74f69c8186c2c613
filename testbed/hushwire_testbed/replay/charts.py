"""Line charts as inline SVG. Colours and strokes come from the page's style sheet, by class."""

import math
from collections.abc import Iterator, Sequence
from html import escape

import numpy as np

from hushwire.arrays import Floats

WIDTH, HEIGHT = 900, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 68, 16, 12, 34

Tick = tuple[float, str]


class Chart:
    """Marks on linear axes, which span the finite values in `x` and `y`. NaN breaks a line."""

    def __init__(self, x: Floats, y: Floats) -> None:
        self._x_range = _range(x, margin=0)
        self._y_range = _range(y, margin=0.05)
        self._marks: list[str] = []

    def line(self, x: Floats, y: Floats, style: str) -> None:
        path = "".join(f"M{self._points(x[run], y[run])}h0" for run in _runs(y))
        self._marks.append(f'<path class="line {style}" d="{path}"/>')

    def band(self, x: Floats, low: Floats, high: Floats, style: str) -> None:
        path = "".join(
            f"M{self._points(x[run], low[run])} {self._points(x[run][::-1], high[run][::-1])}Z"
            for run in _runs(low + high)
        )
        self._marks.append(f'<path class="band {style}" d="{path}"/>')

    def dots(self, x: Floats, y: Floats, style: str) -> None:
        known = np.isfinite(y)
        path = "".join(f"M{point}h0" for point in self._points(x[known], y[known]).split())
        self._marks.append(f'<path class="dots {style}" d="{path}"/>')

    def svg(self, title: str, x_ticks: Sequence[Tick], y_ticks: Sequence[Tick] | None = None) -> str:
        axes = []
        for value, label in y_ticks or round_ticks(*self._y_range):
            if self._y_range[0] <= value <= self._y_range[1]:
                y = self._y(value)
                axes.append(f'<path class="grid" d="M{_LEFT},{y:.1f}H{WIDTH - _RIGHT}"/>')
                axes.append(f'<text x="{_LEFT - 8}" y="{y + 4:.1f}" text-anchor="end">{escape(label)}</text>')
        for value, label in x_ticks:
            if self._x_range[0] <= value <= self._x_range[1]:
                x = self._x(value)
                anchor = "start" if x < _LEFT + 20 else "end" if x > WIDTH - _RIGHT - 20 else "middle"
                axes.append(f'<path class="grid" d="M{x:.1f},{_TOP}V{HEIGHT - _BOTTOM + 5}"/>')
                axes.append(
                    f'<text x="{x:.1f}" y="{HEIGHT - 10}" text-anchor="{anchor}">{escape(label)}</text>'
                )
        body = "\n".join(axes + self._marks)
        return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(title)}">\n{body}\n</svg>'

    def _x(self, value: float) -> float:
        low, high = self._x_range
        return _LEFT + (value - low) / (high - low) * (WIDTH - _LEFT - _RIGHT)

    def _y(self, value: float) -> float:
        low, high = self._y_range
        return _TOP + (high - value) / (high - low) * (HEIGHT - _TOP - _BOTTOM)

    def _points(self, x: Floats, y: Floats) -> str:
        return " ".join(f"{self._x(a):.1f},{self._y(b):.1f}" for a, b in zip(x, y, strict=True))


def round_ticks(low: float, high: float) -> list[Tick]:
    """About five ticks, at multiples of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if (high - low) / (factor * power) <= 6)
    return [(k * step, f"{k * step:.8g}") for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def log_ticks(logs: Floats, scale: float = 1, suffix: str = "") -> list[Tick]:
    """Ticks for an axis whose values are logarithms to base 10."""
    low, high = _range(logs, margin=0.05)
    factors = (
        (1,) if high - low > 3 else (1, 2, 5) if high - low > 0.8 else (1, 1.2, 1.5, 2, 3, 4, 5, 6, 7, 8, 9)
    )
    powers = range(math.floor(low), math.ceil(high) + 1, math.ceil((high - low) / 8))
    values = [factor * 10.0**power for power in powers for factor in factors]
    return [(math.log10(value), f"{value * scale:g}{suffix}") for value in values]


def _range(values: Floats, margin: float) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 1.0)
    pad = margin * (high - low) if high - low > max(1e-9 * abs(high), 1e-200) else max(0.1 * abs(high), 0.5)
    return low - pad, high + pad


def _runs(values: Floats) -> Iterator[slice]:
    edges = np.flatnonzero(np.diff(np.isfinite(values), prepend=False, append=False)).tolist()
    return map(slice, edges[::2], edges[1::2])
