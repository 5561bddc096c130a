"""Families for responses on the whole real line, or on the circle."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from formulastan.arrays import Array, Encoded
from formulastan.families.base import (
    NU,
    Density,
    Family,
    FamilyParameter,
    Support,
    Theta,
    probability_parameter,
    scale_parameter,
    shape_parameter,
)
from formulastan.families.tails import log_beta_below
from formulastan.priors.distributions import REAL
from formulastan.priors.prior import Prior
from formulastan.symbolic import (
    Code,
    Value,
    call,
    log1m,
    log1m_exp,
    log_diff_exp,
    log_normal_cdf,
    paired,
    piecewise,
    where,
)
from formulastan.template_files import function_file, function_template

SIGMA = scale_parameter("sigma")
LOG_SQRT_2PI = np.log(2 * np.pi) / 2
Shape = tuple[int, ...]


def standardized(y: Value, theta: Theta) -> Value:
    return (y - theta["mu"]) / theta["sigma"]


def log_normal_pdf(z: Value) -> Value:
    return -0.5 * np.square(z) - LOG_SQRT_2PI


def log_normal_mass(a: Array, b: Array) -> Array:
    """log P(a < Z < b), from whichever tail keeps its digits."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    return np.asarray(log_diff_exp(special.log_ndtr(high), special.log_ndtr(low)))


class Symmetric(Family):
    def logccdf(self, y: Value, theta: Theta) -> Value:
        return self.logcdf(theta["mu"], theta | {"mu": y})


class Gaussian(Symmetric):
    name = "gaussian"
    aliases = ("normal",)
    parameters = (SIGMA,)
    response_terms = (*Family.response_terms, "se")
    stan = "normal"

    def logpdf(self, y: Value, theta: Theta) -> Value:
        squares = np.square(y - theta["mu"]) * (-0.5 / np.square(theta["sigma"]))
        squares -= np.log(theta["sigma"]) + LOG_SQRT_2PI
        return squares

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return log_normal_cdf(standardized(y, theta))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        draws = rng.standard_normal(size)
        draws *= theta["sigma"]
        draws += theta["mu"]
        return draws

    def truncated_mean(self, lower: Array, upper: Array, theta: Theta) -> Array:
        a, b = standardized(lower, theta), standardized(upper, theta)
        mass = log_normal_mass(a, b)
        shift = np.exp(log_normal_pdf(a) - mass) - np.exp(log_normal_pdf(b) - mass)
        return np.asarray(theta["mu"] + theta["sigma"] * shift)

    def latent_variance(self, theta: Theta) -> Array | float | None:
        return theta["sigma"] ** 2 if self.link.name == "identity" else None

    def as_normal(self, y: Array) -> Array | None:
        return y if self.link.name == "identity" else None


class Student(Symmetric):
    name = "student"
    aliases = ("t", "student_t")
    parameters = (SIGMA, NU)
    response_terms = Gaussian.response_terms
    stan = "student_t"
    has_heavy_tails = True

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["nu"], theta["mu"], theta["sigma"]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        nu = theta["nu"]
        constant = special.betaln(nu / 2, 0.5) + np.log(nu) / 2 + np.log(theta["sigma"])
        return -(nu + 1) / 2 * np.log1p(standardized(y, theta) ** 2 / nu) - constant

    def logcdf(self, y: Value, theta: Theta) -> Value:
        nu, z = theta["nu"], standardized(y, theta)
        beyond = log_beta_below(np.log(nu) - 2 * np.log(np.abs(z)), nu / 2, 0.5) - np.log(2)
        return where(z < 0, beyond, log1m_exp(beyond))

    def latent_variance(self, theta: Theta) -> Array | None:
        with np.errstate(divide="ignore"):
            variance = theta["sigma"] ** 2 * theta["nu"] / np.maximum(theta["nu"] - 2, 0)
        return variance if self.link.name == "identity" else None

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return np.asarray(theta["mu"] + theta["sigma"] * rng.standard_t(theta["nu"], size))


