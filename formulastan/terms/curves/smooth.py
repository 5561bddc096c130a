"""`s(x)` and `t2(x, z)`: penalised smooths.

A margin's basis has an unpenalised part, and a penalised one whose weights are independent under
the penalty on curvature. Each block of columns is scaled to a mean square of one in all, so `sds`
is the typical size of the wiggles, in the predictor's units and whatever x's are.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.constraints import Vector
from formulastan.design.evaluate import numeric_column
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter, Size
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.symbolic import Value
from formulastan.terms.base import Context, Linearised, Term, term_kind
from formulastan.terms.penalized import (
    Constants,
    Curve,
    Part,
    Resolution,
    ValueOf,
    basis_weights,
    checked_parts,
    curve_name,
    options_of,
    positive,
    refinements_of,
)

MOST_KNOTS = 200
# Along each input, by the number of inputs.
USUAL_FUNCTIONS = {1: 10, 2: 5}
MOST_FUNCTIONS = {1: MOST_KNOTS, 2: 15}
ROWS_PER_BLOCK = 20_000


@dataclass(frozen=True)
class ThinPlate:
    """The best rank-k approximation to a cubic smoothing spline (Wood 2003). Linear outside."""

    node: Node
    knots: Array
    weights: Array

    @classmethod
    def learn(cls, node: Node, x: Array, k: int, table: Table, key: str) -> ThinPlate:
        def spaced() -> Array:
            distinct = np.unique(x)
            return distinct[
                np.unique(np.linspace(0, len(distinct) - 1, MOST_KNOTS).round().astype(int))
            ]

        def weights() -> Array:
            t = (knots - knots[0]) / np.ptp(knots)
            values, vectors = np.linalg.eigh(np.abs(t[:, None] - t) ** 3)
            kept = np.argsort(-np.abs(values))[:k]
            values, vectors = values[kept], vectors[:, kept]
            free = np.linalg.qr(vectors.T @ np.c_[np.ones(len(t)), t], mode="complete").Q[:, 2:]
            penalty, rotation = np.linalg.eigh(free.T * values @ free)
            return np.asarray(vectors @ free @ rotation / np.sqrt(np.maximum(penalty, 1e-14)))

        knots = table.learn(f"{key} knots of {node}", spaced)
        return cls(node, knots, table.learn(f"{key} weights of {node}", weights))

    @property
    def size(self) -> int:
        return int(self.weights.shape[1] + 2)

    def parts(self, table: Table) -> list[Array]:
        """The constant, the straight line, and the wiggles."""
        t, knots = (
            (v - self.knots[0]) / np.ptp(self.knots)
            for v in (numeric_column(self.node, table), self.knots)
        )
        blocks = np.split(t, range(ROWS_PER_BLOCK, len(t), ROWS_PER_BLOCK))
        wiggles = np.vstack(
            [np.abs(block[:, None] - knots) ** 3 @ self.weights for block in blocks]
        )
        line = np.c_[np.ones(len(knots)), knots - knots.mean()]
        trend = np.linalg.lstsq(line, np.abs(knots[:, None] - knots) ** 3 @ self.weights)[0]
        straight = np.c_[np.ones(len(t)), t - knots.mean()]
        return [straight[:, :1], straight[:, 1:], wiggles - straight @ trend]


@dataclass(frozen=True)
class Cyclic:
    """Harmonics of the period. The same penalty on curvature shrinks the j-th by j squared."""

    node: Node
    ends: Array
    harmonics: int

    @property
    def size(self) -> int:
        return 2 * self.harmonics + 1

    def parts(self, table: Table) -> list[Array]:
        turns = (numeric_column(self.node, table) - self.ends[0]) / np.ptp(self.ends)
        j = np.arange(1, self.harmonics + 1)
        angles = 2 * np.pi * turns[:, None] * j
        wiggles = np.c_[np.sin(angles) / j**2, np.cos(angles) / j**2]
        return [np.ones((len(turns), 1)), np.ones((len(turns), 0)), wiggles]


@dataclass(frozen=True)
class Columns:
    """Products of the margins' parts, centred and scaled as the training rows were."""

    margins: Sequence[ThinPlate | Cyclic]
    products: Sequence[tuple[int, ...]]
    part: Part
    means: Any = 0.0
    scale: Any = 1.0

    def plain(self, table: Table) -> Array:
        parts = [table.once((id(m), "parts"), lambda m=m: m.parts(table)) for m in self.margins]  # type: ignore[misc]
        blocks = []
        for product in self.products:
            first, *others = (own[kind] for own, kind in zip(parts, product, strict=True))
            for other in others:
                width = first.shape[1] * other.shape[1]
                first = (first[:, :, None] * other[:, None, :]).reshape(len(table), width)
            blocks.append(first)
        return np.hstack(blocks)

    def learned(self, context: Context, key: str, is_penalized: bool) -> Columns:
        table = context.table
        plain, multiplier = self.plain(table), self.part.multiplier(table)
        shares = (multiplier[:, 0] != 0) * (1.0 if context.weights is None else context.weights)
        shares = shares / (shares.sum() or 1)
        means = table.learn(
            f"{key} means", lambda: shares @ plain * (not self.part.is_proportional)
        )
        squares = shares @ ((plain - means) * multiplier) ** 2
        scale = table.learn(
            f"{key} scale", lambda: np.sqrt(squares.sum() if is_penalized else squares)
        )
        return replace(self, means=means, scale=np.where(scale > 1e-12, scale, 1))

    def encode(self, table: Table) -> Encoded:
        return {"X": (self.plain(table) - self.means) / self.scale * self.part.multiplier(table)}


