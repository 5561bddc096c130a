"""The distribution of a level's standardised effects: normal, or a mixture of normals by scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from formulastan.arrays import Array
from formulastan.constraints import Real
from formulastan.notation import Notation
from formulastan.parameters import Draws, Parameter
from formulastan.priors.prior import Prior
from formulastan.spherical import log_spherical
from formulastan.terms.base import Context

TYPICAL_DF = 10.0
# Even steps in a level's log precision, in its standard deviations. Outliers lie far to the left.
LOG_PRECISION_NODES = np.arange(-15, 4.6, 0.75)


class EffectDistribution:
    """Its template has the macros `prior` and `noise`. This one is the normal.

    Whatever needs normal effects asks `is_normal`, or else sums over `mixture`.
    """

    template: ClassVar[str] = "effects/normal"
    is_normal: ClassVar[bool] = True

    @property
    def parameters(self) -> Sequence[Parameter]:
        return ()

    def scales(self, shape: Sequence[int], draws: Draws, rng: np.random.Generator) -> Array:
        """Random ones, each of which multiplies all the standard normals of one level."""
        return np.ones(shape)

    def mixture(self, draws: Draws) -> list[tuple[Array, Array]]:
        """A quadrature rule over the scale: weights and scales, each with a value by draw."""
        return [(np.ones(1), np.ones(1))]

    def log_density(self, noise: Array, draws: Draws) -> Array:
        """Of each level's, from (width, levels, draws)."""
        return log_spherical((noise**2).sum(axis=0), len(noise), None)

    def written(self, write: Notation, left: str, spread: str, is_joint: bool) -> str:
        return write.follows(left, "multi_" * is_joint + "normal", "0", spread)


@dataclass(frozen=True, eq=False)
class Student(EffectDistribution):
    """A level's precision is gamma(df / 2, df / 2), so one that is odd may be so in every way."""

    df: Parameter
    template = "effects/student"
    is_normal = False

    @classmethod
    def of(cls, group: str, context: Context) -> Student:
        label = f"df({group})"
        prior = context.priors.choose([label], ["df"], Prior.of("gamma", 2, 0.1), (1, np.inf))
        return cls(Parameter("df", group, Real, (label,), (prior,), guess=TYPICAL_DF))

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.df,)

    def scales(self, shape: Sequence[int], draws: Draws, rng: np.random.Generator) -> Array:
        (df,) = draws[self.df]
        return np.asarray(np.sqrt(df / rng.chisquare(df, tuple(shape))))

    def mixture(self, draws: Draws) -> list[tuple[Array, Array]]:
        half = draws[self.df] / 2
        log_precisions = LOG_PRECISION_NODES[:, None] / np.sqrt(half)
        weights = special.softmax(half * (log_precisions - np.expm1(log_precisions)), axis=0)
        return list(zip(weights, np.exp(-log_precisions / 2), strict=True))

    def log_density(self, noise: Array, draws: Draws) -> Array:
        return log_spherical((noise**2).sum(axis=0), len(noise), draws[self.df])

    def written(self, write: Notation, left: str, spread: str, is_joint: bool) -> str:
        df = write.parameter(self.df, 0)
        return write.follows(left, "multi_" * is_joint + "student_t", df, "0", spread)


NORMAL = EffectDistribution()
