"""Families for responses above zero, such as times and amounts."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from formulastan.arrays import Array, Encoded
from formulastan.families.base import (
    NU,
    POSITIVE_NUMBERS,
    Density,
    Family,
    FamilyParameter,
    Sample,
    Theta,
    shape_parameter,
)
from formulastan.families.continuous import (
    SIGMA,
    Shape,
    log_normal_mass,
    log_normal_pdf,
    standardized,
)
from formulastan.families.links import POSITIVE_LINKS, log_event_by
from formulastan.families.tails import log_gamma_tail
from formulastan.priors.distributions import POSITIVE
from formulastan.priors.prior import Prior
from formulastan.symbolic import Code, Value, call, log_diff_exp, log_normal_cdf, where
from formulastan.template_files import function_file


class Lognormal(Family):
    """mu and sigma describe log(y)."""

    name = "lognormal"
    support = POSITIVE_NUMBERS
    links = ("identity", "inverse")
    parameters: ClassVar[Sequence[FamilyParameter]] = (SIGMA,)
    stan: ClassVar[str | None] = "lognormal"

    def working_response(self, values: Encoded) -> Array:
        return np.asarray(np.log(np.where(values["y"] > 0, values["y"], np.nan)))

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return log_normal_pdf(standardized(np.log(y), theta)) - np.log(theta["sigma"]) - np.log(y)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return log_normal_cdf(standardized(np.log(y), theta))

    def logccdf(self, y: Value, theta: Theta) -> Value:
        return log_normal_cdf(-standardized(np.log(y), theta))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return np.asarray(np.exp(theta["mu"] + theta["sigma"] * rng.standard_normal(size)))

    def mean(self, theta: Theta) -> Array:
        return np.asarray(np.exp(theta["mu"] + theta["sigma"] ** 2 / 2))

    def truncated_mean(self, lower: Array, upper: Array, theta: Theta) -> Array | None:
        a, b = (standardized(np.log(np.maximum(end, 0)), theta) for end in (lower, upper))
        share = log_normal_mass(a - theta["sigma"], b - theta["sigma"]) - log_normal_mass(a, b)
        return np.asarray(np.exp(theta["mu"] + theta["sigma"] ** 2 / 2 + share))

    def latent_variance(self, theta: Theta) -> Array | float | None:
        return theta["sigma"] ** 2 if self.link.name == "identity" else None

    @property
    def scales_with_exp(self) -> bool:
        return self.link.name == "identity"

    def as_normal(self, y: Array) -> Array | None:
        return np.log(y) if self.link.name == "identity" else None


def shift_parameter(longest: float) -> FamilyParameter:
    prior = Prior.of("uniform", 0, longest)
    return FamilyParameter("ndt", POSITIVE, POSITIVE_LINKS, lambda _: longest / 2, lambda _: prior)


class ShiftedLognormal(Lognormal):
    """A lognormal that starts at `ndt`, the non-decision time."""

    name = "shifted_lognormal"
    parameters = (SIGMA, shift_parameter(1))
    stan = None

    def parameters_for(self, y: Sample) -> Sequence[FamilyParameter]:
        return SIGMA, shift_parameter(np.exp(y.smallest))

    def logpdf(self, y: Value, theta: Theta) -> Value:
        unshifted = Lognormal(self.link).log_density(y - theta["ndt"], theta)
        return where(y > theta["ndt"], unshifted, -np.inf)

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        """Below `ndt` the log is not a number, which Stan rejects."""
        return super().logpdf(y - theta["ndt"], theta)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return where(y > theta["ndt"], super().logcdf(y - theta["ndt"], theta), -np.inf)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        return where(y > theta["ndt"], super().logccdf(y - theta["ndt"], theta), 0)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return np.asarray(theta["ndt"] + super().sample(theta, rng, size))

    def mean(self, theta: Theta) -> Array:
        return np.asarray(theta["ndt"] + super().mean(theta))

    def truncated_mean(self, lower: Array, upper: Array, theta: Theta) -> Array | None:
        shift = theta["ndt"]
        return np.asarray(shift + super().truncated_mean(lower - shift, upper - shift, theta))

    def as_normal(self, y: Array) -> None:
        return None

    def stan_sample(self, theta: Theta) -> Code:
        return theta["ndt"] + call("lognormal_rng", theta["mu"], theta["sigma"])


class PositiveMean(Family):
    """mu is the mean."""

    support = POSITIVE_NUMBERS
    links = POSITIVE_LINKS
    domain = POSITIVE


class Gamma(PositiveMean):
    name = "gamma"
    parameters = (shape_parameter("shape", 3),)
    stan = "gamma"

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["shape"], theta["shape"] / theta["mu"]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        shape, rate = self.arguments(theta)
        return shape * np.log(rate * y) - rate * y - np.log(y) - special.gammaln(shape)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        shape, rate = self.arguments(theta)
        return log_gamma_tail(shape, rate * y, False)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        shape, rate = self.arguments(theta)
        return log_gamma_tail(shape, rate * y, True)

    def relative_variance(self, theta: Theta) -> Array:
        return np.asarray(1 / theta["shape"])

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        shape, rate = self.arguments(theta)
        return np.asarray(rng.standard_gamma(shape, size) / rate)


class Weibull(PositiveMean):
    name = "weibull"
    parameters: ClassVar[Sequence[FamilyParameter]] = (shape_parameter("shape", 1.5, 1.5),)
    stan = "weibull"

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["shape"], theta["mu"] / special.gamma(1 + 1 / theta["shape"])

    def power_and_scale(self, theta: Theta) -> Sequence[Value]:
        """(y / scale) ^ power has the standard exponential distribution."""
        return self.arguments(theta)

    def logpdf(self, y: Value, theta: Theta) -> Value:
        power, scale = self.power_and_scale(theta)
        log_hazard = power * np.log(y / scale)
        return log_hazard - np.exp(log_hazard) + np.log(np.abs(power)) - np.log(y)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        power, scale = self.power_and_scale(theta)
        return log_event_by(power * np.log(y / scale))

    def logccdf(self, y: Value, theta: Theta) -> Value:
        power, scale = self.power_and_scale(theta)
        return -((y / scale) ** power)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        power, scale = self.power_and_scale(theta)
        return np.asarray(scale * rng.standard_exponential(size) ** (1 / power))


class Exponential(Weibull):
    name = "exponential"
    parameters = ()
    stan = "exponential"

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return [1 / theta["mu"]]

    def power_and_scale(self, theta: Theta) -> Sequence[Value]:
        return 1, theta["mu"]


class Frechet(Weibull):
    """A Weibull with a negative power, which swaps its tails."""

    name = "frechet"
    parameters = (NU,)
    stan = "frechet"

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["nu"], theta["mu"] / special.gamma(1 - 1 / theta["nu"])

    def power_and_scale(self, theta: Theta) -> Sequence[Value]:
        nu, scale = self.arguments(theta)
        return -nu, scale

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return super().logccdf(y, theta)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        return super().logcdf(y, theta)


class InverseGaussian(PositiveMean):
    name = "inverse_gaussian"
    aliases = ("wald", "inverse.gaussian")
    parameters = (
        FamilyParameter(
            "shape",
            POSITIVE,
            POSITIVE_LINKS,
            lambda y: y.mean**3 / y.sd**2,
            lambda guess: Prior.of("lognormal", np.log(guess), 2.5),
        ),
    )

    def logpdf(self, y: Value, theta: Theta) -> Value:
        mu, shape = self.inputs(theta)
        return (np.log(shape / (2 * np.pi * y**3)) - shape * (y / mu - 1) ** 2 / y) / 2

    def passage(self, y: Value, theta: Theta) -> tuple[Value, Value]:
        """The z-score of the direct path, and the log weight of the reflected one."""
        mu, shape = self.inputs(theta)
        root = np.sqrt(shape / y)
        return root * (y / mu - 1), 2 * shape / mu + log_normal_cdf(-root * (y / mu + 1))

    def logcdf(self, y: Value, theta: Theta) -> Value:
        z, reflected = self.passage(y, theta)
        return np.logaddexp(log_normal_cdf(z), reflected)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        z, reflected = self.passage(y, theta)
        return log_diff_exp(log_normal_cdf(-z), reflected)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return rng.wald(theta["mu"], theta["shape"], size)

    def stan_sample(self, theta: Theta) -> Code:
        return Density(self.name, self.inputs(theta), [function_file("inverse_gaussian_rng")]).call(
            "_rng"
        )
