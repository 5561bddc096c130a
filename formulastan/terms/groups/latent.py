"""`(mo(x) | g)`: a latent column's coefficient, varying by group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.design.table import Table
from formulastan.formula.nodes import Node
from formulastan.notation import Notation
from formulastan.parameters import Draws
from formulastan.terms.base import Component, Linearised
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.latent.column import Product, ProductTerm


@dataclass(frozen=True, eq=False)
class LatentGroupTerm(ProductTerm, GroupTerm):
    """A varying intercept, times the product. Its `coding` has no columns."""

    product: Product
    template = "terms/latent_group"

    @property
    def components(self) -> Sequence[Component]:
        return *self.product.latents, self.block

    @property
    def column_nodes(self) -> Sequence[Node]:
        return self.product.nodes

    @property
    def entangled(self) -> Sequence[Component]:
        return self.product.noisy

    def encode_columns(self, table: Table) -> Encoded:
        return super().encode_columns(table) | self.product.encode(table)

    def columns(self, encoded: Encoded) -> Array:
        return self.product.guess(encoded)[:, None]

    def through_columns(self, encoded: Encoded, root: Array, draws: Draws, seed: int) -> Array:
        return np.asarray(root[0, :, None] * self.product.values(encoded, draws, seed))

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        effects = super().contribution(encoded, draws, seed)
        return np.asarray(effects * self.product.values(encoded, draws, seed))

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised(is_exact=False)

    def addends(self, write: Notation) -> list[str]:
        return [write.product(*super().addends(write), self.product.written(write))]
