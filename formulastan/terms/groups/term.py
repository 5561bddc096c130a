"""`(x | g)`: coefficients that vary by group, around the population-level ones.

A block has one term, or with `(x | id | g)` one in each predictor that names the same id.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from formulastan import limits, triangles
from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import evaluate
from formulastan.design.grouping import Grouping
from formulastan.design.matrix import Coding
from formulastan.design.table import Table
from formulastan.formula.algebra import expand, is_bar
from formulastan.formula.nodes import Call, Chain, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Size
from formulastan.terms.base import TERM_KINDS, Component, Context, LatentLevels, Linearised, Term
from formulastan.terms.groups.block import GroupBlock
from formulastan.terms.groups.block_columns import add_columns


@dataclass(frozen=True, eq=False)
class GroupTerm(Term):
    block: GroupBlock
    coding: Coding
    has_intercept: bool
    positions: range  # of its columns in the block
    template = "terms/group"
    is_group_level = True
    is_plain: ClassVar[bool] = True  # one group for each row, and independent groups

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

    def seen_contribution(self, encoded: Encoded, draws: Draws) -> Array:
        is_seen = encoded["index"] < self.block.size.value
        seen = self.contribution(encoded | {"index": encoded["index"] * is_seen}, draws, 0)
        return np.asarray(seen * is_seen[:, None])

    def unknown_share(self, encoded: Encoded) -> Array:
        """Of a random group's spread, what each row has from groups that are unseen or unnamed."""
        if "index" not in encoded:
            return np.ones(len(encoded["Z"]))
        return np.asarray(encoded["index"] >= self.block.size.value, float)

    def loadings(self, encoded: Encoded, draws: Draws) -> Array:
        """The unknown groups add these (width, rows, draws) times standard normals."""
        root = self.block.root(draws)[self.positions]
        columns = self.columns(encoded) * self.unknown_share(encoded)[:, None]
        return np.asarray(np.einsum("na,abs->bns", columns, root))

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
        labels, are_independent = grouping.levels.labels, grouping.mixing is None
        return LatentLevels(block, grouping.label, labels, index, block.width, are_independent)

    def latent_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        root = self.block.root(draws)
        loadings = np.einsum("na,abs->bns", self.columns(encoded), root[self.positions])
        return [
            (loadings * share[:, None], triangles.solve_lower(root[:, :, None], effects))
            for share, effects in self.own_effects(encoded, draws)
        ]

    def own_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        """For each membership: a factor by row, and effects that have the block's covariance."""
        return [(np.ones(1), draws[self.block.effects][:, encoded["index"]])]


GroupingBuilder = Callable[[Call, Context], Grouping]
GROUPING_KINDS: dict[str, tuple[GroupingBuilder, type[GroupTerm]]] = {}


def grouping_kind(
    function: str, term: type[GroupTerm]
) -> Callable[[GroupingBuilder], GroupingBuilder]:
    """Registers a function that may stand after the bar, and the term that goes with it."""

    def register(builder: GroupingBuilder) -> GroupingBuilder:
        GROUPING_KINDS[function] = builder, term
        return builder

    return register


def build_group_terms(bar: Chain, context: Context) -> list[Term]:
    if len(bar.operands) > 3 or (len(bar.operands) == 3 and "||" in bar.operators):
        raise bar.error("A group term is (x | g), (x || g) or (x | id | g).")
    varying = expand(bar.operands[0])
    for node in (node for term in varying.terms for node in term):
        if is_bar(node) or (isinstance(node, Call) and node.function in TERM_KINDS):
            raise node.error("This cannot vary by group. Move it outside the parentheses.")
    coding = context.coding(varying)
    width = varying.intercept + len(coding.columns)
    if not 0 < width <= limits.GROUP_COLUMNS:
        raise bar.operands[0].error(
            f"A group term needs from 1 to {limits.GROUP_COLUMNS} coefficients, but this has "
            f"{width}. The groups go after the bar, as in (1 | g)."
        )
    factors = expand(bar.operands[-1]).terms
    if not factors:
        raise bar.operands[-1].error("Name the column that holds the groups, as in (1 | g).")
    terms: list[Term] = []
    for nodes in factors:
        grouping, kind = grouping_for(bar, nodes, context.for_groups(nodes))
        block = block_for(bar, grouping, context)
        positions = add_columns(block, coding, varying.intercept, context)
        terms.append(kind(block, coding, varying.intercept, positions))
    return terms


def grouping_for(
    bar: Chain, nodes: tuple[Node, ...], context: Context
) -> tuple[Grouping, type[GroupTerm]]:
    call = nodes[0]
    if len(nodes) == 1 and isinstance(call, Call) and call.function in GROUPING_KINDS:
        build, kind = GROUPING_KINDS[call.function]
        return context.table.once((Grouping, call), lambda: build(call, context)), kind
    for node in nodes:
        if is_bar(node):
            raise node.error("Group terms cannot be nested. For groups in groups, write (1 | a/b).")
        values = evaluate(node, context.table)
        is_real = getattr(values, "dtype", None) == np.float64 and np.isfinite(values).all()
        if is_real and np.any(values != np.round(values)):
            raise node.error(
                f"{node} holds fractions, so it does not look like groups. Did you mean "
                f"({node}|{bar.operands[0]})? If its values are groups, write factor({node})."
            )
    return Grouping.learn(nodes, context.table), GroupTerm


def block_for(bar: Chain, grouping: Grouping, context: Context) -> GroupBlock:
    size = Size("J", grouping.label, len(grouping.levels), f"levels of {grouping.label}")
    size = context.shared.setdefault(grouping, size)
    if len(bar.operands) == 2:
        return GroupBlock(
            grouping, size, context.stem_with(grouping.label), bar.operators == ("|",)
        )
    linked = GroupBlock(grouping, size, grouping.label, may_correlate=True, is_linked=True)
    block: GroupBlock = context.shared.setdefault((bar.operands[1], grouping), linked)
    return block
