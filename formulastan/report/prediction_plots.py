"""The predictions for new rows, as intervals, violins, or ribbons along time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from formulastan.arrays import Array
from formulastan.design.columns import as_frame, type_name
from formulastan.design.levels import labels_of
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Prediction, checked_groups
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.summary import estimates
from formulastan.report.canvas import (
    MODEL_COLOR,
    caption,
    check_panels,
    finished,
    label_axes,
    literal,
    panels,
)
from formulastan.report.replications import points
from formulastan.spec.response_model import ResponseModel

MOST_ROWS = {"intervals": 5000, "violins": 100, "ribbons": 50_000}


def plot_predictions(
    posterior: Posterior,
    data: Any,
    x: str | None,
    kind: str,
    style: str | None,
    by: str | None,
    groups: Any,
    prob: float,
    seed: Any,
) -> Figure:
    model, frame = posterior.model, as_frame(data)
    for role, name in {"x": x, "by": by}.items():
        if name is not None:
            check_choice(role, name, list(frame.columns))
    is_probability = model.family.is_one_of_categories and kind != "link"
    quantity = Quantity.of(model, "mean" if is_probability else kind)
    prediction = Prediction.of(posterior, frame, groups, seed)
    frame = frame.assign(**{n: c.array for n, c in prediction.rows.table.frame.items()})
    times, series = time_columns(model, frame)
    used = [*times, *model.columns(False, checked_groups(model, groups))]
    x = x or next((n for n in used if n in frame and n != by and frame[n].nunique() > 1), None)
    if by is None and x in times and style in (None, "ribbons") and frame[x].duplicated().any():
        by = next((name for name in series if not frame.duplicated([name, x]).any()), None)
    is_path = x is not None and not frame.duplicated([x, by] if by else x).any()
    style = style or ("ribbons" if x in times and is_path and len(frame) > 1 else "intervals")
    check_choice("style", style, list(MOST_ROWS))
    if not 0 < len(frame) <= MOST_ROWS[style]:
        raise OptionError(f"Plot from 1 to {MOST_ROWS[style]:,} rows as {style}.")
    values = frame[x] if x else frame.index.to_series()
    if style == "ribbons" and not (is_path and type_name(values) in ("numbers", "dates")):
        raise OptionError(
            "Ribbons need a number or date as x, once in each series. Name it with by."
        )
    codes, levels = pd.factorize(frame[by], sort=True) if by else (np.zeros(len(frame)), [None])
    names = (
        model.family.categories.labels
        if quantity.has_categories and model.family.categories
        else [None]
    )
    check_panels(len(names) * len(levels), "Pass the rows of fewer series.")
    draws = prediction.draws(quantity.kind).reshape(len(names), len(frame), -1)
    figure, all_axes = panels(len(names) * len(levels), sharey=True, sharex=style == "ribbons")
    for axes, (level, category) in zip(all_axes, np.ndindex(len(levels), len(names)), strict=True):
        rows = codes == level
        if style == "ribbons":
            ribbons(axes, values[rows], draws[category, rows], prob)
            if quantity.kind != "link" and not quantity.has_categories:
                fitted_rows(axes, model, x, by, levels[level])
        else:
            intervals(axes, values[rows], draws[category, rows], prob, style == "violins")
        about = {by: levels[level], quantity.name: names[category]}
        titles = (f"{literal(k)} = {literal(v)}" for k, v in about.items() if v is not None)
        axes.set_title(", ".join(titles), fontsize=10)
    what = "Probability" if is_probability else literal(quantity.name)
    what = {"link": f"Linear predictor of {what}", "mean": f"Expected {what}"}.get(
        kind * (not is_probability), what
    )
    label_axes(figure, all_axes, literal(x or "row"), what)
    inner = "50% and " * (style == "ribbons")
    sentence = literal(prediction.estimand(quantity))
    caption(figure, f"{sentence} The mean, with {inner}{100 * prob:g}% intervals.")
    return finished(figure, posterior)


def time_columns(model: ResponseModel, frame: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The columns that hold times, and those that may tell series apart."""
    serial = model.observations.nodes
    dates = [name for name in frame if type_name(frame[name]) == "dates"]
    others = [*model.names_in(serial[1:]), *model.columns(observed=False)]
    series = [n for n in others if n in frame and n in model.grouping_columns]
    return [*model.names_in(serial[:1]), *dates], series


def intervals(axes: Any, values: pd.Series, draws: Array, prob: float, has_violins: bool) -> None:
    is_numeric = values.dtype.kind in "iuf" and values.is_unique
    is_dated = type_name(values) == "dates" and not has_violins
    positions = values.to_numpy() if is_numeric or is_dated else np.arange(len(values))
    mean, _, lower, upper = estimates(draws, prob).T
    if has_violins:
        width = 0.8 * np.diff(np.sort(positions)).min() if len(positions) > 1 else 0.8
        for body in axes.violinplot(draws.T, positions, widths=width, showextrema=False)["bodies"]:
            body.set(facecolor=MODEL_COLOR, alpha=0.3)
    axes.plot(positions, mean, "o", color=MODEL_COLOR, markersize=4)
    axes.vlines(positions, lower, upper, MODEL_COLOR, linewidth=1.5)
    if not is_numeric and not is_dated:
        axes.set_xticks(positions, map(literal, values), rotation=90 * (len(values) > 8))


def ribbons(axes: Any, times: pd.Series, draws: Array, prob: float) -> None:
    order = times.argsort().to_numpy()
    x = times.to_numpy()[order]
    for share in (prob, 0.5):
        mean, _, lower, upper = estimates(draws, share)[order].T
        axes.fill_between(x, lower, upper, color=MODEL_COLOR, alpha=0.22, linewidth=0)
    axes.plot(x, mean, color=MODEL_COLOR)


def fitted_rows(axes: Any, model: ResponseModel, x: Any, by: str | None, level: Any) -> None:
    frame = model.table.frame
    if x in frame and (by is None or by in frame):
        rows = np.isin(labels_of(frame[by]), labels_of([level])) if by else slice(None)
        is_censored = model.values.get("censored", np.zeros(len(frame), bool))
        points(axes, frame[x].to_numpy()[rows], model.values["y"][rows], is_censored[rows])
