"""Responses beside their replications: each function draws one check in one panel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import special, stats

from formulastan.arrays import Array, Encoded
from formulastan.posterior.summary import estimates
from formulastan.report.canvas import DATA_COLOR, MODEL_COLOR

CURVES = 50
MOST_BARS = 40
MOST_INTERVALS = 300
MOST_POINTS = 5000
TURNBULL_STEPS = 500
UNIFORM_SAMPLES = 1000
FEW_VALUES = 10
NO_SPREAD = 1e-6  # of the axis, too little for a density


@dataclass(frozen=True)
class Replications:
    values: Encoded  # by row: y, weights, expected, any censoring, and for some checks a place
    replicated: Array  # rows by replications

    def take(self, rows: Array) -> Replications:
        values = {name: each[rows] for name, each in self.values.items()}
        return replace(self, values=values, replicated=self.replicated[rows])

    @property
    def y(self) -> Array:
        return self.values["y"]

    @property
    def weights(self) -> Array:
        return self.values["weights"]

    @property
    def is_censored(self) -> Array:
        return self.values.get("censored", np.zeros(len(self.y), bool))

    def evenly(self, most: int) -> Replications:
        """No more rows than this, in the order of their predictions."""
        order = np.argsort(self.values["expected"], kind="stable")
        return self.take(order[np.unique(np.linspace(0, len(order) - 1, most).astype(int))])


def beside(axes: Any, x: Array, observed: Array, replicated: Array) -> None:
    mean, _, lower, upper = estimates(replicated, 0.9).T
    axes.vlines(x, lower, upper, MODEL_COLOR, linewidth=6, alpha=0.35, label="replicated (90%)")
    axes.plot(x, mean, "_", color=MODEL_COLOR, markersize=9)
    axes.plot(x, observed, "o", color=DATA_COLOR, markersize=4, label="observed")


def count_bins(y: Array, replicated: Array) -> Array:
    """The bins' edges. However wide the others are, zero has its own."""
    low = np.floor(min(y.min(), np.quantile(replicated, 0.001)))
    high = max(np.quantile(y, 0.99, method="higher"), min(y.max(), low + MOST_BARS - 1))
    high = max(high, min(np.quantile(replicated, 0.999, method="higher"), low + 9))
    width = np.ceil((high - low + 1) / MOST_BARS)
    return np.r_[[-0.5] * int(low == 0), np.arange(max(low, 1), high + width + 0.5, width) - 0.5]


