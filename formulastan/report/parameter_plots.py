"""Plots of the parameters: traces, intervals, pairs, and the groups' effects."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from formulastan.errors import OptionError, suggestion
from formulastan.posterior.draws import Posterior
from formulastan.posterior.group_effects import group_effects
from formulastan.posterior.labelled import SAMPLE_DIMENSIONS, sample_coordinates, variable_name
from formulastan.posterior.summary import estimates
from formulastan.report.canvas import DATA_COLOR, MODEL_COLOR, colors, finished, literal, panels

MOST_NAMED_LEVELS = 100


def selected(posterior: Posterior, labels: str | Sequence[str] | None, most: int) -> dict[str, Any]:
    """Without labels, the first `most` parameters."""
    if labels is None:
        return dict(list(zip(*posterior.labelled(), strict=True))[:most])
    known = dict(zip(*posterior.labelled(groups=True), strict=True))
    wanted = [labels] if isinstance(labels, str) else list(labels)
    for label in wanted or [""]:
        if label not in known:
            raise OptionError(f"{label!r} is no parameter's label. {suggestion(label, known)}")
    return {label: known[label] for label in wanted}


def for_arviz(posterior: Posterior, draws: dict[str, Any]) -> xr.DataTree:
    def dataset(values: dict[str, Any]) -> xr.Dataset:
        variables = {name: (SAMPLE_DIMENSIONS, posterior.by_chain(v)) for name, v in values.items()}
        return xr.Dataset(variables, sample_coordinates(posterior))

    named = {variable_name(literal(label)): values for label, values in draws.items()}
    groups = {"posterior": dataset(named), "sample_stats": dataset(posterior.statistics)}
    return xr.DataTree.from_dict(groups)


def plot_trace(posterior: Posterior, labels: Any) -> Figure:
    """Drawn here, as ArviZ's takes twice as long. Ticks under a path mark divergences."""
    from arviz_stats.base import array_stats

    draws = selected(posterior, labels, 10)
    size, palette = (10, 1.6 * len(draws) + 0.4), colors(posterior.chains)
    figure, grid = plt.subplots(len(draws), 2, figsize=size, squeeze=False, layout="constrained")
    diverging = np.nonzero(posterior.by_chain(posterior.statistics["diverging"]))[1]
    for (left, right), (label, values) in zip(grid, draws.items(), strict=True):
        for chain, color in zip(posterior.by_chain(values), palette, strict=True):
            if len(np.unique(chain)) > 1:
                left.plot(*array_stats.kde(chain)[:2], color=color, linewidth=1)
            right.plot(chain, color=color, linewidth=0.5, alpha=0.7)
        right.plot(diverging, 0 * diverging + values.min(), "|", color=DATA_COLOR)
        left.set(yticks=[], ylim=(0, None), xlabel=literal(label))
        right.set(xlabel="draw", xlim=(0, max(1, len(chain) - 1)))
        for axes in (left, right):
            axes.spines[["top", "right"]].set_visible(False)
    return finished(figure, posterior)


def plot_pairs(posterior: Posterior, labels: Any) -> Figure:
    from arviz_plots import plot_pair

    draws = selected(posterior, labels, 6)
    size = {"figsize": (1.9 * len(draws) + 1,) * 2, "figsize_units": "inches"}
    visuals: Any = {"divergence": True, "scatter": {"size": 4, "alpha": 0.25, "width": 0}}
    collection = plot_pair(
        for_arviz(posterior, draws), visuals=visuals, backend="matplotlib", figure_kwargs=size
    )
    figure: Figure = collection.viz["figure"].item()
    figure.set_layout_engine("constrained")
    return finished(figure, posterior)


def plot_intervals(posterior: Posterior, labels: Any, prob: float) -> Figure:
    draws = selected(posterior, labels, 60)
    figure, (axes,) = panels(1, (6.4, 0.32 * len(draws) + 1.1))
    values, rows = np.array(list(draws.values())), -np.arange(len(draws))
    mean, _, lower, upper = estimates(values, prob).T
    axes.hlines(rows, lower, upper, MODEL_COLOR, linewidth=1.2)
    axes.hlines(rows, *estimates(values, 0.5).T[2:], MODEL_COLOR, linewidth=3.5)
    axes.plot(mean, rows, "o", color=MODEL_COLOR, markerfacecolor="white", markersize=5)
    if lower.min() < 0 < upper.max():
        axes.axvline(0, color="0.75", linewidth=0.8, zorder=0)
    axes.set_yticks(rows, [literal(label) for label in draws])
    axes.set(ylim=(rows[-1] - 0.6, 0.6), xlabel=f"Mean, with 50% and {100 * prob:g}% intervals")
    return finished(figure, posterior)


def plot_groups(posterior: Posterior, group: str, prob: float) -> Figure:
    """A caterpillar plot: the levels in the order of their first coefficient."""
    table = group_effects(posterior, group, False, prob)
    names = list(table.index.unique("coefficient"))
    values = table.to_numpy().reshape(len(names), -1, 4)
    order = np.argsort(values[0, :, 0])
    is_named = len(order) <= MOST_NAMED_LEVELS
    height = max(3, 0.125 * len(order) + 1) if is_named else 6
    figure, all_axes = panels(len(names), sharey=True)
    figure.set_size_inches(figure.get_figwidth() + 1, height * -(-len(names) // 4))
    for axes, name, (mean, _, lower, upper) in zip(
        all_axes, names, values[:, order].swapaxes(1, 2), strict=True
    ):
        axes.hlines(range(len(order)), lower, upper, MODEL_COLOR, linewidth=1, alpha=0.6)
        axes.plot(mean, range(len(order)), "o", color=MODEL_COLOR, markersize=3 if is_named else 1)
        axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)
        axes.set(xlabel=literal(f"{name}|{group}"), ylim=(-1, len(order)))
    levels = table.index.get_level_values(1)[order] if is_named else []
    all_axes[0].set_yticks(
        range(len(levels)), map(literal, levels), fontsize=7 if len(order) > 25 else 9
    )
    all_axes[0].set_ylabel(literal(group))
    figure.supxlabel(
        f"Deviation from the population: mean and {100 * prob:g}% interval", fontsize=10
    )
    return finished(figure, posterior)
