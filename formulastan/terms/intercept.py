"""The intercept. It is sampled at the predictors' means and reported at zero."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.constraints import Real
from formulastan.notation import Notation
from formulastan.parameters import Centering, Draws, Parameter
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.terms.base import Context, Linearised, Term
from formulastan.terms.slopes import Slopes


@dataclass(frozen=True, eq=False)
class Intercept(Term):
    value: Parameter
    template = "terms/intercept"
    is_scalar = True

    @classmethod
    def build(cls, context: Context, slopes: Slopes | None, leverage: float) -> Intercept:
        anchor = context.anchor
        width = WIDTH * anchor.spread * np.hypot(1, leverage)
        default = heavy_tailed(width, anchor.location, at_means=slopes is not None)
        keys = context.keys("Intercept")
        prior = context.priors.choose(keys, [], None if context.needs_priors else default)
        can_center = np.isinf(prior.bounds).all()
        return cls(
            Parameter(
                "Intercept",
                context.stem,
                Real,
                (keys[0],),
                (prior,),
                guess=np.nan if context.needs_priors else anchor.location,
                step=anchor.spread,
                centering=Centering(slopes.b, slopes.means, -1) if slopes and can_center else None,
            )
        )

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.value,)

    def addends(self, write: Notation) -> list[str]:
        return [write.parameter(self.value, 0)]

    def contribution(self, encoded: Encoded, draws: Draws, seed: int) -> Array:
        return draws[self.value]

    def linearised(self, encoded: Encoded) -> Linearised:
        return Linearised({self.value: np.ones((1, 1))})