def binned(axes: Any, data: Replications, label: str) -> tuple[Array, Array, Array]:
    """The edges, and the counts of the responses and of each replication."""
    edges = count_bins(data.y, data.replicated)
    columns = (data.y, *data.replicated.T)
    counts = np.array([np.histogram(each, edges, weights=data.weights)[0] for each in columns])
    if (width := edges[-1] - edges[-2]) > 1:
        label += f", in bins of {width:.0f}" + " above zero" * bool(edges[0] < 0)
    axes.set(ylabel=label, xlim=(edges[0] - width / 2, edges[-1]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return edges, counts[0], counts[1:].T


def frequencies(axes: Any, data: Replications) -> None:
    edges, observed, replicated = binned(axes, data, "Rows")
    beside(axes, (edges[1:] + edges[:-1]) / 2, observed, replicated)
    axes.set_ylim(0, None)


def rootogram(axes: Any, data: Replications) -> None:
    """Each bar hangs from its expected count, so that a good fit ends it near zero."""
    edges, observed, replicated = binned(axes, data, "\N{SQUARE ROOT}rows")
    x, (expected, _, lower, upper) = (edges[1:] + edges[:-1]) / 2, estimates(replicated, 0.9).T
    top, length = np.sqrt(expected), np.sqrt(observed)
    axes.bar(x, length, 0.85 * np.diff(edges), top - length, color="0.7", label="observed")
    axes.plot(x, top, "o-", color=MODEL_COLOR, markersize=3, label="expected")
    band = {"color": MODEL_COLOR, "alpha": 0.25, "linewidth": 0, "label": "bars' ends (90%)"}
    axes.fill_between(x, top - np.sqrt(upper), top - np.sqrt(lower), step="mid", **band)
    axes.axhline(0, color=DATA_COLOR, linewidth=0.8)
    axes.use_sticky_edges = False


def calibration(axes: Any, data: Replications) -> None:
    """A yes-or-no response's overall share always fits, so it is checked by prediction."""
    predicted, count = data.values["expected"], min(10, max(1, len(data.y) // 15))
    bins = np.searchsorted(np.quantile(predicted, np.linspace(0, 1, 1 + count)[1:-1]), predicted)
    members = (bins == np.unique(bins)[:, None]) * data.weights
    members = members / members.sum(axis=1, keepdims=True)
    beside(axes, members @ predicted, members @ data.y, members @ data.replicated)
    axes.set_ylabel("Share of events")


def overlay(
    axes: Any, observed: tuple[Array, Array], replicated: list[tuple[Array, Array]], **style: Any
) -> None:
    for number, curve in enumerate(replicated):
        label = None if number else "replicated"
        axes.plot(*curve, color=MODEL_COLOR, alpha=0.2, linewidth=0.8, label=label, **style)
    axes.plot(*observed, color=DATA_COLOR, linewidth=1.8, label="observed", **style)


def curves(axes: Any, data: Replications, has_spikes: bool) -> None:
    """Densities, or where single values have probability, the shares at or below each value."""
    from arviz_stats.base import array_stats

    y, weights = data.y, data.weights
    low, high = np.quantile(data.replicated, [0.005, 0.995], method="nearest")
    room = 3 * np.ptp(y) or 1
    low, high = np.clip(low, y.min() - room, y.min()), np.clip(high, y.max(), y.max() + room)
    is_cumulative = has_spikes or np.ptp(weights) > 0 or len(np.unique(y)) < FEW_VALUES

    def curve(values: Array) -> tuple[Array, Array]:
        if is_cumulative:
            order, grid = np.argsort(values), np.linspace(low, high, 400)
            shares = np.r_[0, np.cumsum(weights[order])] / weights.sum()
            return np.r_[low, grid], np.r_[0, shares[np.searchsorted(values[order], grid, "right")]]
        inside = values[(low <= values) & (values <= high)]
        if not len(inside) or np.ptp(inside) < NO_SPREAD * (high - low):
            return np.array([]), np.array([])
        grid, density, _ = array_stats.kde(inside)
        return grid, density * len(inside) / len(values)

    overlay(axes, curve(y), [curve(values) for values in data.replicated.T[:CURVES]])
    axes.set(ylabel="Share at or below" if is_cumulative else "Density", ylim=(0, None))


def survival(axes: Any, data: Replications) -> None:
    """The observed curve is Turnbull's estimate: Kaplan-Meier's, for any kind of censoring."""
    y, is_censored, shares = data.y, data.is_censored, data.weights / data.weights.sum()
    lower, upper = (
        np.where(is_censored, data.values[f"censored_{end}"], y) for end in ("lower", "upper")
    )
    points = np.unique(np.r_[lower[np.isfinite(lower)], upper, np.inf])
    first = np.where(
        is_censored, np.searchsorted(points, lower, "right"), np.searchsorted(points, y)
    )
    last = np.searchsorted(points, upper, "right")
    mass, size = np.full(len(points), 1 / len(points)), len(points) + 1
    for _ in range(TURNBULL_STEPS):
        below = np.r_[0, np.cumsum(mass)]
        gain = shares / np.maximum(below[last] - below[first], 1e-300)
        mass = mass * np.cumsum(np.bincount(first, gain, size) - np.bincount(last, gain, size))[:-1]
    x = points[:-1]
    grid = x[:: 1 + len(x) // 200]
    others = [(grid, (draw > grid[:, None]) @ shares) for draw in data.replicated.T[:CURVES]]
    overlay(axes, (x, 1 - np.cumsum(mass)[:-1]), others, drawstyle="steps-post")
    axes.set(ylabel="Share above", ylim=(0, 1.02))


def statistic(axes: Any, data: Replications, compute: Callable[[Array, Array], float]) -> None:
    observed = compute(data.y, data.weights)
    replicated = np.array([compute(each, data.weights) for each in data.replicated.T])
    shown = replicated[np.isfinite(replicated)]
    low, high = np.quantile(shown, [0.005, 0.995], method="nearest") if len(shown) else (0, 1)
    steps = np.diff(np.unique(shown))
    bins: Any = np.histogram_bin_edges([low, high], 30)
    if len(steps) and (high - low) / steps.min() < 2 * len(bins):  # each value gets a bar
        bins = np.arange(low - steps.min() / 2, high + steps.min(), steps.min())
    axes.hist(shown, bins, color=MODEL_COLOR, alpha=0.45, label="replicated")
    axes.axvline(observed, color=DATA_COLOR, linewidth=1.8, label="observed")
    axes.set(yticks=[], ylabel=f"{np.mean(replicated >= observed):.0%} are at least as large")


def intervals(axes: Any, data: Replications) -> None:
    data = data.evenly(MOST_INTERVALS)
    x, width = np.arange(1, len(data.y) + 1), np.clip(200 / len(data.y), 1, 5)
    for prob, alpha in ((0.9, 0.25), (0.5, 0.55)):
        style = {"linewidth": width, "alpha": alpha, "label": f"replicated ({prob:.0%})"}
        axes.vlines(x, *estimates(data.replicated, prob).T[2:], MODEL_COLOR, **style)
    points(axes, x, data.y, data.is_censored)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def points(axes: Any, x: Array, y: Array, is_censored: Array) -> None:
    style = {"color": DATA_COLOR, "markersize": 3, "alpha": 1 if len(x) <= 300 else 0.35}
    axes.plot(x[~is_censored], y[~is_censored], "o", markeredgewidth=0, label="observed", **style)
    if is_censored.any():
        axes.plot(x[is_censored], y[is_censored], "x", label="censored", **style)


def residuals(axes: Any, data: Replications) -> None:
    """Under the model, these are standard normal for any family (Dunn and Smyth 1996)."""
    data = data.evenly(MOST_POINTS)
    x, scores = data.values["expected"], special.ndtri(data.values["place"])
    axes.axhspan(*special.ndtri([0.025, 0.975]), color=MODEL_COLOR, alpha=0.12, label="95%")
    points(axes, x, scores, data.is_censored)
    if (count := min(10, len(x) // 15)) > 1:
        means = [[part.mean() for part in np.array_split(each, count)] for each in (x, scores)]
        axes.plot(*means, color=MODEL_COLOR, linewidth=2, label="mean")
    axes.axhline(0, color="0.6", linewidth=0.8)
    axes.set_ylabel("Quantile residual")


def uniformity(axes: Any, data: Replications) -> None:
    """The places' distribution less the uniform, in a band that holds 95% of whole curves."""
    places, grid = np.sort(data.values["place"]), np.linspace(0, 1, 101)
    count, rng = len(places), np.random.default_rng(0)
    uniform = np.cumsum(rng.multinomial(count, np.diff(grid), UNIFORM_SAMPLES), axis=1)[:, :-1]
    law = stats.binom(count, grid[1:-1])
    tail = np.quantile(np.minimum(law.cdf(uniform), law.sf(uniform - 1)).min(axis=1), 0.05)
    lower, upper = (np.r_[0, law.ppf(p), count] / count - grid for p in (tail, 1 - tail))
    band = {"color": MODEL_COLOR, "alpha": 0.2, "linewidth": 0, "label": "if calibrated (95%)"}
    axes.fill_between(grid, lower, upper, **band)
    found = np.searchsorted(places, grid, "right") / count - grid
    axes.plot(grid, found, color=DATA_COLOR, label="observed")
    axes.set(xlim=(0, 1), ylabel="Share below, less uniform")
