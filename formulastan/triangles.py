"""Triangular factors: of one tall table, or of many small matrices that lie along the last axes."""

import numpy as np

from formulastan.arrays import Array

TINY = 1e-300
ROWS_PER_BLOCK = 2048


def cholesky(matrices: Array, least_pivot: float = 0) -> Array:
    """Only the lower triangles are read. A singular direction gets a column of zeros."""
    factors = np.zeros_like(matrices)
    for k in range(len(matrices)):
        column = matrices[k:, k] - np.einsum("ab...,b...->a...", factors[k:, :k], factors[k, :k])
        factors[k, k] = np.sqrt(np.maximum(column[0], least_pivot))
        factors[k + 1 :, k] = column[1:] / (factors[k, k] + TINY)
    return factors


def solve_lower(factors: Array, right: Array) -> Array:
    solution = np.zeros(np.broadcast_shapes(factors.shape[1:], right.shape))
    for k in range(len(factors)):
        known = np.einsum("a...,a...->...", factors[k, :k], solution[:k])
        solution[k] = (right[k] - known) / factors[k, k]
    return solution


def solve_transposed(factors: Array, right: Array) -> Array:
    return solve_lower(factors.swapaxes(0, 1)[::-1, ::-1], right[::-1])[::-1]


def log_determinant(factors: Array) -> Array:
    return np.asarray(np.log(np.einsum("aa...->a...", factors)).sum(axis=0))


def triangle(table: Array) -> Array:
    """R of the QR factorisation, block by block, which keeps the work in the cache."""
    height = max(ROWS_PER_BLOCK, 8 * table.shape[1])
    while len(table) > height:
        starts = range(0, len(table), height)
        table = np.vstack(
            [np.linalg.qr(table[start : start + height], mode="r") for start in starts]
        )
    return np.asarray(np.linalg.qr(table, mode="r"))