@dataclass(frozen=True, eq=False)
class PenalizedSmooth(Curve):
    columns: Columns
    sds: Parameter

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.sds, self.coefficients

    def encode(self, table: Table) -> Encoded:
        return self.columns.encode(table)

    def scales(self, value: ValueOf, constants: Constants) -> Value:
        return value(self.sds)

    def equations(self, write: Notation) -> list[str]:
        return [
            write.follows(write.text(self.name), "penalized_spline", write.parameter(self.sds, 0))
        ]


@dataclass(frozen=True, eq=False)
class Trend(Term):
    """The part of a smooth that the penalty leaves alone."""

    inputs: Sequence[Node]
    columns: Columns
    coefficients: Parameter
    template = "terms/basis"

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.coefficients,)

    @property
    def nodes(self) -> Sequence[Node]:
        return [*self.inputs, *self.columns.part.nodes]

    def encode(self, table: Table) -> Encoded:
        return self.columns.encode(table)

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        return np.asarray(encoded["X"] @ draws[self.coefficients])

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised({self.coefficients: encoded["X"]})

    def addends(self, write: Notation) -> list[str]:
        labels = enumerate(self.coefficients.labels)
        return [
            write.product(write.parameter(self.coefficients, k), write.in_row(x)) for k, x in labels
        ]


@term_kind("s", "t2")
def build_smooth(call: Call, context: Context) -> Sequence[Term]:
    inputs, site = call.arguments, Site(call, context.table)
    if len(inputs) != (1 if call.function == "s" else 2):
        raise call.error("Write s(x) for a curve, or t2(x, z) for a surface.")
    options = options_of(call, {"k": None, "by": None, "bs": "tp", "knots": None})
    bases = options["bs"] if isinstance(options["bs"], list) else [options["bs"]] * len(inputs)
    if len(bases) != len(inputs) or not all(
        isinstance(b, str) and b in ("tp", "cc") for b in bases
    ):
        raise call.error('bs must be "tp", the default, or "cc" for a cyclic smooth.')
    if options["knots"] is not None and bases.count("cc") != 1:
        raise call.error('knots gives the two ends of one cyclic margin, so it needs bs = "cc".')
    key, factor = refinements_of(call, context)
    # Formulas share what they learn of the same smooth, if it is as fine in both.
    name, most = f"{call}" + f" x{factor}" * (factor > 1), MOST_FUNCTIONS[len(inputs)]
    default = min(factor * USUAL_FUNCTIONS[len(inputs)], most)
    pairs = zip(inputs, bases, strict=True)
    margins = [margin(site, node, basis, options, name, default, most) for node, basis in pairs]
    k = max(each.size for each in margins)
    distinct = max(len(np.unique(numeric_column(node, site.table))) for node in inputs)
    is_finest = (options["k"] or default) >= min(most, distinct)
    resolution = Resolution(
        key, k, k if is_finest else min(most, distinct), options["k"] is None and not is_finest
    )
    parts = checked_parts(call, options["by"], math.prod(each.size for each in margins), context)
    return [
        term
        for part in parts
        for term in part_terms(call, margins, part, name, resolution, context)
    ]


