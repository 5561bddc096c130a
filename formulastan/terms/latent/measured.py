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
from formulastan.terms.base import Context, LatentLevels
from formulastan.terms.latent.column import LatentColumn, latent_kind


@dataclass(frozen=True, eq=False)
class TrueValues(LatentColumn):
    """Shared by every predictor that uses the same measurement."""

    x: Node
    se: Node
    measured: Encoded
    mean: Parameter
    sd: Parameter
    effects: Parameter
    template = "terms/measured"
    has_row_noise = True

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

    @property
    def nodes(self) -> Sequence[Node]:
        return self.x, self.se

    @property
    def spread(self) -> float:
        return float(self.measured["x"].std() or 1)

    @property
    def leverage(self) -> float:
        return float(abs(self.measured["x"].mean()) / self.spread)

    def encode(self, table: Table) -> Encoded:
        own = {"row": np.arange(len(table)), "is_fitted": np.full(len(table), table.is_training)}
        return measurements(self.x, self.se, table) | own

    def values(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        if encoded["is_fitted"].all():
            return np.asarray(draws[self.effects][0, encoded["row"]])
        stream, count = digest(self.effects.labels[0]), draws[self.sd].shape[-1]
        rngs = (np.random.default_rng([seed, stream, row]) for row in encoded["row"])
        return self.implied(encoded, draws, np.array([rng.standard_normal(count) for rng in rngs]))

    def guess(self, encoded: Encoded) -> Array:
        guesses = {each: each.start[:, None] for each in (self.mean, self.sd)}
        return self.implied(encoded, guesses, np.zeros(1))[:, 0]

    def written(self, write: Notation) -> str:
        return write.in_row(self.effects.labels[0])

    def latent_levels(self, encoded: Encoded) -> LatentLevels:
        rows = self.effects.dimension
        assert rows
        return LatentLevels(self, rows.name, rows.labels, encoded["row"][:, None], 1)

    def latent_effect(self, encoded: Encoded, draws: Draws) -> tuple[Array, Array]:
        mean, above = (self.implied(encoded, draws, np.array(z)) for z in (0, 1))
        spread = above - mean
        return spread, (self.values(encoded, draws, 0) - mean) / np.where(spread, spread, 1)


def measurements(x: Node, se: Node, table: Table) -> Encoded:
    errors = numeric_column(se, table)
    table.refuse(errors < 0, f"{se} is negative", "A standard error is at least zero.", errors)
    return {"x": numeric_column(x, table), "se": errors}


@latent_kind("me")
def build_measured(call: Call, label: str, context: Context) -> TrueValues:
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
    truth: TrueValues = context.shared[key]
    return truth
