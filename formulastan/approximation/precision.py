"""The precision matrix of a normal approximation to the coordinates and all group effects.

The largest block of effects is block-diagonal, level by level, so it is eliminated first. The
rest, which is the coordinates and then the smaller blocks, is dense.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse

from formulastan.arrays import Array

MOST_DENSE_ENTRIES = 300_000


def dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def level_positions(shape: tuple[int, int]) -> tuple[Array, Array]:
    """Row and column indices that pick each level's (width, width) block."""
    positions = np.arange(shape[0] * shape[1]).reshape(shape).T
    rows, columns = np.broadcast_arrays(positions[:, :, None], positions[:, None, :])
    return rows, columns


def times_by_level(blocks: Array, matrix: Any) -> Any:
    """Multiply by the block-diagonal matrix with these (levels, width, width) blocks."""
    levels, width, _ = blocks.shape
    if not sparse.issparse(matrix):
        product = np.einsum("jab,bjr->ajr", blocks, matrix.reshape(width, levels, -1))
        return product.reshape(matrix.shape)
    rows, columns = level_positions((width, levels))
    return sparse.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel()))) @ matrix


def inverse_by_level(blocks: Array) -> Array:
    if blocks.shape[1] == 1 and np.all(blocks > 0):
        return np.asarray(1 / blocks)
    np.linalg.cholesky(blocks)  # raises unless they are positive definite
    return np.asarray(np.linalg.inv(blocks))


class Precision:
    def __init__(self, rest: Array, coupling: Any = None, last: Array | None = None) -> None:
        """`last` is the largest block by level, and `coupling` its rows against the rest."""
        self.last = last
        if last is not None:
            is_small = np.prod(coupling.shape) <= MOST_DENSE_ENTRIES
            self.coupling = dense(coupling) if is_small else coupling
            self.last_inverse = inverse_by_level(last)
            self.regression = times_by_level(self.last_inverse, self.coupling)
            rest = rest - dense(self.coupling.T @ self.regression)
        # What is left is the Schur complement: the rest's precision, with that block integrated.
        # The ridge is below rounding, and keeps exactly collinear columns from failing.
        self.rest = rest + np.diag(1e-13 * np.abs(np.diag(rest)))
        self.factor = np.linalg.cholesky(self.rest), True

    def solve(self, vector: Array) -> Array:
        rest, last = np.split(vector, [len(self.rest)])
        if self.last is None:
            return np.asarray(linalg.cho_solve(self.factor, rest))
        step = linalg.cho_solve(self.factor, rest - self.regression.T @ last)
        return np.r_[step, times_by_level(self.last_inverse, last) - self.regression @ step]

    def log_determinant(self) -> float:
        last = 0 if self.last is None else np.linalg.slogdet(self.last).logabsdet.sum()
        return float(2 * np.log(np.diag(self.factor[0])).sum() + last)

    def covariance(self) -> Array:
        """Of the rest, marginally."""
        return np.asarray(linalg.cho_solve(self.factor, np.eye(len(self.rest))))

    def given_earlier(self, span: slice) -> tuple[Array, Array]:
        """Some of the rest's covariance, and minus its regression, on everything before it."""
        later = self.rest[span.start :, span.start :]
        count = span.stop - span.start
        rows = linalg.cho_solve((np.linalg.cholesky(later), True), np.eye(len(later), count)).T
        return rows[:, :count], rows @ self.rest[span.start :, : span.start]

    def row_variances(self, index: Array, columns: Array) -> Array:
        """Of what the largest block adds to each row, given the rest."""
        return np.asarray(np.einsum("na,nab,nb->n", columns, self.last_inverse[index], columns))

    def level_variances(self, covariance: Array, shapes: Sequence[tuple[int, int]]) -> list[Array]:
        """Each level's marginal covariance, for every block."""
        start = len(covariance) - sum(width * levels for width, levels in shapes[:-1])
        found = []
        for shape in shapes[:-1]:
            found.append(covariance[start:, start:][level_positions(shape)])
            start += shape[0] * shape[1]
        width, levels = shapes[-1]
        last = self.last_inverse.copy()
        height = max(1, 10 * MOST_DENSE_ENTRIES // max(1, width * len(covariance)))
        for first in range(0, levels, height):
            part = np.arange(first, min(first + height, levels))
            rows = self.regression[(part + levels * np.arange(width)[:, None]).ravel()]
            pair = (dense(each).reshape(width, len(part), -1) for each in (rows @ covariance, rows))
            last[part] += np.einsum("ajr,bjr->jab", *pair)
        return [*found, last]


def positive_part(matrices: Array) -> Array:
    if matrices.shape[1] == 1:
        return np.asarray(np.maximum(matrices, 0))
    # Scaled first, as a slope's entries may be many orders of magnitude from the intercept's.
    scale = np.sqrt(np.maximum(np.abs(np.einsum("jaa->ja", matrices)), 1e-300))
    scales = scale[:, :, None] * scale[:, None, :]
    values, vectors = np.linalg.eigh(np.clip(matrices / scales, -2, 2))
    return np.asarray(
        np.einsum("jak,jk,jbk->jab", vectors, np.maximum(values, 0), vectors) * scales
    )