def margin(
    site: Site, node: Node, basis: str, options: dict[str, Any], name: str, default: int, most: int
) -> ThinPlate | Cyclic:
    x = numeric_column(node, site.table)
    distinct = len(np.unique(x))
    k = options["k"] if options["k"] is not None else min(default, max(distinct, 3))
    k = site.whole("k", k, 3, most)
    if k > distinct:
        raise node.error(
            f"{node} has {distinct} distinct values, too few for k = {k}. Lower k, or use a factor."
        )
    if basis == "tp":
        return ThinPlate.learn(node, x, k, site.table, name)
    ends = (
        [x.min(), x.max()]
        if options["knots"] is None
        else site.constants("knots", options["knots"])
    )
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise site.node.error("knots gives the two ends of the cycle, as in knots = c(0, 24).")
    return Cyclic(node, np.array(ends), (k - 1) // 2)


def part_terms(
    call: Call,
    margins: Sequence[ThinPlate | Cyclic],
    part: Part,
    key: str,
    resolution: Resolution,
    context: Context,
) -> list[Term]:
    """One block of wiggles for each set of margins that can wiggle, and a trend for the rest."""
    inputs, spread = call.arguments, context.anchor.spread
    name, term = curve_name(call, inputs, part), curve_name(call, inputs, Part(None))
    kinds = [(0, 2) if isinstance(each, Cyclic) else (0, 1, 2) for each in margins]
    by_wiggling: dict[tuple[Node, ...], list[tuple[int, ...]]] = {}
    for product in itertools.product(*kinds):
        if any(product) or part.is_proportional:
            wiggling = tuple(node for node, kind in zip(inputs, product, strict=True) if kind == 2)
            by_wiggling.setdefault(wiggling, []).append(product)
    terms: list[Term] = []
    for wiggling, products in sorted(by_wiggling.items(), key=lambda item: len(item[0])):
        bends = ":".join(f"s({node})" for node in wiggling)
        own = f"{name}[{bends}]" if len(inputs) > 1 else name
        columns = Columns(margins, products, part).learned(
            context, f"{key} {own} {len(wiggling)}", bool(wiggling)
        )
        if wiggling:
            sds = positive("sds", own, heavy_tailed(WIDTH * spread), spread / 2, context, term)
            weights = basis_weights(own, len(columns.means), WIDTH * spread, context)
            terms.append(PenalizedSmooth(own, inputs, part, weights, resolution, columns, sds))
            continue
        lines = (
            ":".join(str(n) for n, kind in zip(inputs, p, strict=True) if kind) for p in products
        )
        names = [f"{name}[{line or 'Intercept'}]" for line in lines]
        default, classes = heavy_tailed(WIDTH * spread), [f"{context.prefix}b"]
        priors = tuple(
            context.priors.choose(context.keys(each, term), classes, default) for each in names
        )
        stem, labels = context.stem_with(name), tuple(map(context.label, names))
        size = Size("K", f"{stem}_trend", len(names), f"trends of {name}")
        terms.append(
            Trend(inputs, columns, Parameter("b", stem, Vector, labels, priors, size, step=spread))
        )
    return terms
