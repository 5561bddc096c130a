"""Grouping factors: each row's group as an integer, never as a rows-by-groups matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
import pandas as pd

from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import evaluate
from formulastan.design.factors import column_as_factor
from formulastan.design.levels import Levels, labels_of
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.formula.nodes import Name, Node


@dataclass(frozen=True, eq=False)
class Grouping:
    """One factor, or the observed combinations of several."""

    nodes: tuple[Node, ...]
    levels: Levels
    # The Cholesky factor of the levels' covariance, if they are not independent.
    mixing: Array | None = field(default=None, kw_only=True)
    matrix_name: str = field(default="", kw_only=True)  # of that covariance

    @classmethod
    def learn(cls, nodes: tuple[Node, ...], table: Table) -> Grouping:
        grouping: Grouping = table.once(
            (cls, nodes), lambda: cls(nodes, Levels.observed(combined(nodes, table)))
        )
        return grouping

    @property
    def label(self) -> str:
        return ":".join(node.name if isinstance(node, Name) else str(node) for node in self.nodes)

    def encode(self, table: Table) -> Encoded:
        return self.encode_factor(combined(self.nodes, table))

    def encode_factor(self, factor: pd.Categorical) -> Encoded:
        """`index` continues past the seen levels for unseen ones, which `key` tells apart.

        A key depends on the level's label alone, so a new group gets the same draws whichever
        rows come with it.
        """
        index = self.levels.codes(factor)
        unseen = index < 0
        key = np.zeros(len(index), np.int64)
        if unseen.any():
            codes, order = np.unique(factor.codes[unseen], return_inverse=True)
            index[unseen] = len(self.levels) + order
            key[unseen] = np.array([digest(x) for x in labels_of(factor.categories[codes])])[order]
        return {"index": index, "key": key}


def digest(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=7).digest())


def combined(nodes: Sequence[Node], table: Table) -> pd.Categorical:
    factors = [column_as_factor(Site(node, table), evaluate(node, table)) for node in nodes]
    if len(factors) == 1:
        return factors[0]
    codes: Array = np.zeros(len(table), np.int64)
    for factor in factors:
        merged = codes * len(factor.categories) + factor.codes
        _, first_rows, codes = np.unique(merged, return_index=True, return_inverse=True)
    parts = [[part_label(label) for label in labels_of(f[first_rows])] for f in factors]
    return pd.Categorical.from_codes(codes, pd.Index(map(":".join, zip(*parts, strict=True))))


def part_label(label: str) -> str:
    """Quoted where needed, so that ("a:b", "c") and ("a", "b:c") stay two groups."""
    return repr(label) if ":" in label or label.startswith(("'", '"')) else label
