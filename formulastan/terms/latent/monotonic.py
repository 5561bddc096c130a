"""`mo(x)`: an ordered predictor whose steps all go the same way (Bürkner and Charpentier 2020).

The coefficient is the mean step, and `simo` has each step's share of the whole.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array, Encoded
from formulastan.constraints import Real, Simplex
from formulastan.design.levels import Levels
from formulastan.design.matrix import Variable, value_of
from formulastan.design.table import Table
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter, Size
from formulastan.priors.prior import Prior
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.terms.base import Context, Linearised, Term, term_kind


@dataclass(frozen=True, eq=False)
class Monotonic(Term):
    variable: Variable
    b: Parameter
    shares: Parameter
    template = "terms/monotonic"

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.b, self.shares

    @property
    def nodes(self) -> Sequence[Node]:
        return (self.variable.node,)

    @property
    def factors(self) -> Sequence[Node]:
        return self.nodes

    def encode(self, table: Table) -> Encoded:
        return {"level": self.variable.codes(table)}

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        shares = draws[self.shares]
        heights = np.vstack([0 * shares[:1], np.cumsum(shares, axis=0)])
        return np.asarray(len(shares) * draws[self.b] * heights[encoded["level"]])

    def linearised(self, encoded: Encoded) -> Linearised:
        """As if its steps were equal."""
        return Linearised({self.b: encoded["level"][:, None].astype(float)}, is_exact=False)

    def addends(self, write: Notation) -> list[str]:
        height = write.call(
            "steps_up_to", write.in_row(self.variable.node), write.parameter(self.shares, 0)
        )
        return [write.product(write.parameter(self.b, 0), height)]


@term_kind("mo")
def build_monotonic(call: Call, context: Context) -> Sequence[Term]:
    node = call.bind("x")["x"]
    levels, name = ordered_levels(node, context.table), str(call)
    steps, stem = len(levels) - 1, context.stem_with(name)
    typical = context.anchor.spread / steps
    default = heavy_tailed(2 * WIDTH * typical)
    prior = context.priors.choose(context.keys(name), [f"{context.prefix}b"], default)
    b = Parameter("b", stem, Real, (context.label(name),), (prior,), step=typical)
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
    return [Monotonic(Variable(node, name, levels, range(len(levels))), b, shares)]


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
