"""Figures 2 to 6 of Vasconcelos and Mitra (ICASSP 2021): two sensors, on the paper's three-part mixture."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from hushwire.arrays import Floats
from hushwire.threshold import kde, learn
from hushwire.threshold.batch import split_cost
from hushwire.threshold.channels import Collision
from hushwire_testbed.study.exhibit import OURS, PAPERS, RIVAL, TRUTH, VARIANT, Exhibit
from hushwire_testbed.study.mixtures import PAPER, Mixture

SIZES = (10, 30, 100, 300, 1000, 3000, 10_000)
THRESHOLDS = np.linspace(0.02, 10, 500)


class Method(NamedTuple):
    name: str
    colour: str
    learn: Callable[[Floats], float]


DEFAULT = Method("hushwire's KDE", OURS, learn)
KDE = Method("paper's KDE", PAPERS, lambda samples: learn(samples, method="paper"))
ERM = Method("paper's split ERM", RIVAL, lambda samples: learn(samples, method="erm"))
# Given the samples twice, each half of the split holds them all.
UNSPLIT = Method("ERM without the split", VARIANT, lambda samples: learn(np.tile(samples, 2), method="erm"))
METHODS = (DEFAULT, KDE, ERM, UNSPLIT)


def exhibits(rng: np.random.Generator, runs: int) -> Iterator[Exhibit]:
    samples = PAPER.sample(rng, 500)
    yield _objective(samples)
    yield _density(samples)
    yield _optimality(PAPER.sample(rng, 10_000))
    learned = np.array([[_learn_each_way(PAPER.sample(rng, size)) for _ in range(runs)] for size in SIZES])
    by_method = dict(zip(METHODS, learned.transpose(2, 0, 1), strict=True))
    yield _thresholds(by_method)
    yield _costs(by_method)


def _learn_each_way(samples: Floats) -> list[float]:
    return [method.learn(samples) for method in METHODS]


def _estimate(method: Method, samples: Floats) -> Mixture:
    """The method's symmetric KDE, which for ours has the bandwidth that goes with the learned threshold."""
    if method is KDE:
        bandwidth = kde.paper_bandwidth(samples)
    else:
        bandwidth = learn(samples) * kde.relative_bandwidth(samples.size, Collision.smoothing)
    parts = 2 * samples.size
    return Mixture((1 / parts,) * parts, (*samples, *-samples), (bandwidth**2,) * parts)


def _objective(samples: Floats) -> Exhibit:
    exhibit = Exhibit("figure-2-objective", f"Figure 2: the cost, estimated from {samples.size} samples")
    axes = exhibit.panel(xlabel="threshold δ", ylabel="mean squared error J(δ)")
    axes.plot(THRESHOLDS, PAPER.cost(THRESHOLDS), "--", color=TRUTH, label="true", zorder=3)
    curves = {method: _estimate(method, samples).cost(THRESHOLDS) for method in (DEFAULT, KDE)}
    curves[ERM] = split_cost(samples, THRESHOLDS, Collision(2, 1))
    chosen = {"true": PAPER.best_threshold}
    for method, costs in curves.items():
        chosen[method.name] = threshold = method.learn(samples)
        axes.plot(THRESHOLDS, costs, color=method.colour, label=method.name)
        axes.plot(threshold, np.interp(threshold, THRESHOLDS, costs), "o", color=method.colour)
    rows = [(name, f"{threshold:.4f}", f"{PAPER.cost(threshold):.4f}") for name, threshold in chosen.items()]
    exhibit.table("Where each curve is lowest.", ["Curve", "Threshold", "True cost"], rows)
    return exhibit


def _density(samples: Floats) -> Exhibit:
    exhibit = Exhibit("figure-3-density", f"Figure 3: the density, estimated from {samples.size} samples")
    axes = exhibit.panel(xlabel="x", ylabel="density")
    x = np.linspace(-10, 10, 501)
    axes.hist(samples, np.linspace(-10, 10, 41).tolist(), density=True, color="0.88", label="samples")
    axes.plot(x, PAPER.density(x), "--", color=TRUTH, label="true", zorder=3)
    rows = []
    for method in (DEFAULT, KDE):
        estimate = _estimate(method, samples)
        axes.plot(x, estimate.density(x), color=method.colour, label=method.name)
        misplaced = np.trapezoid(np.abs(estimate.density(x) - PAPER.density(x)), x) / 2
        rows.append((method.name, f"{estimate.variances[0] ** 0.5:.3f}", f"{misplaced:.1%}"))
    exhibit.table(
        "How far each is from the true density.", ["Estimate", "Bandwidth", "Total variation"], rows
    )
    return exhibit


