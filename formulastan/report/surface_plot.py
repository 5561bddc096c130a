"""Effects against two numbers, as filled contours."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import spatial

from formulastan.arrays import Array
from formulastan.errors import OptionError
from formulastan.posterior.draws import Posterior
from formulastan.posterior.effects import Question
from formulastan.posterior.grids import Grids, Variables
from formulastan.posterior.quantities import Quantity
from formulastan.report.canvas import (
    caption,
    check_panels,
    finished,
    label_axes,
    literal,
    panels,
)
from formulastan.report.data_points import MOST_POINTS, matching
from formulastan.report.effect_grids import Axis, Estimates, axis_label

CONTOURS = 12
TOO_FAR = 0.1  # from the nearest fitted row, as a share of the axes' ranges


def plot_surface(
    posterior: Posterior,
    question: Question,
    quantity: Quantity,
    split: Variables,
    prob: float,
    has_points: bool,
) -> Figure:
    """Alone, it has the width of its interval beside it."""
    grids = Grids(posterior.model)
    chosen = grids.chosen(question.variables)
    x, y = (Axis.of(grids, "x", {name: given}, True) for name, given in chosen.items())
    assert x.name and y.name
    is_flat = min(len(x.values), len(y.values)) < 2
    if is_flat or any(map(grids.is_factor, chosen)) or (question.by and split):
        raise OptionError("A surface takes two numbers as x, and one further predictor as panels.")
    panel, names = Axis.of(grids, "panels", split or question.by), [""]
    if quantity.has_categories and (categories := posterior.model.family.categories):
        names = [Axis(quantity.name, []).title(label) for label in categories.labels]
    check_panels(count := len(panel.values) * len(names), "Choose fewer values for the panels.")
    found = Estimates.of(posterior, question, quantity, [panel, y, x], prob)
    values, note = found.values, ""
    if not any(chosen.values()) and (is_far := far_from_data(grids, x, y)).any():
        values[:, is_far], note = np.nan, " It is blank far from the data."
    figure, all_axes = panels(max(2, count), (6.4, 5.6), sharex=True, sharey=True)
    levels = contour_levels(values[..., 0])
    for axes, (at, category) in zip(all_axes, np.ndindex(len(values), len(names)), strict=False):
        filled = axes.contourf(x.values, y.values, values[at, :, :, category, 0], levels)
        titles = panel.title(panel.values[at]), names[category]
        axes.set_title(", ".join(filter(None, titles)), fontsize=10)
        if has_points:
            rows = grids.frame[matching(grids, panel.name, [panel.values[at]]) >= 0]
            rows = rows[:: 1 + len(rows) // MOST_POINTS]
            style = {"markersize": 2, "alpha": 0.4, "scalex": False, "scaley": False}
            axes.plot(rows[x.name], rows[y.name], "k.", **style)
    bar: dict[str, Any] = {"location": "top", "ticks": MaxNLocator(5), "aspect": 20 * min(count, 4)}
    figure.colorbar(filled, ax=all_axes[:count], label=axis_label(quantity), **bar)
    if count == 1:
        widths = values[0, :, :, 0, 2] - values[0, :, :, 0, 1]
        filled = all_axes[1].contourf(
            x.values, y.values, widths, contour_levels(widths), cmap="Oranges"
        )
        bar["ticks"] = MaxNLocator(5)
        figure.colorbar(filled, ax=all_axes[1], label="Width of the interval", **bar)
    label_axes(figure, all_axes, literal(x.name), literal(y.name))
    caption(figure, found.caption(prob) + note)
    return finished(figure, posterior)


def far_from_data(grids: Grids, x: Axis, y: Axis) -> Array:
    """For each y and x. Few rows, or few values of a number, each reach further."""

    def shares(axis: Axis) -> tuple[Array, Array]:
        column = grids.frame[axis.name]
        low, span = column.min(), column.max() - column.min()
        seen, shown = (np.asarray((each - low) / span) for each in (column, pd.Series(axis.values)))
        reach = max(TOO_FAR, 2 / np.sqrt(len(seen)), np.median(np.diff(np.unique(seen))))
        return seen / reach, shown / reach

    (seen_x, shown_x), (seen_y, shown_y) = shares(x), shares(y)
    places = np.stack(np.meshgrid(shown_x, shown_y), axis=-1)
    return np.asarray(spatial.KDTree(np.c_[seen_x, seen_y]).query(places)[0] > 1)


def contour_levels(values: Array) -> Any:
    return MaxNLocator(CONTOURS).tick_values(np.nanmin(values), np.nanmax(values))
