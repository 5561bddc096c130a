"""`(x | g)`: coefficients that vary by group, around the population-level ones.

A block is a set of coefficients with one joint normal distribution. It has one term, or with
`(x | id | g)` one in each predictor that names the same id.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from formulastan import limits
from formulastan.arrays import Array, Encoded
from formulastan.design.evaluate import evaluate
from formulastan.design.grouping import Grouping
from formulastan.design.matrix import Coding
from formulastan.design.table import Table
from formulastan.formula.algebra import expand, is_bar
from formulastan.formula.nodes import Call, Chain, Node
from formulastan.notation import Notation
from formulastan.parameters import Dimension, Draws, Parameter, Size, correlation_matrices
from formulastan.priors.prior import Prior
from formulastan.terms.base import TERM_KINDS, Component, Context, Term


@dataclass(frozen=True)
class Column:
    label: str
    prior: Prior
    typical_sd: float


@dataclass(eq=False)
class GroupBlock(Component):
    grouping: Grouping
    size: Size
    stem: str
    may_correlate: bool
    columns: list[Column] = field(default_factory=list)
    cor_prior: Prior | None = None
    template = "terms/group"

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def sd(self) -> Parameter:
        return Parameter(
            "sd",
            self.stem,
            "real" if self.width == 1 else "vector",
            tuple(f"sd({column.label}|{self.grouping.label})" for column in self.columns),
            tuple(column.prior for column in self.columns),
            self.width,
            np.array([column.typical_sd / 2 for column in self.columns]),
        )

    @property
    def cor_labels(self) -> tuple[str, ...]:
        pairs = itertools.combinations(self.columns, 2)
        return tuple(f"cor({a.label},{b.label}|{self.grouping.label})" for a, b in pairs)

    @cached_property
    def cor(self) -> Parameter | None:
        if self.cor_prior is None:
            return None
        return Parameter(
            "L", self.stem, "correlation", self.cor_labels, (self.cor_prior,), self.width
        )

    @cached_property
    def effects(self) -> Parameter:
        labels = tuple(f"{column.label}|{self.grouping.label}" for column in self.columns)
        levels = Dimension(self.grouping.label, self.grouping.levels.labels)
        return Parameter("u", self.stem, "effects", labels, dimension=levels)

    @property
    def parameters(self) -> Sequence[Parameter]:
        return [self.sd, *([self.cor] if self.cor else []), self.effects]

    def root(self, draws: Draws) -> Array:
        """The covariance's lower Cholesky factor, with the shape (width, width, draws)."""
        if self.cor is None:
            return np.asarray(np.eye(self.width)[:, :, None] * draws[self.sd])
        correlations = correlation_matrices(draws[self.cor], self.width)
        factors = np.linalg.cholesky(correlations + 1e-14 * np.eye(self.width))
        return np.asarray(np.moveaxis(factors, 0, -1) * draws[self.sd][:, None])

    def draw_effects(self, draws: Draws, rng: np.random.Generator) -> Draws:
        noise = rng.standard_normal((self.width, self.size.value, draws[self.sd].shape[-1]))
        noise = noise if self.grouping.mixing is None else self.grouping.mixing @ noise
        return {self.effects: np.einsum("abs,bjs->ajs", self.root(draws), noise)}

    def equations(self, write: Notation) -> list[str]:
        effects = [write.effect(label, "j") for label in self.effects.labels]
        sds = [write.parameter(self.sd, k) for k in range(self.width)]
        if self.cor is None:
            return [write.follows(u, "normal", "0", sd) for u, sd in zip(effects, sds, strict=True)]
        covariance = write.call("covariance", *sds, write.parameter(self.cor, 0))
        return [write.follows(f"({', '.join(effects)})", "multi_normal", "0", covariance)]

    def count_unseen(self, encoded: dict[Term, Encoded]) -> int:
        index = next(rows["index"] for term, rows in encoded.items() if self in term.components)
        return max(0, int(index.max(initial=0)) + 1 - self.size.value)

    def unseen_effects(self, keys: Array, draws: Draws, seed: int) -> Array:
        """One joint draw for each new level, shared by its rows."""
        distinct, rows = np.unique(keys, return_inverse=True)
        shape = draws[self.sd].shape
        stream = list("".join(self.effects.labels).encode(errors="replace"))
        noise = [
            np.random.default_rng([seed, key, *stream]).standard_normal(shape) for key in distinct
        ]
        return np.asarray(np.einsum("abs,jbs->ajs", self.root(draws), noise)[:, rows])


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

    def loadings(self, encoded: Encoded, draws: Draws) -> Array:
        """A random group's contribution is these (width, rows, draws) times standard normals."""
        root = self.block.root(draws)[self.positions]
        return np.asarray(np.einsum("na,abs->bns", self.columns(encoded), root))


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
        grouping, kind = grouping_for(bar, nodes, context)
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
    linked = GroupBlock(grouping, size, grouping.label, may_correlate=True)
    block: GroupBlock = context.shared.setdefault((bar.operands[1], grouping), linked)
    return block


def add_columns(block: GroupBlock, coding: Coding, intercept: bool, context: Context) -> range:
    names = ["Intercept"] * intercept + list(coding.columns)
    terms = ["Intercept"] * intercept + list(coding.columns.values())
    slopes = coding.encode(context.table)
    scales = context.scales(np.hstack([np.ones((len(slopes), int(intercept))), slopes]), False)
    group, book = block.grouping.label, context.priors
    first = block.width
    for name, term, unit, inflation in zip(
        names, terms, scales.units, scales.inflation, strict=True
    ):
        typical = context.anchor.spread / unit
        keys = [f"sd({key}|{group})" for key in context.keys(name, term)]
        keys.append(f"{context.prefix}sd({group})")
        default = Prior.of("student_t", 3, 0, context.anchor.sd_width * typical * inflation)
        prior = book.choose(keys, [f"{context.prefix}sd"], default, (0, np.inf))
        block.columns.append(Column(context.label(name), prior, typical))
        book.refuse(f"{context.label(name)}|{group}", f"Give one to its spread, {keys[0]!r}.")
    if block.may_correlate and block.width > 1:
        keys = [f"{context.prefix}cor({group})"]
        classes = [f"{context.prefix}cor", *(["cor"] if first else [])]
        chosen = book.choose(keys, classes, Prior.of("lkj", 2), applies_to="correlation")
        if block.cor_prior is None or block.cor_prior.key is None:
            block.cor_prior = chosen
        for label in block.cor_labels:
            book.refuse(label, f"The whole matrix has one, under {classes[0]!r} or {keys[0]!r}.")
    return range(first, block.width)
