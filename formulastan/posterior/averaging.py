"""Averages over the population of groups, for `groups="average"` and for unseen groups.

In one row and draw, all the group effects add up to one normal deviation for each predictor.
Student-t effects make it a mixture of such deviations.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy
from scipy import special

from formulastan import triangles
from formulastan.arrays import Array
from formulastan.design.grouping import digest
from formulastan.observations.rows import Rows
from formulastan.posterior.draws import Posterior
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.groups.block import as_normal_mixture
from formulastan.terms.groups.term import GroupTerm

NODES_PER_AXIS = {2: 16, 3: 8}
NODES_BY_SPREAD = {0.5: 10, 1: 16, 2: 40}  # in one dimension, the Gauss-Hermite nodes up to each
EVEN_STEP = 1.0  # beyond that, even steps this long on the link's scale resolve its bend
MOST_NODES = 400
NORMAL_REACH = 6.5  # standard deviations, beyond which lies 1e-10 of a normal
QUASI_RANDOM_POINTS = 1024
NEGLIGIBLE_WEIGHT = 1e-6


def random_terms(model: ResponseModel, rows: Rows, with_unseen: bool) -> list[GroupTerm]:
    """Those that are averaged over; `with_unseen`, also those that have an unseen group."""
    encoded = {term: rows.terms[term] for term in model.group_terms if term in rows.terms}
    return [
        term
        for term, own in encoded.items()
        if "index" not in own or (with_unseen and term.unknown_share(own).any())
    ]


def has_unseen_group(model: ResponseModel, rows: Rows) -> Array:
    named = (term for term in random_terms(model, rows, True) if "index" in rows.terms[term])
    shares = sum((term.unknown_share(rows.terms[term]) for term in named), np.zeros(rows.count))
    return shares > 0


def deviation_factors(
    posterior: Posterior, rows: Rows, terms: list[GroupTerm], seed: int
) -> tuple[list[int], Array]:
    """The predictors with groups, and their deviations' Cholesky factors (a, b, rows, draws)."""
    loadings: dict[int, dict[object, Array]] = {}
    for number, predictor in enumerate(posterior.model.predictors):
        for term in (term for term in predictor.group_terms if term in terms):
            own, added = (
                loadings.setdefault(number, {}),
                term.loadings(rows.terms[term], posterior.draws, seed),
            )
            own[term.block] = own.get(term.block, 0) + added
    by_block = list(loadings.values())
    covariances = np.zeros((len(by_block), len(by_block), rows.count, posterior.count))
    for a, b in zip(*np.tril_indices(len(by_block)), strict=True):
        for block in (block for block in by_block[a] if block in by_block[b]):
            covariances[a, b] += (by_block[a][block] * by_block[b][block]).sum(axis=0)
    return list(loadings), triangles.cholesky(covariances)


def shifted(etas: list[Array], numbers: list[int], deviations: Array) -> list[Array]:
    moved = dict(zip(numbers, deviations, strict=True))
    return [eta + moved.get(number, 0) for number, eta in enumerate(etas)]


def with_random_groups(
    posterior: Posterior, rows: Rows, etas: list[Array], seed: int, is_shared: bool = False
) -> list[Array]:
    """Each row gets a new group of its own, or with `is_shared` all get the same one."""
    etas, owners = list(etas), replace(rows, numbers=np.zeros(1, int)) if is_shared else rows
    terms = random_terms(posterior.model, rows, with_unseen=False)
    noise = {}
    for block in {term.block for term in terms}:
        shape, stream = (block.width, posterior.count), [seed, digest(block.effects.labels[0])]
        noise[block] = owners.noise(stream, shape, partial(block.noise, shape, posterior.draws))
    for number, predictor in enumerate(posterior.model.predictors):
        for term in (term for term in terms if term in predictor.terms):
            loadings = term.loadings(rows.terms[term], posterior.draws, seed)
            etas[number] = etas[number] + (loadings * noise[term.block]).sum(axis=0)
    return etas


def averaged_mean(
    posterior: Posterior,
    rows: Rows,
    terms: list[GroupTerm],
    etas: list[Array],
    mean: Callable[[list[Array]], Array],
    seed: int,
) -> Array:
    total: Array = np.zeros(())
    for share, draws in as_normal_mixture((term.block for term in terms), posterior.draws):
        if share.max() < NEGLIGIBLE_WEIGHT:
            continue
        numbers, factors = deviation_factors(replace(posterior, draws=draws), rows, terms, seed)
        is_single = len(numbers) == 1
        rule = rule_for(posterior, numbers[0], factors) if is_single else normal_rule(len(numbers))
        for node, weight in zip(*rule, strict=True):
            deviations = np.einsum("abns,b->ans", factors, node)
            total = total + share * weight * mean(shifted(etas, numbers, deviations))
    return total


def rule_for(posterior: Posterior, number: int, factors: Array) -> tuple[Array, Array]:
    """In one dimension. The wider the groups' spread, the sharper the link's bend within it."""
    anchor = posterior.model.predictors[number].anchor
    spread = float(factors.max(initial=0)) / (anchor.spread if anchor.is_in_data_units else 1)
    for widest, count in NODES_BY_SPREAD.items():
        if spread <= widest:
            return normal_rule(1, count)
    # An unbounded mean can grow as fast as exp, whose weight lies `spread` deviations out.
    reach = NORMAL_REACH + (0 if posterior.model.has_bounded_mean else min(spread, NORMAL_REACH))
    nodes = np.linspace(-reach, reach, min(MOST_NODES, int(2 * reach * spread / EVEN_STEP)))
    weights = np.exp(-(nodes**2) / 2)
    return nodes[:, None], weights / weights.sum()


def normal_rule(
    dimensions: int, count: int | None = None, quasi_random: int = QUASI_RANDOM_POINTS
) -> tuple[Array, Array]:
    """Nodes and weights for a standard normal: Gauss-Hermite, or Sobol in many dimensions."""
    if not (count := count or NODES_PER_AXIS.get(dimensions)):
        points = scipy.stats.qmc.Sobol(dimensions, seed=0).random(quasi_random)
        return special.ndtri(points), np.full(len(points), 1 / len(points))
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    grid = np.indices([len(nodes)] * dimensions).reshape(dimensions, -1).T
    return nodes[grid], np.prod(weights[grid] / weights.sum(), axis=1)
