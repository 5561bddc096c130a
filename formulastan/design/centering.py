"""A design's columns as they are when every predictor is measured from its mean."""

import numpy as np

from formulastan.arrays import Array
from formulastan.design.matrix import Coding, width_of
from formulastan.design.table import Table

NEGLIGIBLE = 1e-11  # of a column's length; with less left, it is a combination of its margins


def names_by_column(coding: Coding) -> list[tuple[int, frozenset[str]]]:
    """Each column's term, by number, and the names in that term."""
    return [
        (number, frozenset(name.name for each in term for name in each.node.names()))
        for number, term in enumerate(coding.terms)
        for _ in range(width_of(term))
    ]


def margins_of(coding: Coding, has_intercept: bool) -> Array:
    """Whether column i is a margin of column j, which a shift of a predictor would add to j.

    Those are the constant, and the earlier terms that have no name but j's: `year` and `f` for
    `year:f`, and `year` for `I(year^2)`. The intercept, if any, comes first.
    """
    columns = [(-1, frozenset[str]())] * has_intercept + names_by_column(coding)
    spanning = (n for n, term in enumerate(coding.terms) if all(v.has_every_level for v in term))
    constant = -1 if has_intercept else next(spanning, None)
    return np.array(
        [
            [b != constant and (a == constant or (a < b and own <= names)) for b, names in columns]
            for a, own in columns
        ]
    )


def centering_of(matrix: Array, margins: Array, weights: Array | None) -> Array:
    """C, with a determinant of 1, such that `matrix = centered @ C`.

    Each centred column is what its margins leave of it, so C times a set of coefficients gives
    those at the predictors' means.
    """
    centered = matrix * (1 if weights is None else np.sqrt(weights)[:, None])
    centering = np.eye(len(margins))
    for column in np.argsort(margins.any(axis=0), kind="stable"):
        if len(own := np.flatnonzero(margins[:, column])):
            lengths = np.maximum(np.linalg.norm(centered[:, own], axis=0), 1e-300)
            slopes = np.linalg.lstsq(centered[:, own] / lengths, centered[:, column])[0] / lengths
            left = centered[:, column] - centered[:, own] @ slopes
            if np.linalg.norm(left) > NEGLIGIBLE * np.linalg.norm(centered[:, column]):
                centered[:, column], centering[own, column] = left, slopes
    return centering


def rough_inflation(coding: Coding, table: Table) -> Array:
    """What uncentred numbers in interactions inflate each coefficient by, without the algebra."""
    inflation = np.ones(len(coding.terms))
    nodes = [{each.node for each in term} for term in coding.terms]
    for term, own in zip(coding.terms, nodes, strict=True):
        numbers = [x for each in term if not each.levels for x in each.encode(table)]
        if len(term) > 1 and numbers:
            distance = np.prod([np.hypot(1, x.mean() / (x.std() or np.inf)) for x in numbers])
            is_within = [other <= own for other in nodes]
            inflation[is_within] = np.maximum(inflation[is_within], distance)
    return inflation[[number for number, _ in names_by_column(coding)]]
