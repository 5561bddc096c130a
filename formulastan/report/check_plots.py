"""The predictive check: the response beside replications of it, drawn as suits the family."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from formulastan.arrays import Array
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Forecast
from formulastan.posterior.summary import estimates
from formulastan.report.canvas import DATA_COLOR, MODEL_COLOR, finished, literal, panels

REPLICATIONS = 200
CURVES = 50
MOST_BARS = 40


def thinned(posterior: Posterior, count: int) -> Posterior:
    kept = np.unique(np.linspace(0, posterior.count - 1, count).astype(int))
    draws = {parameter: values[..., kept] for parameter, values in posterior.draws.items()}
    return replace(posterior, draws=draws, chains=1)


def plot_check(posterior: Posterior, seed: Any) -> Figure:
    spec = posterior.spec
    family, y = spec.family, spec.values["y"]
    forecast = Forecast.of(thinned(posterior, REPLICATIONS), None, seed=seed)
    replications, name = forecast.draws("response"), literal(spec.response.node)
    weights = spec.values.get("weights", np.ones(len(y)))
    columns = [(name, y, replications)]
    if family.is_multivariate and family.categories:
        columns = list(zip(map(literal, family.categories.labels), y.T, replications, strict=True))
    figure, all_axes = panels(len(columns))
    for axes, (label, observed, replicated) in zip(all_axes, columns, strict=True):
        if "censored" in spec.values:
            survival(axes, spec.values, weights, replicated)
        elif family.support.is_binary:
            calibration(axes, observed, weights, replicated, forecast.draws("mean").mean(axis=1))
            label = f"Predicted probability of {label} = {literal(family.decode(np.ones(1))[0])}"
        elif family.support.is_discrete:
            frequencies(axes, observed, weights, replicated)
            if family.is_one_of_categories and family.categories:
                labels = family.categories.labels
                axes.set_xticks(range(1, len(labels) + 1), map(literal, labels))
        else:
            curves(axes, observed, weights, replicated, family.support.has_lower)
        axes.set_xlabel(label)
    all_axes[0].legend(frameon=False)
    return finished(figure, posterior)


def beside(axes: Any, x: Array, observed: Array, replicated: Array) -> None:
    mean, _, lower, upper = estimates(replicated, 0.9).T
    axes.vlines(x, lower, upper, MODEL_COLOR, linewidth=6, alpha=0.35, label="replicated (90%)")
    axes.plot(x, mean, "_", color=MODEL_COLOR, markersize=9)
    axes.plot(x, observed, "o", color=DATA_COLOR, markersize=4, label="observed")


def frequencies(axes: Any, y: Array, weights: Array, replicated: Array) -> None:
    low = min(y.min(), np.quantile(replicated, 0.001))
    high = max(np.quantile(y, 0.99, method="higher"), min(y.max(), low + MOST_BARS - 1))
    high = max(high, min(np.quantile(replicated, 0.999), low + 9))
    width = np.ceil((high - low + 1) / MOST_BARS)
    edges = np.arange(np.floor(low), high + width + 0.5, width) - 0.5
    counts = np.array(
        [np.histogram(each, edges, weights=weights)[0] for each in (y, *replicated.T)]
    )
    beside(axes, edges[:-1] + width / 2, counts[0], counts[1:].T)
    axes.set(ylabel="Rows" if width == 1 else f"Rows, in bins of {width:.0f}", ylim=(0, None))
    axes.set_xlim(edges[0], edges[-1])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def calibration(axes: Any, y: Array, weights: Array, replicated: Array, predicted: Array) -> None:
    """A yes-or-no response's overall share always fits, so it is checked by prediction."""
    edges = np.quantile(predicted, np.linspace(0, 1, 1 + min(10, max(1, len(y) // 15)))[1:-1])
    bins = np.searchsorted(edges, predicted)
    members = (bins == np.unique(bins)[:, None]) * weights
    members = members / members.sum(axis=1, keepdims=True)
    beside(axes, members @ predicted, members @ y, members @ replicated)
    axes.set_ylabel("Share of events")


def overlay(
    axes: Any, observed: tuple[Array, Array], replicated: list[tuple[Array, Array]], **style: Any
) -> None:
    for number, curve in enumerate(replicated):
        label = None if number else "replicated"
        axes.plot(*curve, color=MODEL_COLOR, alpha=0.2, linewidth=0.8, label=label, **style)
    axes.plot(*observed, color=DATA_COLOR, linewidth=1.8, label="observed", **style)


def curves(axes: Any, y: Array, weights: Array, replicated: Array, has_spikes: bool) -> None:
    """Densities, or where single values have probability, the shares at or below each value."""
    from arviz_stats.base import array_stats

    low, high = np.quantile(replicated, [0.005, 0.995])
    room = 3 * np.ptp(y) or 1
    low, high = np.clip(low, y.min() - room, y.min()), np.clip(high, y.max(), y.max() + room)
    is_cumulative = has_spikes or np.ptp(weights) > 0 or len(np.unique(y)) < 10

    def curve(values: Array) -> tuple[Array, Array]:
        if is_cumulative:
            order, grid = np.argsort(values), np.linspace(low, high, 400)
            shares = np.r_[0, np.cumsum(weights[order])] / weights.sum()
            return np.r_[low, grid], np.r_[0, shares[np.searchsorted(values[order], grid, "right")]]
        inside = values[(low <= values) & (values <= high)]
        if len(np.unique(inside)) < 2:
            return np.array([]), np.array([])
        grid, density, _ = array_stats.kde(inside)
        return grid, density * len(inside) / len(values)

    overlay(axes, curve(y), [curve(values) for values in replicated.T[:CURVES]])
    axes.set(ylabel="Share at or below" if is_cumulative else "Density", ylim=(0, None))


def survival(axes: Any, values: dict[str, Array], weights: Array, replicated: Array) -> None:
    """The observed curve is Turnbull's estimate: Kaplan-Meier's, for any kind of censoring."""
    y, is_censored = values["y"], values["censored"]
    lower, upper = (
        np.where(is_censored, values[f"censored_{end}"], y) for end in ("lower", "upper")
    )
    points = np.unique(np.r_[lower[np.isfinite(lower)], upper, np.inf])
    first = np.where(
        is_censored, np.searchsorted(points, lower, "right"), np.searchsorted(points, y)
    )
    last = np.searchsorted(points, upper, "right")
    mass = np.full(len(points), 1 / len(points))
    for _ in range(500):
        below = np.r_[0, np.cumsum(mass)]
        pull = weights / weights.sum() / np.maximum(below[last] - below[first], 1e-300)
        size = len(points) + 1
        mass = mass * np.cumsum(np.bincount(first, pull, size) - np.bincount(last, pull, size))[:-1]
    x = points[:-1]
    grid = x[:: 1 + len(x) // 200]
    others = [
        (grid, (draw > grid[:, None]) @ weights / weights.sum()) for draw in replicated.T[:CURVES]
    ]
    overlay(axes, (x, 1 - np.cumsum(mass)[:-1]), others, drawstyle="steps-post")
    axes.set(ylabel="Share above", ylim=(0, 1.02))
