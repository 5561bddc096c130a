"""Conditional effects: the expected response against a predictor, over the data."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from formulastan.arrays import Array
from formulastan.design.columns import type_name
from formulastan.design.levels import labels_of
from formulastan.errors import OptionError, check_choice, listing
from formulastan.posterior.draws import Posterior
from formulastan.posterior.effects import predictions, without_serial_residuals
from formulastan.posterior.grids import Grids, Variables
from formulastan.report.canvas import (
    DATA_COLOR,
    colors,
    finished,
    label_axes,
    literal,
    panels,
)

MOST_PANELS = 100
MOST_POINTS = 5000


def one_variable(
    grids: Grids, role: str, variable: Variables, is_main: bool = False
) -> tuple[str | None, list[Any]]:
    chosen = grids.chosen(variable)
    if len(chosen) > 1 or (is_main and not chosen):
        raise OptionError(f"{role} takes one predictor, but got {listing(chosen) or 'none'}.")
    for name, given in chosen.items():
        return name, grids.values(name, is_main) if given is None else given
    return None, [None]


def plot_effects(
    posterior: Posterior,
    x: Variables,
    by: Variables,
    split: Variables,
    at: Variables,
    groups: Any,
    prob: float,
    kind: str,
) -> Figure:
    """Categories take the colours; then `by` makes the panels, unless those are given."""
    posterior = without_serial_residuals(posterior)
    spec, grids = posterior.spec, Grids(posterior.spec)
    categories = spec.family.categories
    check_choice(
        "kind", kind, ["mean"] if spec.family.is_one_of_categories else ["mean", "response"]
    )
    if categories and by and split:
        raise OptionError("The categories take the colours, so give by or panels, not both.")
    by, split = (None, split or by) if categories else (by, split)
    x_name, x_values = one_variable(grids, "x", x, is_main=True)
    by_name, by_values = one_variable(grids, "by", by)
    panel_name, panel_values = one_variable(grids, "panels", split)
    if len(panel_values) > MOST_PANELS:
        raise OptionError(
            f"That makes {len(panel_values)} panels. "
            f"Choose some, as in panels={{{panel_name!r}: [...]}}."
        )
    axes_values = {panel_name: panel_values, by_name: by_values, x_name: x_values}
    chosen = {name: values for name, values in axes_values.items() if name is not None}
    held = grids.chosen(at)
    if len(chosen) < 1 + bool(by_name) + bool(panel_name) or any(
        n in chosen or len(v or []) != 1 for n, v in held.items()
    ):
        raise OptionError(
            "x, by, panels and at need different predictors, and at one value for each."
        )
    found = predictions(posterior, chosen | held, groups, prob, kind)
    table = on_whole_grid(found, chosen, len(categories or [0]))
    table = table.reshape(len(panel_values), len(by_values), len(x_values), -1, 3)
    table = table[:, 0].swapaxes(1, 2) if categories else table[:, :, :, 0]
    series = list(categories.labels) if categories else by_values
    is_ordered = (
        bool(spec.family.thresholds)
        if categories
        else bool(by_name and not grids.is_factor(by_name))
    )
    palette = colors(len(series), is_ordered)
    assert x_name is not None
    is_discrete = grids.is_factor(x_name)
    figure, all_axes = panels(len(panel_values), sharex=True, sharey=True)
    for axes, panel, values in zip(all_axes, panel_values, table, strict=True):
        for number, (mean, lower, upper) in enumerate(values.swapaxes(1, 2)):
            style = {"color": palette[number], "label": literal(series[number])}
            if is_discrete:
                positions = np.arange(len(x_values)) + 0.5 * ((number + 0.5) / len(series) - 0.5)
                axes.vlines(positions, lower, upper, palette[number], linewidth=2, zorder=3)
                axes.plot(positions, mean, "o", zorder=4, **style)
            else:
                axes.fill_between(
                    x_values, lower, upper, color=palette[number], alpha=0.2, linewidth=0, zorder=3
                )
                axes.plot(x_values, mean, zorder=4, **style)
        if not categories:
            rows = matching(grids, panel_name, [panel]) >= 0
            shade = (
                matching(grids, by_name, by_values)
                if by_name and grids.has_few_values(by_name)
                else None
            )
            scatter_data(axes, grids, rows, x_name, x_values, shade, palette)
        if is_discrete:
            axes.set_xticks(
                range(len(x_values)), map(literal, x_values), rotation=90 * (len(x_values) > 8)
            )
            axes.set_xlim(-0.5, len(x_values) - 0.5)
        elif len(x_values) == 2:
            axes.set_xticks(x_values)
        if panel_name:
            axes.set_title(f"{literal(panel_name)} = {literal(panel)}", fontsize=10)
    response = literal(spec.response.node)
    label_axes(
        figure,
        all_axes,
        literal(x_name),
        f"Probability of {response}"
        if spec.family.is_one_of_categories or "trials" in spec.values
        else response,
    )
    if len(series) > 1:
        title = response if categories else literal(by_name)
        handles = all_axes[0].get_lines()[: len(series)]
        figure.legend(
            handles, map(literal, series), title=title, frameon=False, loc="outside right upper"
        )
    return finished(figure, posterior)


def on_whole_grid(found: pd.DataFrame, chosen: dict[str, list[Any]], categories: int) -> Array:
    """The centre and interval at each combination, and NaN at those that do not exist."""
    shape = [*map(len, chosen.values())]
    places = [
        pd.Index(labels_of(values)).get_indexer_for(labels_of(found.iloc[::categories, number]))
        for number, values in enumerate(chosen.values())
    ]
    if len(set(zip(*places, strict=True))) < len(found) // categories:
        raise OptionError(
            "Each of those groups lies in several others. Name those too, with by or panels."
        )
    centre = found["mean"].fillna(found["median"])
    table = np.full((*shape, categories, 3), np.nan)
    table[tuple(places)] = np.c_[centre, found[["lower", "upper"]]].reshape(-1, categories, 3)
    return table


def matching(grids: Grids, name: str | None, values: list[Any]) -> Array:
    """Each fitted row's position among the values (the nearest, for numbers), or else -1."""
    if name is None:
        return np.zeros(len(grids.frame), int)
    column = grids.frame[name]
    if grids.has_few_values(name):
        return pd.Index(labels_of(values)).get_indexer(pd.Index(labels_of(column)))
    choices = pd.Series([*grids.values(name, is_main=False), *values]).drop_duplicates()
    nearest = np.abs(column.to_numpy()[:, None] - choices.to_numpy()).argmin(axis=1)
    return pd.Index(values).get_indexer(pd.Index(choices.to_numpy()[nearest]))


def scatter_data(
    axes: Any,
    grids: Grids,
    rows: Array,
    name: str,
    values: list[Any],
    shade: Array | None,
    palette: list[Any],
) -> None:
    spec, rng = grids.spec, np.random.default_rng(0)
    x, y = grids.frame[name].to_numpy(), spec.values["y"]
    if "trials" in spec.values:
        y = y / np.where(spec.values["trials"] > 0, spec.values["trials"], np.nan)
    if grids.is_factor(name):
        x = matching(grids, name, values)
        rows, x = rows & (x >= 0), x + rng.uniform(-0.12, 0.12, len(x))
    elif grids.has_few_values(name) and type_name(grids.frame[name]) == "numbers":
        x = x + np.ptp(x) * rng.uniform(-0.03, 0.03, len(x))
    shown = rng.permutation(np.flatnonzero(rows if shade is None else rows & (shade >= 0)))[
        :MOST_POINTS
    ]
    color = DATA_COLOR if shade is None else [palette[position] for position in shade[shown]]
    axes.scatter(
        x[shown], y[shown], 12, color, alpha=0.5 if len(shown) < 300 else 0.2, linewidths=0
    )
