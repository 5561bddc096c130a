"""Intraclass correlations on the link's scale (Nakagawa, Johnson and Schielzeth 2017)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import OptionError
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Chunk, Prediction
from formulastan.posterior.summary import ESTIMATES, estimates, marked


def icc(posterior: Posterior, prob: float) -> pd.DataFrame:
    """A varying slope's variance is averaged over the fitted rows (Johnson 2014)."""
    model, draws = posterior.model, posterior.draws
    terms = [term for predictor in model.locations for term in predictor.group_terms]
    if not terms:
        raise OptionError("icc() needs a group term, such as (1 | g), in a linear main formula.")
    if not all(term.block.distribution.is_normal for term in terms):
        raise OptionError(
            "Student-t effects need not have a variance, so icc() is not defined. "
            "Compare the groups' sds in summary()."
        )
    weights = model.values.get("weights", np.ones(len(model.table)))
    shares, residual = weights / weights.sum(), residual_variance(posterior)
    variances: dict[str, Array] = {}
    for term in terms:
        label, encoded = term.block.grouping.label, term.encode_columns(model.table)
        for start in range(0, len(shares), 100):
            rows = slice(start, start + 100)
            loadings = term.loadings({name: each[rows] for name, each in encoded.items()}, draws, 0)
            variances[label] = variances.get(label, 0) + shares[rows] @ (loadings**2).sum(axis=0)
    parts = np.array(list(variances.values()))
    values = estimates(parts / (parts.sum(axis=0) + residual), prob)
    table = pd.DataFrame(values, pd.Index(variances, name="group"), ESTIMATES)
    table.attrs["estimand"] = (
        f"Each factor's share of the variance that the population-level terms leave, on the "
        f"{model.family.link.name} scale."
    )
    return marked(table, posterior, "ICC")


def residual_variance(posterior: Posterior) -> Array:
    """At the mean of mu over the fitted rows, and averaged over their other parameters."""
    posterior = replace(posterior, spec=posterior.spec.unconditioned())
    model, prediction = posterior.model, Prediction.of(posterior, None, observed=True)
    if "se" in model.values:  # the typical sampling variance, as in I² (Higgins and Thompson 2002)
        precisions = 1 / np.maximum(model.values["se"], 1e-100) ** 2
        total, count = precisions.sum(), len(precisions)
        typical = (count - 1) / (total - (precisions / total) @ precisions)
        values = prediction.rows.values | {"se": np.full(count, np.sqrt(typical))}
        prediction = replace(prediction, rows=replace(prediction.rows, values=values))

    def total_of(chunk: Chunk, values: Array | float) -> Array:
        weights = chunk.rows.values.get("weights", np.ones(chunk.rows.count))
        full = np.broadcast_to(values, (chunk.rows.count, posterior.count))
        return np.asarray(weights @ full / model.rows.total_weight)

    mu = sum(prediction.map(lambda chunk: total_of(chunk, chunk.likelihood().theta.get("mu", 0))))

    def variance(chunk: Chunk) -> Array:
        found = model.family.latent_variance(chunk.likelihood().theta | {"mu": mu})
        if found is None:
            raise OptionError(
                f"No residual variance is defined for {model.family.describe()}. "
                "Compare the groups' sds in summary()."
            )
        return total_of(chunk, found)

    return sum(prediction.map(variance), np.zeros(()))
