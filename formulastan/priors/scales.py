"""How large a coefficient can plausibly be, judged from its column and the response's scale.

A coefficient times its column's spread can be as large as the response's spread. Where columns
are correlated, their coefficients can be larger and cancel, by up to the square root of the
variance inflation factor. Without that allowance, `y ~ year * f` would get priors far too tight.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.priors.prior import Prior

WIDTH = 2.5  # of a default prior, in units of the response's spread
SLOPE_WIDTH = 2  # with heavy tails, its middle is as wide as that of a normal of WIDTH
DEGREES_OF_FREEDOM = 3  # tails this heavy give way to data that contradict them
MOST_COLUMNS_TO_INVERT = 2000
ROWS_PER_BLOCK = 16_384
MOST_CONDITION = 1e8  # of the cross-products, beyond which they have too few digits left
EXACTLY_COLLINEAR = 1e-11  # a singular value below this is rounding
MOST_SPREAD = 3  # in median deviations; a normal column has 1.5, so only long tails exceed it


def heavy_tailed(scale: float, location: float = 0, at_means: bool = False) -> Prior:
    return Prior.of("student_t", DEGREES_OF_FREEDOM, location, scale, at_means=at_means)


@dataclass(frozen=True)
class Anchor:
    """Where a linear predictor lies and how much it can vary, on the link's scale."""

    location: float = 0.0
    spread: float = 1.0
    is_in_data_units: bool = False

    @property
    def sd_width(self) -> float:
        """Groups cannot differ by much more than the response itself, in the response's units."""
        return 1.0 if self.is_in_data_units else WIDTH


@dataclass(frozen=True)
class ColumnScales:
    means: Array
    spreads: Array  # each column's standard deviation, or its root mean square if not centred
    units: Array  # a typical change in each column, which is less where it has a long tail
    inflation: Array | None  # None if there are too many columns to work it out
    skew: float  # how many units the means lie from a typical row


def column_scales(
    matrix: Array, weights: Array | None, anchor: Anchor, center: bool
) -> ColumnScales:
    rows, count = matrix.shape
    share = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    means = np.where(low == high, low, share @ matrix) if center else np.zeros(count)

    def blocks() -> Iterator[Array]:
        for start in range(0, rows, ROWS_PER_BLOCK):
            part = slice(start, start + ROWS_PER_BLOCK)
            yield (matrix[part] - means) * np.sqrt(share[part, None])

    can_invert = count <= MOST_COLUMNS_TO_INVERT
    moments = sum(b.T @ b if can_invert else np.einsum("nk,nk->k", b, b) for b in blocks())
    spreads = np.sqrt(np.diag(moments) if can_invert else moments)
    spreads = np.where(spreads > 0, spreads, np.where(high != 0, np.abs(high), 1))
    inflation = None
    if can_invert:
        scaled = (block / spreads for block in blocks())
        inflation = inflation_of(moments / np.outer(spreads, spreads), scaled)
    if anchor.is_in_data_units:  # there a column's spread does bound its coefficient
        return ColumnScales(means, spreads, spreads, inflation, 0.0)
    # A rare dummy has a tiny spread, which on a log scale would allow absurd effects.
    has_two_values = ((matrix == low) | (matrix == high)).all(axis=0)
    spreads = np.where(has_two_values, np.maximum(high - low, spreads), spreads)
    shrinkage, gaps = np.ones(count), np.zeros(count)
    for column in np.flatnonzero(~has_two_values):
        shrinkage[column], gaps[column] = long_tail(matrix[:, column], weights)
    units = spreads * shrinkage
    return ColumnScales(means, spreads, units, inflation, float(np.linalg.norm(gaps / units)))


def with_dummies(
    others: ColumnScales, is_dummy: Array, shares: Array, anchor: Anchor, center: bool
) -> ColumnScales:
    """What `column_scales` gives with these columns too, from the share of rows that each marks."""
    means = shares * center
    spreads = np.sqrt(shares - means**2) if anchor.is_in_data_units else np.ones(len(shares))
    spreads = np.where(spreads > 0, spreads, 1)
    units = spreads.copy()
    means[~is_dummy], spreads[~is_dummy] = others.means, others.spreads
    units[~is_dummy] = others.units
    return ColumnScales(means, spreads, units, None, others.skew)


def inflation_of(correlations: Array, blocks: Iterator[Array]) -> Array:
    """The roots of the variance inflation factors. `blocks` of rows are read only if need be."""
    squares, directions = np.linalg.eigh(correlations)
    if len(squares) and squares[0] * MOST_CONDITION < squares[-1]:  # as for powers of a year
        triangle: Any = np.zeros((0, len(squares)))
        for block in blocks:
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        _, lengths, turned = np.linalg.svd(triangle, full_matrices=False)
        squares, directions = lengths**2, turned.T
    is_real = squares > EXACTLY_COLLINEAR**2
    return np.asarray(np.sqrt(np.maximum(directions[:, is_real] ** 2 @ (1 / squares[is_real]), 1)))


def long_tail(column: Array, weights: Array | None) -> tuple[float, float]:
    """The share of its spread that typical rows show, and if less than all, mean less median."""
    mean = np.average(column, weights=weights)
    sd = np.sqrt(np.average((column - mean) ** 2, weights=weights))
    middle = median(column, weights)
    deviations = np.abs(column - middle)
    # A column that is mostly one value, such as a slope within one level, is judged by the rest.
    differs = (deviations > EXACTLY_COLLINEAR * sd) & (True if weights is None else weights > 0)
    if not sd or not differs.any():
        return 1.0, 0.0
    typical = MOST_SPREAD * median(
        deviations[differs], None if weights is None else weights[differs]
    )
    return (typical / sd, mean - middle) if typical < sd else (1.0, 0.0)


def median(values: Array, weights: Array | None) -> float:
    """A row of weight 2 counts as two rows."""
    return float(np.quantile(values, 0.5, method="inverted_cdf", weights=weights))
