"""A forest plot: each group's observed and estimated mean, the pooled one, and a new group's."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import special

from formulastan.arrays import Array
from formulastan.design.levels import labels_of
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.averages import Averages
from formulastan.posterior.averaging import with_random_groups
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Chunk, Prediction
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.summary import predicted
from formulastan.posterior.units import labels_by
from formulastan.report.canvas import (
    DATA_COLOR,
    MODEL_COLOR,
    PALETTE,
    caption,
    finished,
    literal,
    panels,
)
from formulastan.report.effect_grids import axis_label
from formulastan.spec.defaults import row_counts
from formulastan.spec.response_model import ResponseModel

MOST_GROUPS = 150
APART = 0.17  # of the distance between groups, from each one's line to its two intervals


def plot_forest(posterior: Posterior, group: str | None, prob: float) -> Figure:
    model = posterior.model
    if model.family.categories or "censored" in model.values:
        raise OptionError("Categories and censored rows have no observed mean. Use plot_groups().")
    factors = list(dict.fromkeys(block.grouping.label for block in model.blocks))
    if group is not None:
        check_choice(
            "group", group, [*factors, *(n for n in model.table.frame if n not in factors)]
        )
    group = group or next(iter(factors), None)
    labels = (
        labels_by(posterior, group).iloc[model.numbers]
        if group
        else model.table.frame.index.to_flat_index().to_series()
    )
    codes, names = pd.factorize(labels)
    if len(names) > MOST_GROUPS:
        raise OptionError(f"A forest plot has room for {MOST_GROUPS} groups. Use plot_groups().")
    quantity, weights = Quantity.of(model, "mean", is_per_trial=True), row_weights(model)

    def averaged(compute: Any, groups: Any, by: list[str], weights: Array) -> Array:
        average = Averages.over(posterior, pd.DataFrame({"code": codes}), weights, by, groups)
        found = predicted(average.along(compute, Prediction.of(posterior, None, groups)), prob)
        return found[:, [4, 2, 3]]

    def in_new_group(chunk: Chunk) -> Array:
        etas = with_random_groups(posterior, chunk.rows, chunk.etas, 0, is_shared=True)
        return quantity.at(chunk.likelihood(etas), etas)

    own = averaged(lambda chunk: chunk.drawn(quantity), True, ["code"], weights)
    alike = weights / np.maximum(np.bincount(codes, weights)[codes], 1e-300)
    overall = {"Pooled": averaged(lambda chunk: chunk.drawn(quantity), "average", [], alike)[0]}
    if factors:
        overall["New group"] = averaged(in_new_group, "average", [], alike)[0]
    figure, (axes,) = panels(1, (7.2, 0.27 * len(names) + 2.3))
    rows, last = -np.arange(len(names)), -len(names) - 0.5
    seen, lower, upper = observed(model, codes, weights, prob)
    axes.hlines(rows + APART, lower, upper, "0.55", linewidth=1)
    axes.plot(seen, rows + APART, "s", color=DATA_COLOR, markersize=3.5, label="observed")
    axes.hlines(rows - APART, own[:, 1], own[:, 2], MODEL_COLOR, linewidth=1.5)
    axes.plot(own[:, 0], rows - APART, "o", color=MODEL_COLOR, markersize=4, label="estimated")
    middle, low, high = overall["Pooled"]
    axes.fill([low, middle, high, middle], last + np.array([0, 0.35, 0, -0.35]), color=PALETTE[1])
    axes.axvline(middle, color=PALETTE[1], linewidth=0.8, linestyle=":", zorder=0)
    if factors:
        axes.hlines(last - 1, *overall["New group"][1:], PALETTE[1], linewidth=2)
    places = [*rows, *(last - np.arange(len(overall)))]
    axes.set_yticks(places, [*map(literal, labels_of(names)), *overall], fontsize=9)
    axes.set(xlabel=axis_label(quantity), ylim=(places[-1] - 0.8, 0.8))
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(places, intervals_as_text(np.vstack([own, *overall.values()])), fontsize=9)
    for each in (axes, numbers):
        each.tick_params(axis="y", length=0)
        each.spines[["left", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    caption(
        figure,
        f"The numbers are the estimated medians and {100 * prob:g}% intervals of "
        f"{literal(quantity)} in each "
        f"{literal(group or 'row')}. The pooled one is averaged over the population of groups.",
    )
    return finished(figure, posterior)


def row_weights(model: ResponseModel) -> Array:
    counts = row_counts(model.values)
    counts = np.ones(len(model.table)) if counts is None else counts
    return counts / np.maximum(model.values.get("se", 1), 1e-100) ** 2


@np.errstate(all="ignore")
def observed(model: ResponseModel, codes: Array, weights: Array, prob: float) -> tuple[Array, ...]:
    """Each group's mean and interval: from its known errors, Wilson's, or from its own spread."""
    y = model.values["y"] / np.maximum(model.values.get("trials", 1), 1)
    total, z = np.bincount(codes, weights), special.ndtri((1 + prob) / 2)
    mean = centre = np.bincount(codes, weights * y) / total
    if "se" in model.values:
        reach = z / np.sqrt(total)
    elif "trials" in model.values or model.family.support.is_binary:
        centre = (total * mean + z**2 / 2) / (total + z**2)
        reach = z * np.sqrt(total * mean * (1 - mean) + z**2 / 4) / (total + z**2)
    else:
        count = np.bincount(codes, weights > 0)
        variance = np.bincount(codes, weights * (y - mean[codes]) ** 2) / total / (count - 1)
        reach = special.stdtrit(count - 1, (1 + prob) / 2) * np.sqrt(variance)
    return mean, centre - reach, centre + reach


def intervals_as_text(rows: Array) -> list[str]:
    width = np.nanmedian(rows[:, 2] - rows[:, 1])
    decimals = int(np.clip(1 - np.floor(np.log10(width or 1)), 0, 8))
    return [f"{a:.{decimals}f} [{b:.{decimals}f}, {c:.{decimals}f}]" for a, b, c in rows]