LOG_PHI = function_file("log_Phi")
TAIL_NODES, TAIL_WEIGHTS = np.polynomial.laguerre.laggauss(12)
SKEW_NORMAL_CDF = function_template(
    "std_skew_normal_log_below", nodes=TAIL_NODES, log_weights=np.log(TAIL_WEIGHTS) + TAIL_NODES
)


def skew_normal_log_below(z: Array, alpha: Array) -> Array:
    z, alpha = np.broadcast_arrays(z, alpha)
    result = np.array(np.log(special.ndtr(z) - 2 * special.owens_t(z, alpha)))
    short = z * np.maximum(alpha, 0.5) <= -3
    rate = -z[short] * (1 + np.maximum(alpha[short], 0) ** 2)
    t = z[short] - TAIL_NODES[:, None] / rate
    terms = log_normal_pdf(t) + special.log_ndtr(alpha[short] * t)
    terms += (np.log(TAIL_WEIGHTS) + TAIL_NODES)[:, None]
    result[short] = np.logaddexp.reduce(terms) + np.log(2 / rate)
    return result


class SkewNormal(Family):
    """mu and sigma are the mean and the standard deviation."""

    name = "skew_normal"
    aliases = ("skewnormal",)
    parameters = (
        SIGMA,
        FamilyParameter(
            "alpha", REAL, ("identity",), lambda _: 0, lambda _: Prior.of("normal", 0, 4)
        ),
    )
    response_terms = Gaussian.response_terms
    log_below = staticmethod(
        paired("std_skew_normal_log_below", skew_normal_log_below, LOG_PHI, SKEW_NORMAL_CDF)
    )

    def arguments(self, theta: Theta) -> Sequence[Value]:
        alpha = theta["alpha"]
        unit_mean = alpha / np.sqrt(np.pi / 2 * (1 + alpha**2))
        omega = theta["sigma"] / np.sqrt(1 - unit_mean**2)
        return theta["mu"] - omega * unit_mean, omega, alpha

    def logpdf(self, y: Value, theta: Theta) -> Value:
        xi, omega, alpha = self.arguments(theta)
        z = (y - xi) / omega
        return log_normal_pdf(z) + log_normal_cdf(alpha * z) + np.log(2 / omega)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        xi, omega, alpha = self.arguments(theta)
        return self.log_below((y - xi) / omega, alpha)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        xi, omega, alpha = self.arguments(theta)
        return self.log_below((xi - y) / omega, -alpha)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        xi, omega, alpha = self.arguments(theta)
        folded, free = np.abs(rng.standard_normal(size)), rng.standard_normal(size)
        return np.asarray(xi + omega * (alpha * folded + free) / np.sqrt(1 + alpha**2))

    def stan_density(self, theta: Theta) -> Density:
        return Density(
            "skewed",
            self.inputs(theta),
            [LOG_PHI, function_file("skewed_lpdf")],
            is_vectorised=False,
        )


class AsymmetricLaplace(Family):
    """mu is the `quantile`-th quantile."""

    name = "asym_laplace"
    aliases: ClassVar[Sequence[str]] = ("asymmetriclaplace",)
    parameters: ClassVar[Sequence[FamilyParameter]] = (SIGMA, probability_parameter("quantile"))
    is_smooth = False

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["mu"], theta["sigma"], theta["quantile"]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        mu, sigma, p = self.arguments(theta)
        loss = piecewise((y - mu) / sigma, 0, lambda z: (p - 1) * z, lambda z: p * z)
        return np.log(p * (1 - p) / sigma) - loss

    def logcdf(self, y: Value, theta: Theta) -> Value:
        mu, sigma, p = self.arguments(theta)
        z = (y - mu) / sigma
        return where(y < mu, np.log(p) + (1 - p) * z, log1m((1 - p) * np.exp(-p * z)))

    def logccdf(self, y: Value, theta: Theta) -> Value:
        mu, sigma, p = self.arguments(theta)
        z = (y - mu) / sigma
        return where(y < mu, log1m(p * np.exp((1 - p) * z)), log1m(p) - p * z)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        mu, sigma, p = self.arguments(theta)
        above, below = rng.standard_exponential((2, *size))
        return np.asarray(mu + sigma * (above / p - below / (1 - p)))

    def mean(self, theta: Theta) -> Array:
        mu, sigma, p = self.arguments(theta)
        return np.asarray(mu + sigma * (1 - 2 * p) / (p * (1 - p)))

    def stan_sample(self, theta: Theta) -> Code:
        mu, sigma, p = self.arguments(theta)
        steps = call("exponential_rng", p) - call("exponential_rng", 1 - p)
        return mu + sigma * steps


