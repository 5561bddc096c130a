"""How large a coefficient can plausibly be, judged from its column and the response's scale.

A coefficient times its column's spread can be as large as the response's spread. Where columns
are correlated, their coefficients can be larger and cancel, by up to the square root of the
variance inflation factor. Without that allowance, `y ~ year * f` would get priors far too tight.
"""

from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array

WIDTH = 2.5  # of a default prior, in units of the response's spread
MOST_COLUMNS_TO_INVERT = 2000
ROWS_PER_BLOCK = 16_384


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
    units: Array  # a typical change in each column
    inflation: Array


def column_scales(
    matrix: Array, weights: Array | None, anchor: Anchor, center: bool
) -> ColumnScales:
    rows, count = matrix.shape
    share = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    low, high = matrix.min(axis=0), matrix.max(axis=0)
    means = np.where(low == high, low, share @ matrix) if center else np.zeros(count)
    can_invert = 1 < count <= min(rows - 1, MOST_COLUMNS_TO_INVERT)
    moments = np.zeros((count, count) if can_invert else count)
    for start in range(0, rows, ROWS_PER_BLOCK):
        part = slice(start, start + ROWS_PER_BLOCK)
        block = (matrix[part] - means) * np.sqrt(share[part, None])
        moments += block.T @ block if can_invert else np.einsum("nk,nk->k", block, block)
    spreads = np.sqrt(np.diag(moments) if can_invert else moments)
    units = np.where(spreads > 0, spreads, np.where(high != 0, np.abs(high), 1))
    inflation = np.ones(count)
    if can_invert:
        inverse = np.linalg.pinv(moments / np.outer(units, units), rcond=1e-13, hermitian=True)
        inflation = np.sqrt(np.maximum(np.diag(inverse), 1))
    if not anchor.is_in_data_units:
        # A rare dummy has a tiny spread, which on a log scale would allow absurd effects.
        is_dummy = (low < high) & ((matrix == low) | (matrix == high)).all(axis=0)
        units = np.where(is_dummy, np.maximum(high - low, units), units)
    return ColumnScales(means, units, inflation)
