"""The population-level coefficient of a product of latent columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.constraints import Real
from formulastan.design.table import Table
from formulastan.formula.nodes import Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.terms.base import Component, Context, LatentLevels, Linearised
from formulastan.terms.latent.column import Product, ProductTerm


@dataclass(frozen=True, eq=False)
class LatentSlope(ProductTerm):
    product: Product
    b: Parameter
    template = "terms/latent_slope"

    @classmethod
    def build(cls, product: Product, context: Context) -> LatentSlope:
        spread, keys = context.anchor.spread, context.keys(product.label, product.term)
        default = heavy_tailed(WIDTH * spread / product.spread)
        prior = context.priors.choose(keys, [f"{context.prefix}b"], default)
        # Its column is not centred, so it starts small enough to leave the intercept's guess good.
        size = np.sqrt(np.mean(product.guess(product.encode(context.table)) ** 2))
        stem, step = context.stem_with(product.label), spread / np.hypot(size, product.spread)
        return cls(product, Parameter("b", stem, Real, (keys[0],), (prior,), step=step))

    @property
    def components(self) -> Sequence[Component]:
        return self, *self.product.latents

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.b,)

    @property
    def nodes(self) -> Sequence[Node]:
        return self.product.nodes

    @property
    def leverage(self) -> float:
        return sum(each.leverage for each in self.product.latents)

    @property
    def entangled(self) -> Sequence[Component]:
        return self.product.noisy if len(self.product.noisy) > 1 else ()

    def encode(self, table: Table) -> Encoded:
        return self.product.encode(table)

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        return np.asarray(draws[self.b] * self.product.values(encoded, draws, seed))

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised({self.b: self.product.guess(encoded)[:, None]}, is_exact=False)

    def latent_levels(self, encoded: Encoded) -> LatentLevels | None:
        product = self.product
        return next((c.latent_levels(product.part(c, encoded)) for c in product.noisy), None)

    def latent_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        (column,) = self.product.noisy
        spread, drawn = column.latent_effect(self.product.part(column, encoded), draws)
        others = self.product.values(encoded, draws, 0, without=column)
        return [((draws[self.b] * others * spread)[None], drawn[None])]

    def addends(self, write: Notation) -> list[str]:
        return [write.product(write.parameter(self.b, 0), self.product.written(write))]
