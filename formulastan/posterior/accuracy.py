"""How well the predictions match the responses: explained variance, and held-out error."""

from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import DataError
from formulastan.families.likelihood import along_rows
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Chunk, Prediction
from formulastan.posterior.psis import log_mean_exp
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.summary import ESTIMATES, estimates, marked


def r2(posterior: Posterior, prob: float) -> pd.DataFrame:
    """The variance of E[y], over that plus the residuals' variance (Gelman et al. 2019)."""
    model = posterior.model
    has_ranks = model.family.is_one_of_categories and bool(model.family.thresholds)

    def mean_of(chunk: Chunk) -> Array:
        mean = chunk.drawn(Quantity(model))
        return np.tensordot(np.arange(1, len(mean) + 1), mean, 1) if has_ranks else mean

    origin = mean_of(Chunk(Prediction.of(posterior, None), slice(0, 1)))  # keeps the sums small

    def sums(chunk: Chunk) -> Array:
        values, mean = chunk.rows.values, mean_of(chunk)
        y = along_rows(values["y"])
        if "censored" in values:  # a censored row's residual is unknown, so all are simulated
            y = chunk.response()
        parts = np.stack([mean - origin, y - mean if has_ranks else model.family.residual(y, mean)])
        weights = values.get("weights", np.ones(chunk.rows.count))
        return np.stack([weights @ parts, weights @ parts**2])

    total = np.sum(model.values.get("weights", len(model.table)))
    first, second = (
        sum(Prediction.of(posterior, None, observed=True).map(sums), np.zeros(())) / total
    )
    explained, unexplained = (second - first**2).reshape(2, -1, posterior.count).sum(axis=1)
    values = estimates(explained / (explained + unexplained), prob)
    return marked(pd.DataFrame([values], ["R2"], ESTIMATES), posterior)


def prediction_error(posterior: Posterior, data: Any, prob: float, seed: Any) -> pd.Series[float]:
    prediction = Prediction.of(posterior, data, seed=seed, observed=True)
    family, values = posterior.model.family, prediction.rows.values
    if not prediction.rows.count:
        raise DataError("The data have no rows to measure the error on.")
    y, table = values["y"], prediction.table("response", prob).to_numpy()
    weights = values.get("weights", np.ones(len(y)))
    if np.any(values.get("censored", False)):  # the rest were selected by their outcome
        weights = weights * np.nan

    def average(errors: Array) -> float:
        return float(weights @ errors.reshape(len(y), -1).mean(axis=1) / weights.sum())

    if family.is_one_of_categories:
        misses = table - (y[:, None] == np.arange(1, table.shape[1] + 1))
        errors = {
            "accuracy": average(table.argmax(axis=1) + 1 == y),
            "brier": average((misses**2).sum(1)),
        }
    else:
        mean, _, lower, upper, _ = table.T.reshape(-1, *y.shape)
        residuals = family.residual(y, mean)
        errors = {
            "rmse": average(residuals**2) ** 0.5,
            "mae": average(np.abs(residuals)),
            "coverage": average((lower <= y) & (y <= upper)),
        }
    name = f"approximate ({posterior.algorithm})" if posterior.is_approximate else None
    scores = prediction.map(lambda chunk: log_mean_exp(chunk.log_likelihood()).sum())
    return pd.Series({"elpd": float(sum(scores)), **errors}, name=name)
