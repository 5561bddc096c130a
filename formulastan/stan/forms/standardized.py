"""Standardised group effects: sampled as z, their deviation from what the rest predicts.

Given the whitened coefficients and the smaller blocks, a block's effects are nearly normal, with
a precision that is the prior's plus `information`. So they are centred where a level has much
data and non-centred where it has little, at every value of the spread.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from formulastan.approximation.normal import Approximation
from formulastan.approximation.precision import (
    dense,
    level_positions,
    positive_part,
    times_by_level,
)
from formulastan.arrays import Array
from formulastan.parameters import Draws, Parameter
from formulastan.stan.forms.conditional import conditional_effects, level_chunks
from formulastan.stan.plan import Piece, Plan, Reader, by_label
from formulastan.terms.groups.block import GroupBlock

TRUSTED_VARIANCE = 0.4  # of a level's predictor, on a log or probability link
LEAST_MEAN_TRUST = 0.8  # below it, the usual steps often diverge
ALWAYS_ROTATED = 2500  # entries of a rotation that costs next to nothing


@dataclass(frozen=True, eq=False)
class Standardized(Piece):
    """A block whose effects are sampled on the scale of their conditional posterior.

    Their conditional score is `score - score_slope * raw`, less each link times its effects.
    """

    block: GroupBlock
    information: Array  # (levels, width, width)
    score: Array
    score_slope: Array
    bases: dict[Parameter, Array]
    links: dict[GroupBlock, Any]
    # Other blocks make these effects dependent; along the rotation's columns they are not.
    rotation: Array | None
    template = "forms/standardized"

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        block = self.block
        z = by_label(read("z", block))
        given = self.score[:, None] - self.score_slope @ read("raw", None)
        for weights, link in self.bases.items():
            given -= link @ draws[weights].reshape(weights.count, -1)
        for other, link in self.links.items():
            given -= link @ other.centered(draws[other.effects]).reshape(link.shape[1], -1)
        score, root = given.reshape(z.shape), block.sampled_root(draws)
        information = np.moveaxis(self.information, 0, -1)[..., None]
        effects = np.empty_like(z)
        for part in level_chunks(*z.shape[1:]):
            effects[:, part] = conditional_effects(
                z[:, part], root, information[:, :, part], score[:, part]
            )
        effects = effects if self.rotation is None else self.rotation @ effects
        return {block.effects: block.uncentered(effects)}


def standardize(plan: Plan, approximation: Approximation) -> Plan:
    numbers = [n for n, each in enumerate(approximation.effects) if each.block in plan.pieces]
    # Related levels are not independent under their prior, as this form needs them to be.
    numbers = [n for n in numbers if approximation.effects[n].block.grouping.mixing is None]
    if not numbers:
        return plan
    pieces = [standardized(approximation, number, plan.rows.count) for number in numbers]
    last = approximation.effects[-1]
    has_fixed_scale = np.array([plan.spec.predictors[n].link.is_unitless for n in last.predictors])
    if pieces[-1].block is last.block and has_fixed_scale.any():
        trust = trust_in_levels(approximation, has_fixed_scale)
        pieces[-1] = discounted(pieces[-1], np.where(has_fixed_scale, trust[:, None], 1))
        plan = replace(plan, is_curved=plan.is_curved or trust.mean() < LEAST_MEAN_TRUST)
    # Each may depend on those before it, and the likelihood on all of them.
    names = ", ".join(dict.fromkeys(piece.block.grouping.label for piece in pieces))
    return plan.without(*plan.likelihoods, *(piece.block for piece in pieces)).using(
        f"Standardized effects of {names}: sampled as `z`, their deviation from what the other "
        "parameters predict.",
        {piece.block: piece for piece in pieces} | plan.likelihoods,
    )


def standardized(approximation: Approximation, number: int, rows: int) -> Standardized:
    effects, span = approximation.effects[number], approximation.span(number)
    precision, prior = approximation.precision, approximation.spreads[number].precision
    size, rotation = approximation.coordinates.size, None
    mode = approximation.mode[span]
    if number == len(approximation.effects) - 1:
        assert precision.last is not None
        information = positive_part(precision.last - prior)
        regression = precision.regression
    else:
        covariance, regression = precision.given_earlier(span)
        may_rotate = number == 0 and effects.shape[0] == 1 and effects.block.distribution.is_normal
        if may_rotate and effects.size**2 <= ALWAYS_ROTATED + 2 * rows:
            variances, rotation = np.linalg.eigh(covariance)
            regression, mode = rotation.T @ regression, rotation.T @ mode
            information = positive_part(1 / variances[:, None, None] - prior)
        else:
            information = positive_part(
                np.linalg.inv(covariance[level_positions(effects.shape)]) - prior
            )
    coupling = times_by_level(information + prior, regression)
    score = times_by_level(information + prior, mode)
    links = {}
    for earlier in range(number):
        other = approximation.span(earlier)
        # Only levels that share rows are linked, which keeps the product as cheap as the rows.
        shared = approximation.overlap[span.start - size : span.stop - size]
        link = sparse.csr_array(
            (shared[:, other.start - size : other.stop - size] != 0).multiply(coupling[:, other])
        )
        if link.nnz:
            links[approximation.effects[earlier].block] = (
                link.toarray() if 4 * link.nnz > np.prod(link.shape) else link
            )
            score = score + link @ approximation.mode[other]
    score, score_slope, bases = approximation.linear_score(score, dense(coupling[:, :size]))
    return Standardized(effects.block, information, score, score_slope, bases, links, rotation)


def trust_in_levels(approximation: Approximation, has_fixed_scale: Array) -> Array:
    """Over a wide range such a likelihood flattens, so its curvature at the mode overstates it."""
    last = approximation.effects[-1]
    variances = approximation.precision.row_variances(last.level, last.columns * has_fixed_scale)
    totals, rows = (
        np.bincount(last.level, each, last.shape[1]) for each in (variances, variances > 0)
    )
    return np.asarray(TRUSTED_VARIANCE / np.maximum(totals / np.maximum(rows, 1), TRUSTED_VARIANCE))


def discounted(piece: Standardized, trust: Array) -> Standardized:
    """As if each level's data counted for only that much, which moves it towards non-centred.

    `trust` has a row for each level, and a column for each of its coefficients.
    """
    scale = sparse.diags_array(trust.T.ravel(), format="csr")
    return replace(
        piece,
        information=piece.information * np.sqrt(trust[:, :, None] * trust[:, None, :]),
        score=scale @ piece.score,
        score_slope=scale @ piece.score_slope,
        bases={weights: scale @ link for weights, link in piece.bases.items()},
        links={block: scale @ link for block, link in piece.links.items()},
    )
