"""The population-level coefficients of a design matrix's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.constraints import Vector
from formulastan.design.centering import rough_inflation
from formulastan.design.matrix import Coding
from formulastan.design.table import Table
from formulastan.errors import listing
from formulastan.formula.nodes import Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter, Size
from formulastan.priors.scales import SLOPE_WIDTH, heavy_tailed
from formulastan.terms.base import Context, Linearised, Term

FEW_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class Slopes(Term):
    coding: Coding
    b: Parameter
    means: Array  # where the default prior of the intercept or thresholds sits
    distance: float  # of those means from zero, in the columns' spreads
    skew: float  # and their distance from a typical row
    is_centered: bool = False  # whether the intercept is sampled there too
    template = "terms/slopes"

    @classmethod
    def build(cls, coding: Coding, context: Context, has_intercept: bool) -> Slopes:
        scales = context.column_scales(coding, has_intercept)
        anchor = context.anchor
        # Without an intercept, the slopes have to reach the response's level as well.
        reach = anchor.spread if has_intercept else np.hypot(anchor.spread, anchor.location)
        inflation = scales.inflation
        inflation = rough_inflation(coding, context.table) if inflation is None else inflation
        widths = coding.pooled(SLOPE_WIDTH * reach * inflation / scales.units)
        priors = tuple(
            context.priors.choose(
                context.keys(column, term),
                [f"{context.prefix}b"],
                None if context.needs_priors else heavy_tailed(width),
                applies_to="number slopes",
            )
            for (column, term), width in zip(coding.columns.items(), widths, strict=True)
        )
        meaning = f"slopes ({listing(coding.columns, 6)})"
        size = context.shared.setdefault(
            coding, Size("K", context.prefix[:-1], len(priors), meaning)
        )
        labels = tuple(map(context.label, coding.columns))
        step = anchor.spread / scales.spreads / np.sqrt(len(priors))
        guess = np.nan if context.needs_priors else 0.0
        b = Parameter("b", context.stem, Vector, labels, priors, size, guess, step)
        means = context.table.learn(
            f"means of the columns of {context.target}", lambda: scales.means
        )
        return cls(coding, b, means, float(np.linalg.norm(means / scales.units)), scales.skew)

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.b,)

    @property
    def nodes(self) -> Sequence[Node]:
        return self.coding.nodes

    @property
    def addend_nodes(self) -> Sequence[Sequence[Node]]:
        return [[each.node for each in term] for term in self.coding.terms]

    @property
    def leverage(self) -> float:
        return self.skew

    def addends(self, write: Notation) -> list[str]:
        columns = enumerate(self.coding.columns)
        return [
            write.product(write.parameter(self.b, k), write.in_row(name)) for k, name in columns
        ]

    def encode(self, table: Table) -> Encoded:
        return {"X": self.coding.encode(table)}

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        columns, slopes = encoded["X"], draws[self.b]
        if len(slopes) > FEW_COLUMNS and 2 * (used := columns.any(axis=0)).sum() < len(slopes):
            columns, slopes = columns[:, used], slopes[used]  # as few rows have few of many levels
        return np.asarray(columns @ slopes)

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised({self.b: self.matrix(encoded)})

    def matrix(self, encoded: Encoded) -> Array:
        return encoded["X"]

    def is_used(self, table: Table) -> Array:
        return np.ravel(self.coding.encode(table).any(axis=0))

    def notes(self, table: Table) -> list[str]:
        notes = []
        if cells := self.coding.empty_cells(table):
            notes.append(f"No row is in the cell {listing(cells)}; the priors alone decide there.")
        is_used = self.is_used(table)
        unused = [name for name, used in zip(self.coding.columns, is_used, strict=True) if not used]
        if unused := [name for name in unused if name not in cells]:
            notes.append(f"{listing(unused)}: zero in every row, so the posterior is the prior.")
        return notes
