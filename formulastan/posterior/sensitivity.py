"""Prior sensitivity by power-scaling (Kallioinen et al. 2024), through ArviZ."""

from itertools import compress

import numpy as np
import pandas as pd
from scipy import special

from formulastan.arrays import Array
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.draws import Posterior
from formulastan.posterior.joint import log_likelihoods
from formulastan.posterior.summary import marked

THRESHOLD = 0.05
POWERS = (0.99, 1.01)
GOOD_PART = 0.5  # of a posterior standard deviation


def log_priors(parameter: Parameter, draws: Draws) -> tuple[Array, Array]:
    """Each element's values as its prior sees them, and that prior's log density at them."""
    values = draws[parameter].reshape(parameter.count, -1)
    if parameter.centering:
        at_means = np.array([[prior.at_means] for prior in parameter.priors])
        values = np.where(at_means, parameter.as_sampled(draws), values)
    if not parameter.has_joint_prior:
        return values, parameter.log_kernels(values)
    return values, parameter.constraint.joint_log_kernel(values)[None]


@np.errstate(all="ignore")
def swayed_by_defaults(posterior: Posterior) -> tuple[str, ...]:
    """A mean's slope in the power of its prior is its covariance with that prior's log density."""
    draws, found = posterior.spec.where_priors_apply(posterior.draws), list[str]()
    for parameter in posterior.spec.parameters:
        is_default = np.array([prior.key is None for prior in parameter.priors])
        if is_default.any():
            values, densities = log_priors(parameter, draws)
            deviations = values - values.mean(axis=1, keepdims=True)
            moves = np.vecdot(deviations, densities) / np.sqrt(
                posterior.count * np.vecdot(deviations, deviations)
            )
            found += compress(parameter.labels, is_default & (np.abs(moves) > GOOD_PART))
    return tuple(found)


def prior_sensitivity(posterior: Posterior) -> pd.DataFrame:
    """The group effects' own distribution is part of the model, so it is not scaled."""
    from arviz_stats.base import array_stats

    totals = log_likelihoods(posterior, posterior.spec.rows, lambda each: each.sum(axis=0))
    moved = posterior.spec.where_priors_apply(posterior.draws)
    densities = {
        "prior": np.vstack([log_priors(each, moved)[1] for each in moved if each.priors]).sum(
            axis=0
        ),
        "likelihood": sum(totals, np.zeros(())),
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
