"""A normal response's largest block of group effects, integrated out and redrawn afterwards.

Each level's columns are factorised as Z = QR. The residuals' parts along Q are normal with the
covariance sigma^2 I + R Sigma R', and the rest have plain variance sigma^2, whatever the effects.
Levels with equal R share that covariance, so their parts are pooled by one more QR.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import UNUSED, Problem, effects_of
from formulastan.arrays import Array
from formulastan.observations.rows import Rows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.response_model import ResponseModel
from formulastan.stan.forms.conditional import conditional_effects, level_chunks
from formulastan.stan.forms.sufficient import NormalRows, SufficientStatistics
from formulastan.stan.plan import Plan, Reader
from formulastan.terms.base import Term
from formulastan.terms.groups.block import GroupBlock
from formulastan.triangles import triangle

NEGLIGIBLE = 1e-11  # of a column's length, left after removing the columns before it
MOST_COLUMNS = 6
ROWS_AT_ONCE = 2000
FITS_WITHIN_TOLERANCE = 1  # lsqr's code
MOST_CANCELLATION = 1e11


@dataclass(frozen=True)
class LevelRows:
    """The part of each level's rows that lies along its own columns."""

    factors: Array  # R, as (levels, width, width)
    parts: Array  # Q'[X y], as (width, levels, coefficients + 1)
    counts: Array  # how many levels' determinants each stands for

    @property
    def weights(self) -> Array:
        """Multiplied by Sigma's entries, these give those of R Sigma R' for every level."""
        levels, width, _ = self.factors.shape
        products = np.einsum("jac,jbd->abjcd", self.factors, self.factors)
        return np.asarray(products.reshape(width, width, levels, width**2))

    def pooled(self) -> LevelRows:
        width, levels, columns = self.parts.shape
        fraction, exponent = np.frexp(self.factors.reshape(levels, -1))
        keys = np.ldexp(np.round(fraction, 13), exponent) + 0.0
        _, pattern, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        most = width * columns
        is_kept = sizes[pattern] <= most
        flat = self.parts.swapaxes(0, 1).reshape(levels, most)
        rows, parts, counts = [np.flatnonzero(is_kept)], [flat[is_kept]], [np.ones(is_kept.sum())]
        members = np.split(np.argsort(pattern, kind="stable"), np.cumsum(sizes)[:-1])
        for number in np.flatnonzero(sizes > most):
            rows.append(members[number][:most])
            parts.append(triangle(flat[members[number]]))
            counts.append(np.full(most, sizes[number] / most))
        pooled = np.vstack(parts).reshape(-1, width, columns).swapaxes(0, 1)
        return LevelRows(self.factors[np.concatenate(rows)], pooled, np.concatenate(counts))


@dataclass(frozen=True)
class Crossing:
    """The other blocks' columns W, against the integrated block's Q and the remaining rows.

    The opaque terms' sum is one more block, with an effect for each row.
    """

    blocks: list[GroupBlock]
    opaque: Sequence[Term]
    rows: Rows
    along: Any  # Q'W
    # The effects' rows of W'W. Their products with the opaque terms are doubled, to stand for both
    # halves. The rest is diagonal, and would be slow as a sparse matrix.
    gram: Any
    within: Array  # W' times what Q leaves of [X y]

    def moved(self, draws: Draws) -> Array:
        """Q'W times the effects."""
        total, start, along = np.zeros(()), 0, sparse.csc_array(self.along)
        for block in self.blocks:
            effects = block.centered(draws[block.effects]).reshape(block.effects.count, -1)
            total = total + along[:, start : start + len(effects)] @ effects
            start += len(effects)
        for first in range(0, self.rows.count * bool(self.opaque), ROWS_AT_ONCE):
            rows = self.rows.take(slice(first, first + ROWS_AT_ONCE))
            added = sum(term.contribution(rows.terms[term], draws, 0) for term in self.opaque)
            total = total + along[:, start + first : start + first + rows.count] @ added
        return total


@dataclass(frozen=True, eq=False)
class Integrated(SufficientStatistics):
    block: GroupBlock
    sigma: Parameter | float
    levels: LevelRows
    pooled: LevelRows
    crossing: Crossing | None
    cores: int
    template = "forms/integrated"

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        sampled = np.vstack([p.as_sampled(draws).reshape(p.count, -1) for p in self.parameters])
        if self.tabulated:
            sampled = np.vstack([sampled, self.tabulated.values(draws)])
        count = sampled.shape[1]
        sigma = draws[self.sigma][0] if isinstance(self.sigma, Parameter) else self.sigma
        direction = np.vstack([self.origin[:, None] - sampled, np.ones(count)]) / sigma
        # In units of sigma the data's information is the same in every draw.
        root, factors = self.block.sampled_root(draws) / sigma, self.levels.factors
        information = np.einsum("jca,jcb->abj", factors, factors)[..., None]
        scores = np.einsum("jca,cjp->ajp", factors, self.levels.parts)
        effects = np.empty((self.block.width, len(factors), count))
        along = self.crossing.moved(draws).reshape(effects.shape) if self.crossing else None

        def redraw(part: slice, stream: np.random.Generator) -> None:
            score = scores[:, part] @ direction
            if along is not None:
                score -= np.einsum("jca,cjs->ajs", factors[part], along[:, part] / sigma)
            z = stream.standard_normal(score.shape)
            effects[:, part] = sigma * conditional_effects(z, root, information[:, :, part], score)

        parts = level_chunks(len(factors), count)
        with ThreadPoolExecutor(self.cores) as pool:
            list(pool.map(redraw, parts, rng.spawn(len(parts))))
        return {self.block.effects: self.block.uncentered(effects)}


