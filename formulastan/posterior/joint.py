"""The likelihood of all that each row has, whatever the responses."""

from collections.abc import Callable, Iterator

import numpy as np

from formulastan.arrays import Array
from formulastan.observations.rows import JointRows
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import NUMBERS_PER_CHUNK, in_threads
from formulastan.posterior.psis import log_mean_exp


def log_likelihoods(
    posterior: Posterior,
    rows: JointRows,
    reduce: Callable[[Array], Array],
    seed: int = 0,
    given: JointRows | None = None,
) -> Iterator[Array]:
    """`reduce` of each chunk's (rows, draws), conditional on the part of them that is `given`."""
    spec, draws = posterior.spec, posterior.draws
    height = max(1, NUMBERS_PER_CHUNK // (posterior.count * len(spec.predictors)))

    def log_density(some: JointRows) -> Array:
        return spec.log_density(
            some, spec.linear_predictors(some, draws, seed), draws, posterior.count
        )

    def run(start: int) -> Array:
        part = slice(start, start + height)
        whole = log_density(rows.take(part))
        return reduce(whole if given is None else whole - log_density(given.take(part)))

    return in_threads(run, range(0, max(1, rows.count), height))


def log_scores(posterior: Posterior, rows: JointRows) -> Array:
    """The log predictive density of each row that has the posterior's response, given the rest."""
    given = None
    if name := posterior.response:
        rows = rows.take(np.flatnonzero(rows.is_present[name]))
        given = rows.hiding(slice(None), [name])
    return np.concatenate(list(log_likelihoods(posterior, rows, log_mean_exp, given=given)))
