"""Families for counts, with and without a number of trials, and for yes-or-no responses."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special

from formulastan.arrays import Array, Encoded
from formulastan.design.levels import Levels, as_factor, loose_spelling
from formulastan.design.values import Site
from formulastan.errors import DataError, listing
from formulastan.families.base import (
    COUNTS,
    Density,
    Family,
    FamilyParameter,
    Support,
    Theta,
    shape_parameter,
)
from formulastan.families.categorical import category_codes, reference_position
from formulastan.families.continuous import Shape
from formulastan.families.links import POSITIVE_LINKS, PROBABILITY_LINKS
from formulastan.families.tails import log_beta_below, log_gamma_tail
from formulastan.priors.distributions import POSITIVE, UNIT
from formulastan.symbolic import Code, Value, paired, where
from formulastan.template_files import function_file

LARGEST_EXACT_RATE = 1e15
FEW_ROWS = 50


def poisson_draws(rate: Array, rng: Generator, size: Shape) -> Array:
    """NumPy refuses the vast rates that priors allow; there the noise is below rounding."""
    return np.where(
        rate < LARGEST_EXACT_RATE, rng.poisson(np.minimum(rate, LARGEST_EXACT_RATE), size), rate
    )


def log_choose(n: Array, k: Array) -> Array:
    return np.asarray(-special.betaln(n - k + 1, k + 1) - np.log1p(n))


def log_ways(a: Value, k: Value) -> Value:
    """log choose(k + a - 1, k), which keeps its digits however large or small a is."""
    is_one_for_all_rows = isinstance(a, np.ndarray) and a.shape[:-1] == (1,)
    if is_one_for_all_rows and np.shape(k)[1:] == (1,) and len(k) > FEW_ROWS:
        distinct, positions = np.unique(k[:, 0], return_inverse=True)
        return (-special.betaln(a, distinct[:, None] + 1) - np.log(distinct[:, None] + a))[
            positions
        ]
    return -special.betaln(a, k + 1) - np.log(k + a)


class Poisson(Family):
    name = "poisson"
    support = COUNTS
    links = POSITIVE_LINKS
    domain = POSITIVE
    stan = "poisson"
    stan_glms: ClassVar[dict[str, str]] = {"log": "poisson_log_glm"}

    def has_log_scale(self, theta: Theta) -> bool:
        return self.link.name == "log" and "eta" in theta

    def logpdf(self, y: Value, theta: Theta) -> Value:
        mu = theta["mu"]
        hits = y * theta["eta"] if self.has_log_scale(theta) else special.xlogy(y, mu)
        return hits - mu - special.gammaln(y + 1)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return log_gamma_tail(y + 1, theta["mu"], True)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        return log_gamma_tail(y + 1, theta["mu"], False)

    def relative_variance(self, theta: Theta) -> Array:
        return np.asarray(1 / theta["mu"])

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return poisson_draws(theta["mu"], rng, size)

    def stan_density(self, theta: Theta) -> Density:
        if self.has_log_scale(theta):
            return Density(f"{self.stan}_log", [theta["eta"], *self.arguments(theta)[1:]])
        return super().stan_density(theta)

    def stan_sample(self, theta: Theta) -> Code:
        return self.stan_density(theta).call("_rng")


class NegativeBinomial(Poisson):
    """The variance is mu + mu^2 / shape."""

    name = "negbinomial"
    aliases: ClassVar[Sequence[str]] = ("negativebinomial", "negative_binomial")
    parameters: ClassVar[Sequence[FamilyParameter]] = (shape_parameter("shape", 3),)
    stan = "neg_binomial_2"
    stan_glms: ClassVar[dict[str, str]] = {}

    def logpdf(self, y: Value, theta: Theta) -> Value:
        mu, shape = self.arguments(theta)
        ways = log_ways(shape, y)
        return ways + special.xlogy(y, mu / (mu + shape)) + self.log_at_zero(theta)

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        mu, shape = self.arguments(theta)
        return log_ways(shape, y) + y * np.log(mu / shape) - (y + shape) * np.log1p(mu / shape)

    def log_at_zero(self, theta: Theta) -> Value:
        """Stan's density loses the digits of its gradient here, which a hurdle divides by."""
        mu, shape = self.arguments(theta)
        return -shape * np.log1p(mu / shape)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        mu, shape = self.arguments(theta)
        return log_beta_below(np.log(shape / mu), shape, y + 1)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        mu, shape = self.arguments(theta)
        return log_beta_below(np.log(mu / shape), y + 1, shape)

    def relative_variance(self, theta: Theta) -> Array:
        return np.asarray(1 / theta["mu"] + 1 / self.arguments(theta)[1])

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        mu, shape = self.arguments(theta)
        return poisson_draws(rng.standard_gamma(shape, size) * (mu / shape), rng, size)


class Geometric(NegativeBinomial):
    name = "geometric"
    aliases = ()
    parameters = ()

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["mu"], 1


