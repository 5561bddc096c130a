"""A latent column has a value in each row and draw. It goes wherever a column of numbers goes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.design.matrix import Coding
from formulastan.design.table import Table
from formulastan.formula.algebra import Expansion
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws
from formulastan.terms.base import Component, Context, LatentLevels, Term


class LatentColumn(Component):
    """Its template's `column` macro and its `values` method give the same numbers."""

    has_row_noise: ClassVar[bool] = False  # whether alike rows can differ in a draw

    @property
    def nodes(self) -> Sequence[Node]:
        """What it reads from the data, the predictor first."""
        raise NotImplementedError

    @property
    def factors(self) -> Sequence[Node]:
        return ()

    @property
    def spread(self) -> float:
        """A typical change in it, by which a coefficient's default prior is scaled."""
        raise NotImplementedError

    @property
    def leverage(self) -> float:
        """How many such changes its mean lies from zero, if the intercept must allow for that."""
        return 0.0

    def encode(self, table: Table) -> Encoded:
        raise NotImplementedError

    def values(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        """(rows, draws)."""
        raise NotImplementedError

    def guess(self, encoded: Encoded) -> Array:
        """Plausible values, before the fit."""
        raise NotImplementedError

    def written(self, write: Notation) -> str:
        raise NotImplementedError

    def latent_levels(self, encoded: Encoded) -> LatentLevels | None:
        """If each fitted row's value is a normal effect."""
        return None

    def latent_effect(self, encoded: Encoded, draws: Draws) -> tuple[Array, Array]:
        """That effect's spread, and its standardised value."""
        raise NotImplementedError


# From its call, and the label of the product that it is part of.
LatentBuilder = Callable[[Call, str, Context], LatentColumn]
LATENT_KINDS: dict[str, LatentBuilder] = {}


def latent_kind(function: str) -> Callable[[LatentBuilder], LatentBuilder]:
    def register(builder: LatentBuilder) -> LatentBuilder:
        LATENT_KINDS[function] = builder
        return builder

    return register


def is_latent(node: Node) -> bool:
    return isinstance(node, Call) and node.function in LATENT_KINDS


@dataclass(frozen=True, eq=False)
class Product:
    """Latent columns, times one column of a design or else the constant."""

    label: str
    term: str  # the label of its whole term, whose prior it may share
    latents: Sequence[LatentColumn]
    coding: Coding
    position: int | None  # in that design
    spread: float

    @property
    def known_label(self) -> str:
        return "" if self.position is None else list(self.coding.columns)[self.position]

    @property
    def known_nodes(self) -> list[Node]:
        return [] if self.position is None else self.coding.nodes

    @property
    def nodes(self) -> list[Node]:
        return [*(node for each in self.latents for node in each.nodes), *self.known_nodes]

    @property
    def noisy(self) -> list[LatentColumn]:
        return [each for each in self.latents if each.has_row_noise]

    def encode(self, table: Table) -> Encoded:
        known = np.ones(len(table))
        if self.position is not None:
            known = self.coding.encode(table)[:, self.position]
        parts = enumerate(each.encode(table) for each in self.latents)
        return {"known": known} | {f"{n} {key}": v for n, own in parts for key, v in own.items()}

    def part(self, latent: LatentColumn, encoded: Encoded) -> Encoded:
        prefix = f"{self.latents.index(latent)} "
        return {key[len(prefix) :]: v for key, v in encoded.items() if key.startswith(prefix)}

    def values(
        self, encoded: Encoded, draws: Draws, seed: int, without: LatentColumn | None = None
    ) -> Array:
        kept = (each for each in self.latents if each is not without)
        factors = (each.values(self.part(each, encoded), draws, seed) for each in kept)
        return np.asarray(reduce(np.multiply, factors, encoded["known"][:, None]))

    def guess(self, encoded: Encoded) -> Array:
        factors = (each.guess(self.part(each, encoded)) for each in self.latents)
        return np.asarray(reduce(np.multiply, factors, encoded["known"]))

    def written(self, write: Notation) -> str:
        known = [write.in_row(self.known_label)] if self.known_label else []
        return write.product(*(each.written(write) for each in self.latents), *known)


class ProductTerm(Term):
    """A coefficient times a product."""

    product: Product

    @property
    def predictor_nodes(self) -> Sequence[Node]:
        return [*(each.nodes[0] for each in self.product.latents), *self.product.known_nodes]

    @property
    def factors(self) -> Sequence[Node]:
        return [node for each in self.product.latents for node in each.factors]

    @property
    def has_row_noise(self) -> bool:
        return bool(self.product.noisy)


def products_in(terms: Sequence[tuple[Node, ...]], context: Context) -> Iterator[Product]:
    """`mo(x) * f` is mo(x) times each column of the design `1 + f`, which is coded as usual.

    A group term gets the same product as the population-level term with its label.
    """
    by_latents: dict[tuple[Node, ...], list[tuple[Node, ...]]] = {}
    for term in terms:
        calls = tuple(filter(is_latent, term))
        by_latents.setdefault(calls, []).append(tuple(n for n in term if n not in calls))
    for calls, rests in by_latents.items():
        has_constant, name = () in rests, ":".join(map(str, calls))
        coding = context.coding(Expansion(has_constant, tuple(filter(None, rests))))
        design = np.c_[
            np.ones((len(context.table), int(has_constant))), coding.encode(context.table)
        ]
        scales = context.scales(design, center=False)
        spreads = scales.units / (1 if scales.inflation is None else scales.inflation)
        names = [(f"{name}:{column}", f"{name}:{term}") for column, term in coding.columns.items()]
        positions = [None] * has_constant + list(range(len(names)))
        columns = zip([(name, name)] * has_constant + names, positions, spreads, strict=True)
        for (label, term_label), position, spread in columns:
            if (key := (Product, context.label(label))) not in context.shared:
                latents = [built(call, label, calls, context) for call in calls]
                spread *= np.prod([each.spread for each in latents])
                context.shared[key] = Product(label, term_label, latents, coding, position, spread)
            yield context.shared[key]


def built(call: Node, label: str, calls: Sequence[Node], context: Context) -> LatentColumn:
    assert isinstance(call, Call)
    is_alone = sum(isinstance(each, Call) and each.function == call.function for each in calls) == 1
    return LATENT_KINDS[call.function](call, label if is_alone else f"{label}, {call}", context)