def _optimality(samples: Floats) -> Exhibit:
    exhibit = Exhibit("figure-4-optimality", "Figure 4: the function whose root is the threshold", panels=2)
    grid = np.linspace(3, 6.5, 71)

    def condition(density: Mixture) -> Floats:
        share, energy = density.tails(grid)
        return energy - grid**2 * (1 - share)

    sizes = (10, 100, 1000, 10_000)
    rows = []
    for method in (KDE, DEFAULT):
        axes = exhibit.panel(title=method.name, xlabel="threshold δ", ylabel="F(δ)")
        axes.axhline(0, color="0.5", linewidth=0.8)
        axes.plot(grid, condition(PAPER), "--", color=TRUTH, label="true", zorder=3)
        for size, shade in zip(sizes, ("#d9b3e6", "#b57edc", "#8440b8", "#4b0f7a"), strict=True):
            axes.plot(grid, condition(_estimate(method, samples[:size])), color=shade, label=f"M = {size:,}")
        rows.append([method.name, *(f"{method.learn(samples[:size]):.3f}" for size in sizes)])
    caption = f"The roots on one sample path. The true one is {PAPER.best_threshold:.3f}."
    exhibit.table(caption, ["Estimate", *(f"M = {size:,}" for size in sizes)], rows)
    return exhibit


def _thresholds(learned: dict[Method, Floats]) -> Exhibit:
    exhibit = Exhibit(
        "figure-5-threshold", "Figure 5: the learned threshold, median and 5–95% band", panels=2
    )
    bands = {method: np.percentile(runs, [5, 50, 95], axis=1) for method, runs in learned.items()}
    for axes in _draw_bands(exhibit, bands, ylabel="threshold δ"):
        axes.axhline(PAPER.best_threshold, linestyle="--", color=TRUTH, label="optimum")
    cells = [
        [f"{middle:.3f} [{low:.3f}, {high:.3f}]" for low, middle, high in band.T] for band in bands.values()
    ]
    _by_size(exhibit, f"Median [5%, 95%]. The optimum is {PAPER.best_threshold:.3f}.", cells)
    return exhibit


def _costs(learned: dict[Method, Floats]) -> Exhibit:
    exhibit = Exhibit("figure-6-cost", "Figure 6: its true cost, median and 5–95% band", panels=2)
    regrets = {method: 100 * PAPER.regret(runs) for method, runs in learned.items()}
    bands = {method: np.percentile(runs, [5, 50, 95], axis=1) for method, runs in regrets.items()}
    _draw_bands(exhibit, bands, ylabel="cost above the optimum, %", yscale="log", ylim=(1e-4, 100))
    cells = [[f"{mean:.3g}" for mean in runs.mean(axis=1)] for runs in regrets.values()]
    _by_size(exhibit, f"Mean cost above the optimum of {PAPER.cost(PAPER.best_threshold):.4f}, in %.", cells)
    return exhibit


def _draw_bands(exhibit: Exhibit, bands: dict[Method, Floats], **settings: object) -> list[Axes]:
    """The paper's own comparison on the left, and on the right its KDE against the two that it left out."""
    panels = []
    for title, methods in (("as in the paper", (ERM, KDE)), ("with our default", (KDE, UNSPLIT, DEFAULT))):
        axes = exhibit.panel(title=title, xlabel="samples M", xscale="log", **settings)
        for method in methods:
            low, middle, high = bands[method]
            axes.fill_between(SIZES, low, high, color=method.colour, alpha=0.18, linewidth=0)
            axes.plot(SIZES, middle, "o-", color=method.colour, markersize=3, label=method.name)
        panels.append(axes)
    return panels


def _by_size(exhibit: Exhibit, caption: str, columns: list[list[str]]) -> None:
    rows = [(f"{size:,}", *cells) for size, *cells in zip(SIZES, *columns, strict=True)]
    exhibit.table(caption, ["M", *(method.name for method in METHODS)], rows)
