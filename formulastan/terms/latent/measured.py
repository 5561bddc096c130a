"""`me(x, se)`: a predictor that is measured with a known standard error.

The true values are normal, with mean `meanme` and spread `sdme`. A fitted row has its own true
value as a parameter. A new row's is drawn from what its measurement implies.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.constraints import Effects, Real
from formulastan.design.evaluate import numeric_column
from formulastan.design.grouping import digest
from formulastan.design.table import Table
from formulastan.formula.nodes import Call, Node
from formulastan.notation import Notation
from formulastan.parameters import Dimension, Draws, Parameter, Size
from formulastan.priors.prior import Prior
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.terms.base import Component, Context, LatentLevels, Linearised, Term, term_kind


@dataclass(frozen=True, eq=False)
class TrueValues(Component):
    """Shared by every predictor that uses the same measurement."""

    x: Node
    se: Node
    measured: Encoded
    mean: Parameter
    sd: Parameter
    effects: Parameter
    template = "terms/measured"

    @property
    def stem(self) -> str:
        return str(self.x)

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.mean, self.sd, self.effects

    def implied(self, rows: Encoded, draws: Draws, z: Array) -> Array:
        x, se, sd = rows["x"][:, None], rows["se"][:, None], draws[self.sd]
        trust = sd**2 / (sd**2 + se**2)
        return np.asarray(
            draws[self.mean] + trust * (x - draws[self.mean]) + np.sqrt(trust) * se * z
        )

    def draw_effects(self, draws: Draws, rng: np.random.Generator) -> Draws:
        z = rng.standard_normal((len(self.measured["x"]), draws[self.sd].shape[-1]))
        return {self.effects: self.implied(self.measured, draws, z)[None]}

    def equations(self, write: Notation) -> list[str]:
        true = write.in_row(self.effects.labels[0])
        return [
            write.follows(write.in_row(self.x), "normal", true, write.in_row(self.se)),
            write.follows(
                true, "normal", write.parameter(self.mean, 0), write.parameter(self.sd, 0)
            ),
        ]


@dataclass(frozen=True, eq=False)
class Measured(Term):
    truth: TrueValues
    b: Parameter
    template = "terms/measured_slope"

    @property
    def components(self) -> Sequence[Component]:
        return self, self.truth

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.b,)

    @property
    def nodes(self) -> Sequence[Node]:
        return self.truth.x, self.truth.se

    @property
    def predictor_nodes(self) -> Sequence[Node]:
        return (self.truth.x,)

    @property
    def leverage(self) -> float:
        x = self.truth.measured["x"]
        return float(abs(x.mean()) / (x.std() or 1))

    def encode(self, table: Table) -> Encoded:
        is_fitted = np.full(len(table), table.is_training)
        return measurements(self.truth.x, self.truth.se, table) | {
            "row": np.arange(len(table)),
            "is_fitted": is_fitted,
        }

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        if encoded["is_fitted"].all():
            return np.asarray(draws[self.b] * draws[self.truth.effects][0, encoded["row"]])
        stream, count = digest(self.truth.effects.labels[0]), draws[self.b].shape[-1]
        z = [
            np.random.default_rng([seed, stream, row]).standard_normal(count)
            for row in encoded["row"]
        ]
        return np.asarray(draws[self.b] * self.truth.implied(encoded, draws, np.array(z)))

    def linearised(self, encoded: Encoded) -> Linearised:
        """As if the true values were those that the measurements suggest."""
        guesses = {each: each.start[:, None] for each in (self.truth.mean, self.truth.sd)}
        return Linearised(
            {self.b: self.truth.implied(encoded, guesses, np.zeros(1))}, is_exact=False
        )

    def latent_levels(self, encoded: Encoded) -> LatentLevels:
        rows = self.truth.effects.dimension
        assert rows
        return LatentLevels(self.truth, rows.name, rows.labels, encoded["row"][:, None], 1)

    def latent_effects(self, encoded: Encoded, draws: Draws) -> list[tuple[Array, Array]]:
        mean, above = (self.truth.implied(encoded, draws, np.array(z)) for z in (0, 1))
        spread, true = above - mean, draws[self.truth.effects][:, encoded["row"]]
        return [((draws[self.b] * spread)[None], (true - mean) / np.where(spread, spread, 1))]

    def addends(self, write: Notation) -> list[str]:
        return [
            write.product(write.parameter(self.b, 0), write.in_row(self.truth.effects.labels[0]))
        ]


def measurements(x: Node, se: Node, table: Table) -> Encoded:
    errors = numeric_column(se, table)
    table.refuse(errors < 0, f"{se} is negative", "A standard error is at least zero.", errors)
    return {"x": numeric_column(x, table), "se": errors}


@term_kind("me")
def build_measured(call: Call, context: Context) -> Sequence[Term]:
    x, se = (call.bind("x", "se", required=2)[name] for name in ("x", "se"))
    measured, book = measurements(x, se, context.table), context.priors
    middle, spread = measured["x"].mean(), measured["x"].std() or 1.0

    def own(role: str, default: Prior, guess: float, lower: float) -> Parameter:
        prior = book.choose([f"{role}({x})"], [role], default, (lower, np.inf))
        return Parameter(role, str(x), Real, (f"{role}({x})",), (prior,), guess=guess, step=spread)

    if (key := (TrueValues, x, se)) not in context.shared:
        count = len(context.table)
        rows = Dimension("fitted row", tuple(map(str, range(count))))
        context.shared[key] = TrueValues(
            x,
            se,
            measured,
            own("meanme", Prior.of("normal", middle, WIDTH * spread), middle, -np.inf),
            own("sdme", heavy_tailed(spread), spread, 0),
            Parameter(
                "true",
                str(x),
                Effects,
                (f"true({x})",),
                size=Size("N", str(x), count, f"measurements of {x}"),
                dimension=rows,
            ),
        )
    if not np.array_equal(context.shared[key].measured["x"], measured["x"]):
        raise call.error("Responses that share this must have the same rows. Drop the others.")
    typical, name = context.anchor.spread / spread, str(call)
    prior = book.choose(context.keys(name), [f"{context.prefix}b"], heavy_tailed(WIDTH * typical))
    # Its column is not centred, so it starts small enough to leave the intercept's guess good.
    step = context.anchor.spread / np.hypot(spread, middle)
    b = Parameter("b", context.stem_with(x), Real, (context.label(name),), (prior,), step=step)
    return [Measured(context.shared[key], b)]
