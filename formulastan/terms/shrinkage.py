"""Shrinkage priors on all the slopes: the regularised horseshoe, and R2D2.

Both act on each slope times its column's spread, over the response's, so units do not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from formulastan.arrays import Array
from formulastan.constraints import Effects, Real, Vector
from formulastan.errors import PriorError
from formulastan.notation import Notation
from formulastan.parameters import Dimension, Parameter
from formulastan.priors.prior import Prior
from formulastan.symbolic import Value, total
from formulastan.terms.base import Context
from formulastan.terms.penalized import Constants, Penalized, ValueOf
from formulastan.terms.slopes import Slopes


@dataclass(frozen=True, eq=False)
class Shrunk(Slopes, Penalized):
    prior: Prior | None = None
    further: Sequence[Parameter] = ()
    units: Array | None = None  # the slope that moves the predictor by one spread
    template = "terms/shrinkage"

    @property
    def coefficients(self) -> Parameter:  # type: ignore[override]
        return self.b

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.b, *self.further

    def scales(self, value: ValueOf, constants: Constants) -> Value:
        assert self.prior and self.units is not None
        values = [value(each) for each in self.further]
        units = constants("unit", self.units, "the slope that moves the predictor by one spread")
        local = values[-1][0] if isinstance(values[-1], np.ndarray) else values[-1]
        if self.prior.distribution.name == "horseshoe":
            overall, slab_variance, _ = values
            return units / np.sqrt(1 / np.square(overall * local) + 1 / slab_variance)
        explained = values[0]
        return units * np.sqrt(explained / (1 - explained) / total(local) * local)

    def equations(self, write: Notation) -> list[str]:
        assert self.prior
        arguments = [write.text(each.labels[0]) for each in self.further]
        return [write.follows(write.text("b"), self.prior.distribution.name, *arguments)]


def shrunk(slopes: Slopes, context: Context, units: Array) -> Slopes:
    """The same slopes, under their shrinkage prior if they have one."""
    b, prior = slopes.b, slopes.b.priors[0]
    if all(each.distribution.applies_to != "slopes" for each in b.priors):
        return slopes
    if (
        len({each.key for each in b.priors}) > 1
        or np.isfinite(prior.bounds).any()
        or len(b.labels) < 2
    ):
        raise PriorError(
            f"A shrinkage prior covers two or more slopes, and all of them, without bounds. "
            f"Give it under the key '{context.prefix}b' alone."
        )
    law, count = prior.distribution.name, len(b.labels)

    def further(
        role: str, own: Prior, guess: float, upper: float = np.inf, each: bool = False
    ) -> Parameter:
        label = f"{law}_{role}({context.label('b')})"
        context.priors.refuse(label, f"It follows from the arguments of {law}().")
        own = replace(own, domain=(0, upper), key=prior.key)
        if not each:
            return Parameter(f"{law}_{role}", b.stem, Real, (label,), (own,), guess=guess)
        slopes = Dimension(f"{context.label('b')} slope", b.labels)
        return Parameter(
            f"{law}_{role}",
            b.stem,
            Vector,
            (label,),
            (own,) * count,
            b.size,
            guess,
            dimension=slopes,
        )

    if law == "horseshoe":
        df, scale_global, df_global, scale_slab, df_slab, par_ratio = prior.arguments
        # Piironen and Vehtari (2017): this scale expects par_ratio of real slopes to null ones.
        scale_global = scale_global or par_ratio / np.sqrt(context.count)
        parameters = [
            further("global", Prior.of("student_t", df_global, 0, scale_global), scale_global),
            further("slab", Prior.of("scaled_inv_chi_square", df_slab, scale_slab), scale_slab**2),
            further("local", Prior.of("student_t", df, 0, 1), 1, each=True),
        ]
    else:
        mean, precision, concentration = prior.arguments
        if mean >= 1:
            raise PriorError("r2d2's mean_R2 must be below 1.")
        parameters = [
            further("R2", Prior.of("beta", mean * precision, (1 - mean) * precision), mean, 1),
            further("share", Prior.of("gamma", concentration, 1), concentration, each=True),
        ]
    free = replace(b, kind=Effects, priors=())
    return Shrunk(
        slopes.coding,
        free,
        slopes.means,
        slopes.distance,
        slopes.skew,
        False,
        prior,
        parameters,
        context.table.learn(
            f"shrinkage units of {b.labels[0]}", lambda: context.anchor.spread / units
        ),
    )
