"""`(x | gr(g, cov = A))`: groups whose effects have a known covariance, as in a pedigree.

The levels are all of A's, so a relative that has no rows is predicted from those that do.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from formulastan.arrays import Array, Encoded
from formulastan.design.grouping import Grouping, combined
from formulastan.design.levels import Levels
from formulastan.design.table import Table
from formulastan.formula.nodes import Name, Node
from formulastan.parameters import Draws
from formulastan.terms.base import Context
from formulastan.terms.groups.term import GroupTerm


@dataclass(frozen=True, eq=False)
class Relatives(Grouping):
    variances: Array

    @cached_property
    def precision(self) -> Array:
        return np.asarray(linalg.cho_solve((self.mixing, True), np.eye(len(self.levels))))

    def encode(self, table: Table) -> Encoded:
        encoded = super().encode(table)
        problem = f"{self.label} has a level that {self.matrix_name} lacks"
        advice = f"Add it to {self.matrix_name}, as a row and a column."
        table.refuse(
            encoded["index"] >= len(self.levels), problem, advice, combined(self.nodes, table)
        )
        return encoded


@dataclass(frozen=True, eq=False)
class RelatedTerm(GroupTerm):
    def loadings(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        assert isinstance(self.block.grouping, Relatives)
        return np.asarray(
            super().loadings(encoded, draws, seed) * np.sqrt(self.block.grouping.variances.mean())
        )

    def own_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        """What a level's relatives do not predict of it."""
        assert isinstance(self.block.grouping, Relatives)
        index, precision = encoded["index"], self.block.grouping.precision
        spread = precision[index, index] ** -0.5
        return [(spread, spread[:, None] * precision[index] @ draws[self.block.effects])]


def relatives(group: Node, cov: Node, context: Context) -> Relatives:
    name = cov.name if isinstance(cov, Name) else ""
    if name not in context.around.matrices:
        raise cov.error(
            f'Write gr(g, cov = A), and pass the matrix as data2={{"{name or "A"}": matrix}}.'
        )
    labels, matrix = context.around.matrices[name]
    try:
        factor = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise cov.error(f"{name} is not positive definite, so it is no covariance.") from None
    return Relatives(
        (group,), Levels(tuple(labels)), np.diag(matrix), mixing=factor, matrix_name=name
    )
