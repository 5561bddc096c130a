"""Intervals and violins of the predictions for new rows."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from formulastan.design.columns import as_frame
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Forecast, checked_groups
from formulastan.posterior.summary import estimates
from formulastan.report.canvas import (
    MODEL_COLOR,
    finished,
    label_axes,
    literal,
    panels,
)

MOST_INTERVALS = 5000
MOST_VIOLINS = 100


def plot_predictions(
    posterior: Posterior,
    data: Any,
    x: str | None,
    kind: str,
    style: str,
    groups: Any,
    prob: float,
    seed: Any,
) -> Figure:
    check_choice("style", style, ("intervals", "violins"))
    spec, frame = posterior.spec, as_frame(data)
    x = x or next(
        (
            name
            for name in spec.columns(False, checked_groups(spec, groups))
            if name in frame and frame[name].nunique() > 1
        ),
        None,
    )
    if x is not None:
        check_choice("x", x, list(frame.columns))
    if not 0 < len(frame) <= (MOST_VIOLINS if style == "violins" else MOST_INTERVALS):
        raise OptionError(
            f"Plot from 1 to {MOST_VIOLINS} rows as violins, or {MOST_INTERVALS:,} as intervals."
        )
    is_probability = spec.family.is_one_of_categories and kind != "link"
    draws = Forecast.of(posterior, frame, groups, seed).draws("mean" if is_probability else kind)
    names = spec.family.categories.labels if draws.ndim == 3 and spec.family.categories else [None]
    values = frame[x] if x else frame.index.to_series()
    is_numeric = values.dtype.kind in "iuf" and values.is_unique
    positions = values.to_numpy(float) if is_numeric else np.arange(len(values))
    figure, all_axes = panels(len(names), sharey=True)
    for axes, name, own in zip(
        all_axes, names, draws.reshape(len(names), len(frame), -1), strict=True
    ):
        mean, _, lower, upper = estimates(own, prob).T
        if style == "violins":
            width = 0.8 * np.diff(np.sort(positions)).min() if len(positions) > 1 else 0.8
            for body in axes.violinplot(own.T, positions, widths=width, showextrema=False)[
                "bodies"
            ]:
                body.set(facecolor=MODEL_COLOR, alpha=0.3)
        axes.vlines(positions, lower, upper, MODEL_COLOR, linewidth=1.5)
        axes.plot(positions, mean, "o", color=MODEL_COLOR, markersize=4)
        if not is_numeric:
            axes.set_xticks(positions, map(literal, values), rotation=90 * (len(values) > 8))
        if name is not None:
            axes.set_title(f"{literal(spec.response.node)} = {literal(name)}", fontsize=10)
    what = "Probability" if is_probability else literal(spec.response.node)
    what = {"link": f"Linear predictor of {what}", "mean": f"Expected {what}"}.get(
        kind * (not is_probability), what
    )
    label_axes(figure, all_axes, literal(x or "row"), f"{what}: mean and {100 * prob:g}% interval")
    return finished(figure, posterior)
