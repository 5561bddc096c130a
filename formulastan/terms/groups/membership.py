"""`(x | mm(g1, g2))`: rows that belong to several groups at once, with weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import constant, numeric_column
from formulastan.design.grouping import Grouping, combined
from formulastan.design.levels import Levels, labels_of, text_factor
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws
from formulastan.terms.base import Context, Groups
from formulastan.terms.groups.build import AfterBar, grouping_kind
from formulastan.terms.groups.term import GroupTerm


@dataclass(frozen=True, eq=False)
class Memberships(Grouping):
    """All its columns draw on one set of levels. Encodings have a column for each."""

    weights: Sequence[Node]
    is_scaled: bool

    @property
    def label(self) -> str:
        return f"mm({', '.join(map(str, self.nodes))})"

    def encode(self, table: Table) -> Encoded:
        encoded = self.encode_factor(pooled(self.nodes, table))
        return {name: values.reshape(len(self.nodes), -1).T for name, values in encoded.items()}

    def shares(self, table: Table) -> Array:
        weights = np.ones((len(table), len(self.nodes)))
        if self.weights:
            weights = np.column_stack([numeric_column(node, table) for node in self.weights])
        if not self.is_scaled:
            return weights
        is_bad = (weights.min(axis=1, initial=0) < 0) | (weights.sum(axis=1) == 0)
        table.refuse(
            is_bad, f"The weights of {self.label} are negative or all zero", "Correct them."
        )
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def pooled(nodes: Sequence[Node], table: Table) -> pd.Categorical:
    factors = [combined([node], table) for node in nodes]
    labels = [np.array(labels_of(factor.categories), object)[factor.codes] for factor in factors]
    return text_factor(np.concatenate(labels))


@dataclass(frozen=True, eq=False)
class MemberTerm(GroupTerm):
    template = "terms/membership"

    @property
    def grouping(self) -> Memberships:
        assert isinstance(self.block.grouping, Memberships)
        return self.block.grouping

    @property
    def column_nodes(self) -> Sequence[Node]:
        return [*super().column_nodes, *self.grouping.weights]

    @property
    def has_row_noise(self) -> bool:
        """Averaged over, its rows still differ by whether their memberships are one group."""
        return True

    def optional_nodes(self, groups: Groups) -> Sequence[Node]:
        return self.nodes if self.use(groups) else ()

    def encode_columns(self, table: Table) -> Encoded:
        nodes = self.grouping.nodes
        # Rows that do not name their groups are taken to have distinct ones.
        members = np.tile(np.arange(len(nodes)), (len(table), 1))
        if all(name.name in table.frame for node in nodes for name in node.names()):
            codes = pooled(nodes, table).codes.reshape(len(nodes), -1).T
            members = (codes[:, :, None] == codes[:, None, :]).argmax(axis=2)  # the first alike
        own = {"shares": self.grouping.shares(table), "members": members}
        return super().encode_columns(table) | own

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        members = zip(encoded["shares"].T, encoded["index"].T, encoded["key"].T, strict=True)
        parts = [
            share[:, None]
            * GroupTerm.contribution(self, encoded | {"index": index, "key": key}, draws, seed)
            for share, index, key in members
        ]
        return np.asarray(np.sum(parts, axis=0))

    def seen_contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        is_seen = encoded["index"] < self.block.size.value
        seen = {name: encoded[name] * is_seen for name in ("index", "shares")}
        return self.contribution(encoded | seen, draws, seed)

    def unknown_share(self, encoded: Encoded) -> Array:
        """The shares of one group add up, and those of different groups add in squares."""
        shares, members = encoded["shares"], encoded["members"]
        if "index" in encoded:
            shares = shares * (encoded["index"] >= self.block.size.value)
        is_same = members[:, :, None] == members[:, None, :]
        return np.asarray(np.sqrt(np.abs(np.einsum("na,nab,nb->n", shares, is_same, shares))))

    def memberships(self, encoded: Encoded) -> tuple[Array, Array]:
        return encoded["index"], encoded["shares"]

    def own_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        members = zip(encoded["shares"].T, encoded["index"].T, strict=True)
        return [(share, draws[self.block.effects][:, index]) for share, index in members]

    def addends(self, write: Notation) -> list[str]:
        return [write.call("weighted_sum", addend) for addend in super().addends(write)]


@grouping_kind("mm")
def memberships(call: Call, context: Context) -> AfterBar:
    options = Call(call.place, "mm", (), call.keywords).bind("weights", "scale", required=0)
    weights = options.get("weights")
    is_matrix = isinstance(weights, Call) and weights.function == "cbind"
    if len(call.arguments) < 2 or (
        weights and not (is_matrix and len(weights.children) == len(call.arguments))
    ):
        raise call.error(
            "Write mm(g1, g2), or with a weight for each mm(g1, g2, weights = cbind(w1, w2))."
        )
    is_scaled = "scale" not in options or Site(call, context.table).flag(
        "scale", constant(options["scale"])
    )
    levels = Levels.observed(pooled(call.arguments, context.table))
    grouping = Memberships(call.arguments, levels, weights.children if weights else (), is_scaled)
    return AfterBar(grouping, MemberTerm)
