"""Effects against one predictor, as curves or intervals over the data."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from formulastan.arrays import Array
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.draws import Posterior
from formulastan.posterior.effects import Question, without_serial_residuals
from formulastan.posterior.grids import Grids, Variables
from formulastan.posterior.quantities import SCALES, Quantity
from formulastan.report.canvas import (
    caption,
    check_panels,
    colors,
    finished,
    label_axes,
    literal,
    panels,
)
from formulastan.report.data_points import DataPoints, dodged, matching
from formulastan.report.effect_grids import Axis, Estimates, axis_label
from formulastan.report.surface_plot import plot_surface


def plot_effects(
    posterior: Posterior,
    question: Question,
    split: Variables,
    prob: float,
    kind: str,
    has_points: bool,
) -> Figure:
    """Categories take the colours; then `by` makes the panels, unless those are given."""
    posterior = without_serial_residuals(posterior)
    model, grids = posterior.model, Grids(posterior.model)
    is_of_y = question.scale == "response" and question.parameter is None
    can_be_new = is_of_y and not model.family.is_one_of_categories and not question.is_averaged
    check_choice("kind", kind, ["mean", "response"] if can_be_new else ["mean"])
    kind = kind if is_of_y else SCALES[question.scale]
    quantity = Quantity.of(model, kind, question.parameter, is_per_trial=True)
    if len(grids.chosen(question.variables)) == 2:
        return plot_surface(posterior, question, quantity, split, prob, has_points)
    categories = model.family.categories if quantity.has_categories else None
    if categories and question.by and split:
        raise OptionError("The categories take the colours, so give by or panels, not both.")
    by, split = (None, split or question.by) if categories else (question.by, split)
    x = Axis.of(grids, "x", question.variables, is_main=True)
    series, panel = Axis.of(grids, "by", by), Axis.of(grids, "panels", split)
    check_panels(len(panel.values), f"Choose some, as in panels={{{panel.name!r}: [...]}}.")
    found = Estimates.of(posterior, question, quantity, [panel, series, x], prob)
    table = found.values[:, 0].swapaxes(1, 2) if categories else found.values[:, :, :, 0]
    is_ordered = bool(series.name and not grids.is_factor(series.name))
    if categories:
        series, is_ordered = (
            Axis(quantity.name, list(categories.labels)),
            bool(model.family.thresholds),
        )
    palette = colors(len(series.values), is_ordered)
    points = DataPoints.of(grids, found.held) if has_points and is_of_y and not categories else None
    assert x.name
    figure, all_axes = panels(len(panel.values), sharex=True, sharey=True)
    for axes, value, curves in zip(all_axes, panel.values, table, strict=True):
        draw_curves(axes, x, grids.is_factor(x.name), curves, palette)
        if points:
            has_levels = series.name and grids.has_few_values(series.name)
            shades = matching(grids, series.name, series.values) if has_levels else None
            rows = matching(grids, panel.name, [value]) >= 0
            points.draw(axes, rows, x.name, x.values, shades, palette)
        axes.set_title(panel.title(value), fontsize=10)
    label_axes(figure, all_axes, literal(x.name), axis_label(quantity))
    add_legend(figure, all_axes, series)
    caption(figure, f"{found.caption(prob)} {literal(points.note) if points else ''}")
    return finished(figure, posterior)


def draw_curves(axes: Any, x: Axis, is_factor: bool, curves: Array, palette: list[Any]) -> None:
    for number, (mean, lower, upper) in enumerate(curves.swapaxes(1, 2)):
        color = palette[number]
        if is_factor:
            positions = np.arange(len(x.values)) + dodged(number, len(palette))
            axes.vlines(positions, lower, upper, color, linewidth=2, zorder=3)
            axes.plot(positions, mean, "o", color=color, zorder=4)
        else:
            axes.fill_between(x.values, lower, upper, color=color, alpha=0.2, linewidth=0, zorder=3)
            axes.plot(x.values, mean, color=color, zorder=4)
    if is_factor:
        rotation = 90 * (len(x.values) > 8)
        axes.set_xticks(range(len(x.values)), map(literal, x.values), rotation=rotation)
        axes.set_xlim(-0.5, len(x.values) - 0.5)
    elif len(x.values) == 2:
        axes.set_xticks(x.values)


def add_legend(figure: Figure, all_axes: list[Any], series: Axis) -> None:
    marks = {h.get_label(): h for axes in all_axes for h in axes.get_legend_handles_labels()[0]}
    count = len(series.values) * (len(series.values) > 1)
    handles = [*all_axes[0].get_lines()[:count], *marks.values()]
    if handles:
        labels, title = [*map(literal, series.values[:count]), *marks], literal(series.name)
        legend = figure.legend(
            handles,
            labels,
            title=title if count else None,
            frameon=False,
            loc="outside right upper",
        )
        for handle in legend.legend_handles[count:]:
            handle.set_edgecolor("0.3")  # type: ignore[union-attr]
