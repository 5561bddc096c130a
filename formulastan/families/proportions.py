"""Families for proportions."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from formulastan import symbolic
from formulastan.arrays import Array
from formulastan.families.base import (
    Family,
    FamilyParameter,
    Support,
    Theta,
    probability_parameter,
    shape_parameter,
)
from formulastan.families.continuous import Shape
from formulastan.families.counts import beta_draws
from formulastan.families.links import CDF_LINKS, PROBABILITY_LINKS
from formulastan.families.ordinal import log_expit_difference
from formulastan.families.tails import log_beta_below
from formulastan.priors.distributions import UNIT
from formulastan.symbolic import Code, Value, call, log1m, where

PHI = shape_parameter("phi", 10)


class Beta(Family):
    name = "beta"
    support = Support("numbers between 0 and 1, exclusive", 0, 1)
    links = PROBABILITY_LINKS
    domain = UNIT
    parameters = (PHI,)
    stan = "beta"

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["mu"] * theta["phi"], (1 - theta["mu"]) * theta["phi"]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        a, b = self.arguments(theta)
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - special.betaln(a, b)

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        a, b = self.arguments(theta)
        log_beta = special.gammaln(a) + special.gammaln(b) - special.gammaln(theta["phi"])
        return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - log_beta

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return log_beta_below(special.logit(y), *self.arguments(theta))

    def logccdf(self, y: Value, theta: Theta) -> Value:
        a, b = self.arguments(theta)
        return log_beta_below(-special.logit(y), b, a)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return beta_draws(*self.arguments(theta), rng, size)  # type: ignore[call-arg]


class BetaWithEnds(Family):
    """Exactly 0, exactly 1, or else a beta."""

    support = Support("numbers from 0 to 1", 0, 1, True, True)
    links: ClassVar[Sequence[str]] = PROBABILITY_LINKS
    domain = UNIT
    parameters: ClassVar[Sequence[FamilyParameter]] = (PHI,)
    response_terms = ("weights",)

    def log_shares(self, theta: Theta) -> tuple[Value, Value, Value]:
        """Of zeros, of values in between, and of ones."""
        raise NotImplementedError

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return self.with_ends(y, Beta(self.link).log_density(y, theta), theta)

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        return self.with_ends(y, Beta(self.link).vectorised_logpdf(y, theta), theta)

    def with_ends(self, y: Value, beta_density: Value, theta: Theta) -> Value:
        zero, between, one = self.log_shares(theta)
        return where(y == 0, zero, where(y == 1, one, between + beta_density))

    def mean(self, theta: Theta) -> Array:
        _, between, one = self.log_shares(theta)
        return np.asarray(np.exp(between) * theta["mu"] + np.exp(one))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        zero, _, one = self.log_shares(theta)
        u, inside = rng.random(size), Beta(self.link).sample(theta, rng, size)
        return np.where(u < np.exp(zero), 0, np.where(1 - u < np.exp(one), 1, inside))

    def stan_sample(self, theta: Theta) -> Code:
        def draw(theta: Theta) -> Value:
            zero, between, one = self.log_shares(theta)
            end = call("bernoulli_logit_rng", one - zero)
            inside = Beta(self.link).stan_sample(theta)
            return where(call("bernoulli_rng", np.exp(between)), inside, end)

        name = f"{self.name}_rng"
        return call(name, *self.inputs(theta), definitions=self.define(name, "real", {}, draw))


class ZeroOneInflatedBeta(BetaWithEnds):
    """zoi is the probability of 0 or 1, and coi that of 1 among those."""

    name = "zero_one_inflated_beta"
    parameters = (PHI, probability_parameter("zoi"), probability_parameter("coi"))

    def log_shares(self, theta: Theta) -> tuple[Value, Value, Value]:
        zoi, coi = theta["zoi"], theta["coi"]
        return np.log(zoi) + log1m(coi), log1m(zoi), np.log(zoi) + np.log(coi)


class OrderedBeta(BetaWithEnds):
    """Kubinec (2023): one predictor sets the beta's mean and, by two thresholds, the ends."""

    name = "ordered_beta"
    links = CDF_LINKS[:1]
    has_ordered_thresholds = True

    @property
    def thresholds(self) -> Sequence[str]:
        return "0|between", "between|1"

    def threshold_guesses(self, y: Array, weights: Array | None) -> Array:
        counts = np.bincount((y > 0).astype(int) + (y == 1), weights, minlength=3) + 0.5
        return np.asarray(special.logit(np.cumsum(counts)[:2] / counts.sum()))

    @property
    def input_types(self) -> dict[str, str]:
        return {"eta": "real", "phi": "real", "threshold": "vector"}

    def log_shares(self, theta: Theta) -> tuple[Value, Value, Value]:
        low, high = (theta["threshold"][position] - theta["eta"] for position in (0, 1))
        between = symbolic.paired("log_inv_logit_diff", log_expit_difference)(high, low)
        return special.log_expit(low), between, special.log_expit(-high)
