"""Averages over the population of groups, for `groups="average"`.

In one row and draw, all the group effects add up to one normal deviation for each predictor.
"""

from collections.abc import Callable

import numpy as np
import scipy
from scipy import special

from formulastan.arrays import Array
from formulastan.posterior.draws import Posterior
from formulastan.spec.model_spec import Rows
from formulastan.terms.group import GroupTerm

NODES_PER_AXIS = {1: 40, 2: 16, 3: 8}
QUASI_RANDOM_POINTS = 1024


def deviation_factors(posterior: Posterior, rows: Rows) -> tuple[list[int], Array]:
    """The predictors with groups, and their deviations' Cholesky factors (a, b, rows, draws)."""
    loadings: dict[int, dict[object, Array]] = {}
    for number, predictor in enumerate(posterior.spec.predictors):
        for term in predictor.terms:
            if isinstance(term, GroupTerm):
                own = loadings.setdefault(number, {})
                own[term.block] = own.get(term.block, 0) + term.loadings(
                    rows.terms[term], posterior.draws
                )
    by_block = list(loadings.values())
    factors = np.zeros((len(by_block), len(by_block), rows.count, posterior.count))
    for a, b in zip(*np.tril_indices(len(by_block)), strict=True):
        shared = [block for block in by_block[a] if block in by_block[b]]
        entry = sum((by_block[a][block] * by_block[b][block]).sum(axis=0) for block in shared)
        entry = entry - (factors[a, :b] * factors[b, :b]).sum(axis=0)
        factors[a, b] = (
            np.sqrt(np.maximum(entry, 0)) if a == b else entry / (factors[b, b] + 1e-300)
        )
    return list(loadings), factors


def shifted(etas: list[Array], numbers: list[int], deviations: Array) -> list[Array]:
    moved = dict(zip(numbers, deviations, strict=True))
    return [eta + moved.get(number, 0) for number, eta in enumerate(etas)]


def with_random_groups(
    posterior: Posterior, rows: Rows, etas: list[Array], rng: np.random.Generator
) -> list[Array]:
    numbers, factors = deviation_factors(posterior, rows)
    return shifted(etas, numbers, (factors * rng.standard_normal(factors.shape[1:])).sum(axis=1))


def averaged_mean(
    posterior: Posterior, rows: Rows, etas: list[Array], mean: Callable[[list[Array]], Array]
) -> Array:
    numbers, factors = deviation_factors(posterior, rows)
    if not numbers:
        return mean(etas)
    total: Array = np.zeros(())
    for node, weight in zip(*normal_rule(len(numbers)), strict=True):
        total = total + weight * mean(
            shifted(etas, numbers, np.einsum("abns,b->ans", factors, node))
        )
    return total


def normal_rule(dimensions: int) -> tuple[Array, Array]:
    """Nodes and weights for a standard normal: Gauss-Hermite, or Sobol in many dimensions."""
    if dimensions not in NODES_PER_AXIS:
        points = scipy.stats.qmc.Sobol(dimensions, seed=0).random(QUASI_RANDOM_POINTS)
        return special.ndtri(points), np.full(len(points), 1 / len(points))
    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES_PER_AXIS[dimensions])
    grid = np.indices([len(nodes)] * dimensions).reshape(dimensions, -1).T
    return nodes[grid], np.prod(weights[grid] / weights.sum(), axis=1)