class Binomial(Family):
    name = "binomial"
    support = COUNTS
    links = PROBABILITY_LINKS
    domain = UNIT
    response_terms: ClassVar[Sequence[str]] = (*Family.response_terms, "trials")
    stan = "binomial"

    def working_response(self, values: Encoded) -> Array:
        trials = values.get("trials", 1)
        return np.asarray(values["y"] / np.where(trials > 0, trials, np.nan))

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["trials"], theta["mu"]

    def log_odds(self, theta: Theta) -> Value:
        return self.link.log_odds(theta["eta"]) if "eta" in theta else special.logit(theta["mu"])

    def logpdf(self, y: Value, theta: Theta) -> Value:
        trials, odds = theta["trials"], self.log_odds(theta)
        return log_choose(trials, y) + y * odds + trials * special.log_expit(-odds)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return log_beta_below(-self.log_odds(theta), theta["trials"] - y, y + 1)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        return log_beta_below(self.log_odds(theta), y + 1, theta["trials"] - y)

    def latent_variance(self, theta: Theta) -> Array | float | None:
        return self.link.latent_variance

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return rng.binomial(np.asarray(theta["trials"], np.int64), theta["mu"], size)

    def mean(self, theta: Theta) -> Array:
        return np.asarray(theta["trials"] * theta["mu"])

    def stan_density(self, theta: Theta) -> Density:
        if "eta" not in theta or not self.link.exact_log_odds:
            return super().stan_density(theta)
        arguments = [*self.arguments(theta)[:-1], self.log_odds(theta)]
        return Density(f"{self.stan}_logit", arguments, is_vectorised=self.link.name == "logit")


class Bernoulli(Binomial):
    name = "bernoulli"
    support = Support("0 and 1, booleans, or two labels", 0, 1, True, True, is_discrete=True)
    response_terms = ("weights",)
    stan = "bernoulli"
    stan_glms: ClassVar[dict[str, str]] = {"logit": "bernoulli_logit_glm"}

    outcomes = Levels((0, 1))  # the event is the second

    def learn(self, response: Any, site: Site, reference: Any) -> None:
        if isinstance(response, pd.Categorical):
            outcomes = Levels.observed(response)
            outcomes = outcomes if len(outcomes) > 1 else Levels(tuple(response.categories))
            if len(outcomes) != 2:
                raise DataError(
                    f"The bernoulli family needs two labels, but {site.node} has {len(outcomes)}: "
                    f"{listing(map(repr, outcomes.labels))}. "
                    + ('Use family="categorical".' if len(outcomes) > 2 else "Recode it as 0 or 1.")
                )
            is_reversed = list(map(loose_spelling, outcomes.labels)) in (
                ["1", "0"],
                ["true", "false"],
            )
            self.outcomes = Levels(outcomes.values[::-1]) if is_reversed else outcomes
        elif response.dtype == bool:
            self.outcomes = Levels((False, True))
        if reference is not None and reference_position(reference, self.outcomes) == 1:
            self.outcomes = Levels(self.outcomes.values[::-1])

    def encode(self, response: Any, site: Site) -> Array:
        if not isinstance(response, pd.Categorical) and response.dtype != bool:
            y = super().encode(response, site)
            if not self.support.holds(y).all():
                return y  # the check of the support names the rows
        return category_codes(as_factor(response), self.outcomes, site).astype(float)

    def decode(self, y: Array) -> Any:
        return np.array(self.outcomes.values)[y.astype(np.intp)]

    def describe(self) -> str:
        return f"{super().describe()}; the event is {self.outcomes.labels[1]}"

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return [theta["mu"]]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        odds = (2 * y - 1) * self.log_odds(theta)
        return np.minimum(odds, 0) - np.log1p(np.exp(-np.abs(odds)))

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        if self.link.name == "logit":
            return special.log_expit((2 * y - 1) * theta["eta"])
        return where(y == 1, *self.link.log_tails(theta["eta"]))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return np.asarray(rng.random(size) < theta["mu"])

    def mean(self, theta: Theta) -> Array:
        return np.asarray(theta["mu"])


BETA_BINOMIAL = function_file("stable_beta_binomial_lpmf")
BETA_BINOMIAL_SUM = function_file("beta_binomial_log_sum")


def beta_binomial_logpdf(y: Value, trials: Value, a: Value, b: Value) -> Value:
    return log_ways(a, y) + log_ways(b, trials - y) - log_ways(a + b, trials)


def beta_binomial_log_sum(after: Any, last: Any, trials: Array, a: Array, b: Array) -> Any:
    total: Any = -np.inf
    for k in range(int(np.min(after)) + 1, int(np.max(np.minimum(last, trials))) + 1):
        included = (k > after) & (k <= last) & (k <= trials)
        total = np.logaddexp(
            total, np.where(included, beta_binomial_logpdf(k, trials, a, b), -np.inf)
        )
    return total


class BetaBinomial(Family):
    name = "beta_binomial"
    aliases = ("betabinomial",)
    support = COUNTS
    links = PROBABILITY_LINKS
    domain = UNIT
    parameters = (shape_parameter("phi", 10),)
    response_terms = Binomial.response_terms
    stan = "beta_binomial"
    log_sum = staticmethod(
        paired("beta_binomial_log_sum", beta_binomial_log_sum, BETA_BINOMIAL, BETA_BINOMIAL_SUM)
    )

    def working_response(self, values: Encoded) -> Array:
        return Binomial(self.link).working_response(values)

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return theta["trials"], theta["mu"] * theta["phi"], (1 - theta["mu"]) * theta["phi"]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return beta_binomial_logpdf(y, *self.arguments(theta))

    def stan_density(self, theta: Theta) -> Density:
        return Density("stable_beta_binomial", self.arguments(theta), [BETA_BINOMIAL], False)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return self.log_sum(-1, y, *self.arguments(theta))

    def logccdf(self, y: Value, theta: Theta) -> Value:
        return self.log_sum(y, theta["trials"], *self.arguments(theta))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        trials, a, b = self.arguments(theta)
        return rng.binomial(np.asarray(trials, np.int64), beta_draws(a, b, rng, size))

    def mean(self, theta: Theta) -> Array:
        return np.asarray(theta["trials"] * theta["mu"])


def beta_draws(a: Array, b: Array, rng: Generator, size: Shape) -> Array:
    """A mean that rounds to 0 or 1 would give a shape of exactly zero."""
    return rng.beta(np.maximum(a, 1e-300), np.maximum(b, 1e-300), size)
