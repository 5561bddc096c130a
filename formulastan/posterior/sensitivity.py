"""Prior sensitivity by power-scaling (Kallioinen et al. 2024), through ArviZ."""

import numpy as np
import pandas as pd
from scipy import special

from formulastan.arrays import Array
from formulastan.parameters import Draws, Parameter, correlation_matrices
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Forecast
from formulastan.posterior.summary import marked

THRESHOLD = 0.05
POWERS = (0.99, 1.01)


def log_prior(parameter: Parameter, draws: Draws) -> Array:
    total = np.zeros(draws[parameter].shape[-1])
    for group in parameter.prior_groups:
        if parameter.kind == "correlation":
            assert isinstance(parameter.size, int)
            values = np.linalg.det(correlation_matrices(draws[parameter], parameter.size))[None]
        else:
            values = parameter.as_sampled(draws) if group.priors[0].at_means else draws[parameter]
            values = values.reshape(parameter.count, -1)
        chosen = values if parameter.has_joint_prior else values[group.positions]
        total += group.log_kernel(chosen).sum(axis=0)
    return total


def prior_sensitivity(posterior: Posterior) -> pd.DataFrame:
    """The group effects' own distribution is part of the model, so it is not scaled."""
    from arviz_stats.base import array_stats

    forecast = Forecast.of(posterior, None, observed=True)
    densities = {
        "prior": np.sum([log_prior(each, posterior.draws) for each in posterior.draws], axis=0),
        "likelihood": np.sum(list(forecast.map(lambda c: c.log_likelihood().sum(axis=0))), axis=0),
    }
    labels, draws = posterior.labelled()
    table = pd.DataFrame(0.0, labels, list(densities))
    for name, density in densities.items():
        if np.ptp(density) > 0:
            # Powers this near 1 give weights too mild to need Pareto smoothing.
            weights = (special.softmax((power - 1) * density) for power in POWERS)
            lower, upper = map(posterior.by_chain, weights)
            table[name] = [
                float(array_stats.power_scale_sense(values, lower, upper, *POWERS))
                for values in posterior.by_chain(draws)
            ]
    is_sensitive, is_informed = (table > THRESHOLD).to_numpy().T
    reasons = np.where(is_informed, "prior and data conflict", "strong prior or weak data")
    table["diagnosis"] = np.where(is_sensitive, reasons, "")
    return marked(table, posterior)