class Laplace(AsymmetricLaplace):
    name = "laplace"
    aliases = ()
    parameters = (SIGMA,)

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["mu"], theta["sigma"] / 2, 0.5

    def stan_density(self, theta: Theta) -> Density:
        return Density("double_exponential", self.inputs(theta))

    def stan_sample(self, theta: Theta) -> Code:
        return self.stan_density(theta).call("_rng")


class ExGaussian(Family):
    """A normal plus an exponential with mean beta; mu is the mean of the sum."""

    name = "exgaussian"
    parameters = (SIGMA, scale_parameter("beta"))

    def excess(self, y: Value, theta: Theta) -> tuple[Value, Value]:
        """The normal part's z-score, and the log of what the exponential part moves past y."""
        ratio = theta["sigma"] / theta["beta"]
        z = (y - theta["mu"] + theta["beta"]) / theta["sigma"]
        return z, ratio * (ratio / 2 - z) + log_normal_cdf(z - ratio)

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return self.excess(y, theta)[1] - np.log(theta["beta"])

    def logcdf(self, y: Value, theta: Theta) -> Value:
        z, moved = self.excess(y, theta)
        return log_diff_exp(log_normal_cdf(z), moved)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        z, moved = self.excess(y, theta)
        return np.logaddexp(log_normal_cdf(-z), moved)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        mu, sigma, beta = self.inputs(theta)
        return np.asarray(rng.normal(mu - beta, sigma, size) + rng.exponential(beta, size))

    def stan_sample(self, theta: Theta) -> Code:
        mu, sigma, beta = self.inputs(theta)
        return call("exp_mod_normal_rng", mu - beta, sigma, 1 / beta)


class VonMises(Family):
    """Its mean is the circular mean."""

    name = "von_mises"
    aliases = ("vonmises",)
    support = Support("angles from -pi to pi", -np.pi, np.pi, True, True)
    links = ("tan_half", "identity")
    parameters = (shape_parameter("kappa", 2, 2),)
    response_terms = ("weights",)
    stan = "von_mises"
    is_circular = True

    def working_response(self, values: Encoded) -> Array:
        middle = np.angle(np.average(np.exp(1j * values["y"]), weights=values.get("weights")))
        return np.asarray(0.99 * middle + wrapped(values["y"] - middle))

    def logpdf(self, y: Value, theta: Theta) -> Value:
        kappa = theta["kappa"]
        return kappa * (np.cos(y - theta["mu"]) - 1) - np.log(2 * np.pi * special.i0e(kappa))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return rng.vonmises(theta["mu"], theta["kappa"], size)

    def mean(self, theta: Theta) -> Array:
        return np.asarray(wrapped(theta["mu"]))

    def average(self, means: Array) -> Array:
        return np.asarray(np.angle(np.exp(1j * means).mean(axis=-1)))

    def residual(self, y: Array, mean: Array) -> Array:
        return wrapped(y - mean)

    def stan_sample(self, theta: Theta) -> Code:
        return 2 * np.arctan(np.tan(super().stan_sample(theta) / 2))


def wrapped(angle: Array) -> Array:
    return np.asarray((angle + np.pi) % (2 * np.pi) - np.pi)
