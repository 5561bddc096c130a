"""Predictive checks: which one suits the family, and the rows that go in each panel."""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from formulastan.arrays import Array
from formulastan.errors import OptionError, check_choice
from formulastan.posterior.draws import Posterior
from formulastan.posterior.loo import loo_pit, places_among
from formulastan.posterior.prediction import Prediction
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.units import labels_by
from formulastan.priors.scales import median
from formulastan.report import replications
from formulastan.report.canvas import check_panels, finished, label_axes, literal, panels
from formulastan.report.replications import Replications
from formulastan.spec.response_model import ResponseModel

KINDS = ("distribution", "stat", "intervals", "pit", "residuals", "rootogram")
FEWEST_REPLICATIONS = 200
MOST_REPLICATIONS = 1000
REPLICATED_NUMBERS = 2_000_000

# Of the responses and their weights.
STATISTICS: dict[str, Callable[[Array, Array], Any]] = {
    "mean": lambda y, weights: np.average(y, weights=weights),
    "sd": lambda y, weights: np.sqrt(np.cov(y, aweights=weights, ddof=0)),
    "median": median,
    "min": lambda y, weights: y.min(),
    "max": lambda y, weights: y.max(),
    "zeros": lambda y, weights: np.average(y == 0, weights=weights),
}


@np.errstate(all="ignore")
def plot_check(
    posterior: Posterior, kind: str | None, stat: Any, by: Any, seed: int, source: str = ""
) -> Figure:
    kind = kind or ("distribution" if stat is None else "stat")
    check_choice("kind", kind, KINDS)
    if stat is not None and kind != "stat":
        raise OptionError('stat belongs to kind="stat". Drop one of them.')
    asked = posterior.by_response(posterior.response or None).values()
    shown = [
        (each.model, *drawing(each.model, kind, stat), heading, data)
        for each in asked
        for heading, data in split_rows(each, kind, by, seed).items()
    ]
    check_panels(len(shown), "Split by a column with fewer levels.")
    figure, all_axes = panels(len(shown))
    for axes, (model, draw, x_label, heading, data) in zip(all_axes, shown, strict=True):
        draw(axes, data)
        axes.set_title(heading, fontsize=10)
        axes.set_ylabel(axes.get_ylabel() or literal(model.response.node))
        axes.set_xlabel(textwrap.fill(x_label, 34))
        if model.family.is_one_of_categories and model.family.categories:
            names = list(map(literal, model.family.categories.labels))
            if kind in ("distribution", "intervals"):
                axis = axes.xaxis if kind == "distribution" else axes.yaxis
                axis.set_ticks(range(1, len(names) + 1), names)
    if len(asked) == 1:
        y_labels = {axes.get_ylabel() for axes in all_axes}
        label_axes(figure, all_axes, x_label, y_labels.pop() if len(y_labels) == 1 else None)
    handles = {h.get_label(): h for axes in all_axes for h in axes.get_legend_handles_labels()[0]}
    words = [f"{each} {source}" if each.startswith("replicated") else each for each in handles]
    figure.legend(
        handles.values(), map(str.strip, words), frameon=False, loc="outside upper right", ncols=4
    )
    return finished(figure, posterior)


def split_rows(posterior: Posterior, kind: str, by: Any, seed: int) -> dict[str, Replications]:
    """By each panel's heading."""
    model = posterior.model
    is_counted = model.values.get("weights", np.ones(len(model.table))) > 0
    strata = {"": is_counted}
    if by is not None:
        codes, labels = pd.factorize(labels_by(posterior, by).iloc[model.numbers], sort=True)
        check_panels(len(labels), "Split by a column with fewer levels.")
        name = f"{literal(by)} = " if isinstance(by, str) else ""
        strata = {name + literal(each): is_counted & (codes == n) for n, each in enumerate(labels)}
    return {
        ", ".join(filter(None, [column, stratum])): data.take(rows)
        for column, data in replicated(posterior, kind, seed).items()
        for stratum, rows in strata.items()
        if rows.any()
    }


def drawing(model: ResponseModel, kind: str, stat: Any) -> tuple[Callable[..., None], str]:
    """What draws a panel, and the label of its x axis."""
    family, name = model.family, literal(model.response.node)
    is_censored = np.any(model.values.get("censored", False))
    is_unordered = family.is_one_of_categories and not family.thresholds
    if kind in ("stat", "rootogram") and is_censored:
        raise OptionError('Censored rows have no value to summarise. Use kind="pit".')
    if kind in ("stat", "intervals", "residuals") and is_unordered and not callable(stat):
        raise OptionError(f'Unordered categories have no {kind} to check. Use kind="pit", or none.')
    if kind == "stat":
        if callable(stat):
            compute, label = lambda y, weights: stat(y), getattr(stat, "__name__", "")
        else:
            check_choice("stat", label := stat or "mean", list(STATISTICS))
            compute = STATISTICS[label]
        label = {"zeros": "share of zeros"}.get(
            label, label if label.isidentifier() else "statistic"
        )
        return partial(replications.statistic, compute=compute), f"The {label} of {name}"
    if kind == "rootogram":
        if not family.support.is_discrete or family.is_one_of_categories:
            raise OptionError(f"A rootogram is for counts, and this family is {family.name}.")
        return replications.rootogram, name
    if kind != "distribution":
        return {
            "intervals": (replications.intervals, "Rows, in the order of their predictions"),
            "pit": (replications.uniformity, f"Leave-one-out PIT of {name}"),
            "residuals": (replications.residuals, f"Predicted {name}"),
        }[kind]
    if "censored" in model.values:
        return replications.survival, name
    if family.support.is_binary:
        event = literal(family.decode(np.ones(1))[0])
        return replications.calibration, f"Predicted probability of {name} = {event}"
    if family.support.is_discrete:
        return replications.frequencies, name
    return partial(replications.curves, has_spikes=family.support.has_lower), name


def replicated(posterior: Posterior, kind: str, seed: int) -> dict[str, Replications]:
    """For the response, or by name for each of its columns."""
    model, rows = posterior.model, len(posterior.model.table)
    count = np.clip(REPLICATED_NUMBERS // rows, FEWEST_REPLICATIONS, MOST_REPLICATIONS)
    prediction = Prediction.of(posterior.thinned(count), None, seed=seed)
    draws, mean = prediction.draws("response"), Quantity(model)
    expected = draws.mean(axis=-1)
    if kind == "residuals" or model.family.support.is_binary:  # the noise of that would show
        expected = np.concatenate(list(prediction.map(lambda c: c.drawn(mean).mean(-1))), axis=-1)
        if model.family.is_one_of_categories:
            expected = np.arange(1, len(expected) + 1) @ expected
    own = {"y": model.values["y"].T, "expected": expected}
    if kind == "pit":
        own["place"] = loo_pit(posterior, seed)
    elif kind == "residuals":
        ends = places_among(
            draws, model.values, np.full(draws.shape[-1], 1 / (draws.shape[-1] + 1))
        )
        lowest, highest = ends[..., 0], ends[..., 1] + 1 / (draws.shape[-1] + 1)
        own["place"] = np.random.default_rng(seed).uniform(lowest, highest)
    shared = {"weights": np.ones(rows)} | model.values
    if not model.family.is_multivariate or not model.family.categories:
        return {"": Replications(shared | own, draws)}
    return {
        literal(label): Replications(shared | {k: v[n] for k, v in own.items()}, draws[n])
        for n, label in enumerate(model.family.categories.labels)
    }
