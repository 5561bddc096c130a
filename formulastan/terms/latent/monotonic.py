"""`mo(x)`: an ordered predictor whose steps all go the same way (Bürkner and Charpentier 2020).

The coefficient is the mean step, and `simo` has each step's share of the whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array, Encoded
from formulastan.constraints import Simplex
from formulastan.design.levels import Levels
from formulastan.design.matrix import Variable, value_of
from formulastan.design.table import Table
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter, Size
from formulastan.priors.prior import Prior
from formulastan.terms.base import Context
from formulastan.terms.latent.column import LatentColumn, latent_kind


@dataclass(frozen=True, eq=False)
class Monotonic(LatentColumn):
    """Its value is the number of steps, times the shares of those up to the row's level."""

    variable: Variable
    shares: Parameter
    template = "terms/monotonic"

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.shares,)

    @property
    def nodes(self) -> Sequence[Node]:
        return (self.variable.node,)

    @property
    def factors(self) -> Sequence[Node]:
        return self.nodes

    @property
    def spread(self) -> float:
        return self.shares.count / 2

    def encode(self, table: Table) -> Encoded:
        return {"level": self.variable.codes(table)}

    def values(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        shares = draws[self.shares]
        heights = len(shares) * np.vstack([0 * shares[:1], np.cumsum(shares, axis=0)])
        return np.asarray(heights[encoded["level"]])

    def guess(self, encoded: Encoded) -> Array:
        return encoded["level"].astype(float)

    def written(self, write: Notation) -> str:
        shares = write.parameter(self.shares, 0)
        return write.call("steps_up_to", write.in_row(self.variable.node), shares)


@latent_kind("mo")
def build_monotonic(call: Call, name: str, context: Context) -> Monotonic:
    """As in brms, each coefficient that it is part of has shares of its own."""
    node = call.bind("x")["x"]
    levels = ordered_levels(node, context.table)
    steps, stem = len(levels) - 1, context.stem_with(name)
    keys = [f"simo({key})" for key in context.keys(name)]
    prior = context.priors.choose(
        keys, [f"{context.prefix}simo"], Prior.of("dirichlet", 1), applies_to="shares"
    )
    labels = tuple(f"{keys[0]}[{level}]" for level in levels.labels[1:])
    context.priors.refuse(keys[0], f"The shares have one together, under {keys[0]!r}.")
    shares = Parameter(
        "simo",
        stem,
        Simplex,
        labels,
        (prior,),
        Size("K", stem, steps, f"steps of {node}"),
        1 / steps,
    )
    return Monotonic(Variable(node, name, levels, range(len(levels))), shares)


def ordered_levels(node: Node, table: Table) -> Levels:
    values = value_of(node, table)
    levels = Levels(())
    if isinstance(values, pd.Categorical):
        levels = Levels(tuple(values.categories.tolist()) * bool(values.ordered))
    elif values.ndim == 1 and values.dtype == float and np.all(values == np.round(values)):
        last = min(values.max(), values.min() + limits.CATEGORIES)
        levels = Levels(tuple(range(int(values.min()), int(last) + 1)))
    if not 3 <= len(levels) <= limits.CATEGORIES:
        raise node.error(
            f"mo() needs from 3 to {limits.CATEGORIES} ordered levels: whole numbers, an ordered "
            f'Categorical, or ordered({node}, levels = c("low", "mid", "high")).'
        )
    return levels