def orthogonalised(index: Array, columns: Array, levels: int) -> tuple[sparse.csr_array, Array]:
    """Q and R, by Gram-Schmidt within all levels at once. A dependent column becomes zero."""
    width = columns.shape[1]
    q, factors = columns.copy(), np.zeros((levels, width, width))

    def dot(a: Array, b: Array) -> Array:
        return np.bincount(index, a * b, levels)

    for a in range(width):
        length = np.sqrt(dot(q[:, a], q[:, a]))
        for b in [*range(a)] * 2:  # the second pass removes what rounding left
            overlap = dot(q[:, b], q[:, a])
            factors[:, b, a] += overlap
            q[:, a] -= overlap[index] * q[:, b]
        left = np.sqrt(dot(q[:, a], q[:, a]))
        is_new = left > NEGLIGIBLE * length
        factors[:, a, a] = left * is_new
        q[:, a] *= (is_new / np.where(is_new, left, 1))[index]
    positions, starts = index[:, None] + levels * np.arange(width), np.arange(len(q) + 1) * width
    return sparse.csr_array(
        (q.ravel(), positions.ravel(), starts), (len(q), width * levels)
    ), factors


def integrate_effects(plan: Plan, model: ResponseModel, cores: int) -> tuple[Plan, Problem | None]:
    """Also gives a smaller problem with the same mode, where there is one."""
    own = plan.rows.only([model.name])
    rows = NormalRows.of(model, own.own[model.name])
    effects = [
        replace(each, columns=each.columns * rows.root_weights[:, None])
        for each in effects_of([model], own, only_exact=True)
    ]
    if not effects or not effects[-1].is_plain:
        raise Declined("no block has independent levels with rows of their own")
    *others, last = effects
    width, count = last.shape
    if not last.block.distribution.is_normal:
        raise Declined("its largest block of effects is not normal")
    if UNUSED in last.predictors:
        raise Declined("its largest block of effects has a latent column, or another response's")
    if width > MOST_COLUMNS:
        raise Declined("a group has too many coefficients")
    q, factors = orthogonalised(last.level, last.columns, count)
    parts = q.T @ rows.table
    remainder = rows.table - q @ parts
    within = triangle(remainder)
    levels = LevelRows(factors, parts.reshape(width, count, -1), np.ones(count))
    matrices = [each.matrix(0) for each in others]
    if matrices or rows.opaque:
        check_cancellation(sparse.hstack([q, *matrices, rows.table[:, :-1]]), rows.table[:, -1])
        count_of_effects = sum(each.size for each in others)
        matrices += [sparse.diags_array(rows.root_weights)] * bool(rows.opaque)
        columns = sparse.hstack(matrices, format="csr")
        doubled = np.where(np.arange(columns.shape[1]) < count_of_effects, 1.0, 2.0)
        gram = columns[:, :count_of_effects].T @ columns @ sparse.diags_array(doubled)
        products = q.T @ columns, gram, columns.T @ remainder
        blocks = [each.block for each in others]
        crossing = Crossing(blocks, rows.opaque, own.own[model.name], *products)
        problem = rows.problem(rows.table, effects)
    else:
        crossing = None
        index = np.r_[np.tile(np.arange(count), width), np.zeros(len(within), np.intp)][:, None]
        reduced = np.vstack([*factors.swapaxes(0, 1), np.zeros((len(within), width))])
        few = replace(last, index=index, shares=np.ones(index.shape), columns=reduced)
        problem = rows.problem(np.vstack([parts, within]), [few])
    piece = Integrated(
        model.observations,
        rows.parameters,
        rows.origin,
        rows.count,
        within,
        rows.tabulated,
        last.block,
        rows.sigma,
        levels,
        levels if crossing else levels.pooled(),
        crossing,
        cores,
    )
    form = (
        f"Effects of {last.block.grouping.label} integrated out; they are drawn exactly afterwards."
    )
    key = plan.likelihood_key(model.observations)
    return plan.without(last.block).using(form, {key: piece}), problem


def check_cancellation(columns: Any, y: Array) -> None:
    """With other blocks a sum of squares is a difference, which needs digits to spare."""
    unit_columns = columns @ sparse.diags_array(
        1 / np.maximum(linalg.norm(columns, axis=0), 1e-300)
    )
    for tolerance in (1e-3, 1e-12):
        _, ending, _, residual, *_ = linalg.lsqr(
            unit_columns, y, 0, tolerance, tolerance, iter_lim=300
        )
        if ending != FITS_WITHIN_TOLERANCE:
            break
    if len(y) * (y @ y) > MOST_CANCELLATION * residual**2:
        raise Declined("the noise is too small beside the group effects")
