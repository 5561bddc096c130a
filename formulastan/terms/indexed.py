"""Slopes among which a factor has so many levels that its rows go by index, not by dummies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formulastan import limits
from formulastan.arrays import Array, Encoded
from formulastan.design.table import Table
from formulastan.parameters import Draws, Size
from formulastan.terms.slopes import Slopes


@dataclass(frozen=True, eq=False)
class IndexedSlopes(Slopes):
    """`X` has the other columns, and `dummy` the row's coefficient, counted from 1, or else 0."""

    template = "terms/indexed"

    @cached_property
    def is_dummy(self) -> Array:
        return self.coding.split.is_dummy

    @cached_property
    def other_columns(self) -> Array:
        return np.flatnonzero(~self.is_dummy)

    @cached_property
    def other_size(self) -> Size:
        return Size("K_other", self.b.stem, len(self.other_columns), "slopes with a column")

    def encode(self, table: Table) -> Encoded:
        split = self.coding.split
        return {"X": split.others.encode(table), "dummy": split.dummies(table)}

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        slopes, dummy = draws[self.b], encoded["dummy"]
        levels = np.where(dummy[:, None] > 0, slopes[dummy - 1], 0)
        return np.asarray(encoded["X"] @ slopes[self.other_columns] + levels)

    def matrix(self, encoded: Encoded) -> Array:
        shape = len(encoded["dummy"]), self.b.count
        limits.check_design(*shape, "The design", "Use group terms for factors with many levels.")
        matrix, rows = np.zeros(shape, order="F"), np.flatnonzero(encoded["dummy"])
        matrix[:, self.other_columns] = encoded["X"]
        matrix[rows, encoded["dummy"][rows] - 1] = 1
        return matrix

    def is_used(self, table: Table) -> Array:
        encoded = self.encode(table)
        is_used = np.bincount(encoded["dummy"], minlength=self.b.count + 1)[1:] > 0
        is_used[self.other_columns] = encoded["X"].any(axis=0)
        return is_used
