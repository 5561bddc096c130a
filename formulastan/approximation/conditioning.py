"""A better basis for nearly collinear columns, such as the powers of a year.

Their cross-products have too few digits left for Newton's method to work with.
"""

import numpy as np
from scipy import linalg

from formulastan.arrays import Array
from formulastan.priors.scales import EXACTLY_COLLINEAR
from formulastan.triangles import triangle

LEAST_PIVOT = 1e-4  # of a column's length, left after removing the columns before it


def conditioning_of(matrix: Array, may_mix: Array) -> Array | None:
    """T such that the columns of `matrix @ T` are orthogonal and as long as before, if need be."""
    chosen = np.flatnonzero(may_mix)
    if not 1 < len(chosen) <= len(matrix):
        return None
    products = (matrix.T @ matrix)[np.ix_(chosen, chosen)]
    lengths = np.sqrt(np.maximum(np.diag(products), 1e-300))
    factor, failure = linalg.lapack.dpotrf(products / np.outer(lengths, lengths))
    if not failure and np.diag(factor).min() > LEAST_PIVOT:
        return None
    factor = triangle(matrix[:, chosen] / lengths)
    # Only the priors tell exactly collinear columns apart, and those need no help.
    is_new = np.abs(np.diag(factor)) > EXACTLY_COLLINEAR
    factor, chosen, lengths = triangle(factor[:, is_new]), chosen[is_new], lengths[is_new]
    if np.abs(np.diag(factor)).min(initial=1) > LEAST_PIVOT:
        return None
    change = np.eye(matrix.shape[1])
    inverse = linalg.solve_triangular(factor, np.eye(len(factor)))
    change[np.ix_(chosen, chosen)] = inverse * lengths / lengths[:, None]
    return change
