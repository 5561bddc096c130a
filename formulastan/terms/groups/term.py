"""`(x | g)`: coefficients that vary by group, around the population-level ones.

A block has one term, or with `(x | id | g)` one in each predictor that names the same id.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from formulastan import triangles
from formulastan.arrays import Array, Encoded
from formulastan.design.matrix import Coding
from formulastan.design.table import Table
from formulastan.formula.nodes import Node
from formulastan.notation import Notation
from formulastan.parameters import Draws
from formulastan.terms.base import (
    Component,
    Groups,
    LatentLevels,
    Linearised,
    Term,
)
from formulastan.terms.groups.block import GroupBlock


@dataclass(frozen=True, eq=False)
class GroupTerm(Term):
    block: GroupBlock
    coding: Coding
    has_intercept: bool
    positions: range  # of its columns in the block
    template = "terms/group"

    @property
    def components(self) -> Sequence[Component]:
        return (self.block,)

    @property
    def nodes(self) -> Sequence[Node]:
        return [*self.column_nodes, *self.block.grouping.nodes]

    @property
    def predictor_nodes(self) -> Sequence[Node]:
        return self.coding.nodes

    @property
    def column_nodes(self) -> Sequence[Node]:
        return self.coding.nodes

    def encode(self, table: Table) -> Encoded:
        grouping = self.block.grouping
        return self.encode_columns(table) | table.once(grouping, lambda: grouping.encode(table))

    def use(self, groups: Groups) -> bool | str:
        return groups[self.block.grouping.label] if isinstance(groups, Mapping) else groups

    def nodes_for(self, groups: Groups) -> Sequence[Node]:
        use = self.use(groups)
        return self.nodes if use is True else self.column_nodes if use else ()

    def encode_for(self, table: Table, groups: Groups) -> Encoded | None:
        """Without an `index`, it is averaged over the population of groups."""
        use = self.use(groups)
        return self.encode(table) if use is True else self.encode_columns(table) if use else None

    def settled(self, encoded: Encoded, draws: Draws, seed: int, with_unseen: bool) -> Array | None:
        if "index" not in encoded:
            return None
        return (self.contribution if with_unseen else self.seen_contribution)(encoded, draws, seed)

    def addends(self, write: Notation) -> list[str]:
        level = write.in_row(self.block.grouping.label)
        effects = [write.effect(self.block.effects.labels[k], level) for k in self.positions]
        slopes = zip(effects[self.has_intercept :], self.coding.columns, strict=True)
        products = [write.product(effect, write.in_row(name)) for effect, name in slopes]
        return effects[: self.has_intercept] + products

    def encode_columns(self, table: Table) -> Encoded:
        return {"Z": self.coding.encode(table)}

    def columns(self, encoded: Encoded) -> Array:
        ones = np.ones((len(encoded["Z"]), int(self.has_intercept)))
        return np.hstack([ones, encoded["Z"]])

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        index, own = encoded["index"], slice(self.positions.start, self.positions.stop)
        is_unseen = index >= self.block.size.value
        effects = draws[self.block.effects][own, np.where(is_unseen, 0, index)]
        if is_unseen.any():
            keys = encoded["key"][is_unseen]
            effects[:, is_unseen] = self.block.unseen_effects(keys, draws, seed)[own]
        effects[self.has_intercept :] *= encoded["Z"].T[:, :, None]
        return np.asarray(effects[0] if len(effects) == 1 else effects.sum(axis=0))

    def seen_contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        is_seen = encoded["index"] < self.block.size.value
        seen = self.contribution(encoded | {"index": encoded["index"] * is_seen}, draws, seed)
        return np.asarray(seen * is_seen[:, None])

    def unknown_share(self, encoded: Encoded) -> Array:
        """Of a random group's spread, what each row has from groups that are unseen or unnamed."""
        if "index" not in encoded:
            return np.ones(len(encoded["Z"]))
        return np.asarray(encoded["index"] >= self.block.size.value, float)

    def loadings(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        """The unknown groups add these (width, rows, draws) times the block's noise."""
        whole = self.through_columns(encoded, self.block.root(draws)[self.positions], draws, seed)
        return np.asarray(whole * self.unknown_share(encoded)[:, None])

    def through_columns(self, encoded: Encoded, root: Array, draws: Draws, seed: int) -> Array:
        """Each row's columns times its part of the block's Cholesky factor."""
        return np.asarray(np.einsum("na,abs->bns", self.columns(encoded), root))

    def linearised(self, encoded: Encoded) -> Linearised:
        """Its columns are sparse, and come from `columns` and `memberships`."""
        return Linearised()

    def memberships(self, encoded: Encoded) -> tuple[Array, Array]:
        """Each row's levels and its shares in them, both (rows, memberships)."""
        index = encoded["index"][:, None]
        return index, np.broadcast_to(1.0, index.shape)

    def latent_levels(self, encoded: Encoded) -> LatentLevels:
        block, grouping = self.block, self.block.grouping
        index = self.memberships(encoded)[0]
        return LatentLevels(
            block,
            grouping.label,
            grouping.levels.labels,
            index,
            block.width,
            are_independent=grouping.mixing is None,
            are_normal=block.distribution.is_normal,
        )

    def latent_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        root = self.block.root(draws)
        loadings = self.through_columns(encoded, root[self.positions], draws, 0)
        return [
            (loadings * share[:, None], triangles.solve_lower(root[:, :, None], effects))
            for share, effects in self.own_effects(encoded, draws)
        ]

    def own_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        """For each membership: a factor by row, and effects that have the block's covariance."""
        return [(np.ones(1), draws[self.block.effects][:, encoded["index"]])]
