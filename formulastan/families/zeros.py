"""Families with extra zeros. Each wraps a base family."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from formulastan.arrays import Array, Encoded
from formulastan.families.base import Family, Support, Theta, probability_parameter
from formulastan.families.continuous import Shape
from formulastan.families.counts import Binomial, NegativeBinomial, Poisson
from formulastan.families.intervals import truncated_sample
from formulastan.families.positive import Gamma, Lognormal
from formulastan.families.proportions import Beta
from formulastan.symbolic import Code, Value, call, log1m, log1m_exp, where
from formulastan.template_files import function_template


class ExtraZeros(Family):
    base_family: ClassVar[type[Family]]
    zero: ClassVar[str]  # the name of the extra zeros' probability
    has_spike = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if base := vars(cls).get("base_family"):
            cls.links, cls.domain, cls.response_terms = base.links, base.domain, base.response_terms
            cls.parameters = (*base.parameters, probability_parameter(cls.zero))
            cls.support = base.support
            if not base.support.is_discrete:
                description = f"zero, or {base.support.description}"
                cls.support = Support(description, 0, base.support.upper, has_lower=True)

    @property
    def base(self) -> Family:
        return self.base_family(self.link)

    def working_response(self, values: Encoded) -> Array:
        return np.where(values["y"] > 0, self.base.working_response(values), np.nan)

    def log_scale(self, theta: Theta) -> Value:
        """What the base family's probabilities above zero are multiplied by."""
        return log1m(theta[self.zero])

    def log_zero(self, theta: Theta) -> Value:
        return np.log(theta[self.zero])

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return self.with_zeros(y, self.base.log_density(y, theta), theta)

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        return self.with_zeros(y, self.base.vectorised_logpdf(y, theta), theta)

    def with_zeros(self, y: Value, base_density: Value, theta: Theta) -> Value:
        return where(y == 0, self.log_zero(theta), self.log_scale(theta) + base_density)

    def logcdf(self, y: Value, theta: Theta) -> Value:
        return where(y == 0, self.log_zero(theta), log1m_exp(self.logccdf_above_zero(y, theta)))

    def logcdf_without_spike(self, y: Value, theta: Theta) -> Value:
        below = self.log_scale(theta) + self.base.logcdf(y, theta)
        return below if self.support.is_discrete else where(y == 0, -np.inf, below)

    def logccdf(self, y: Value, theta: Theta) -> Value:
        if self.support.is_discrete:
            return self.logccdf_above_zero(y, theta)
        return where(y == 0, self.log_scale(theta), self.logccdf_above_zero(y, theta))

    def logccdf_above_zero(self, y: Value, theta: Theta) -> Value:
        return self.log_scale(theta) + self.base.logccdf(y, theta)

    @property
    def scales_with_exp(self) -> bool:
        return self.base.scales_with_exp

    def mean(self, theta: Theta) -> Array:
        return np.asarray(np.exp(self.log_scale(theta)) * self.base.mean(theta))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return np.where(rng.random(size) < theta[self.zero], 0, self.base_sample(theta, rng, size))

    def base_sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return self.base.sample(theta, rng, size)

    def stan_sample(self, theta: Theta) -> Code:
        is_zero = call("bernoulli_rng", theta[self.zero])
        return where(is_zero, 0, self.stan_base_sample(theta))

    def stan_base_sample(self, theta: Theta) -> Code:
        return self.base.stan_sample(theta)


class ZeroInflatedCounts(ExtraZeros):
    """Zeros come from the base family too."""

    zero = "zi"

    def log_zero(self, theta: Theta) -> Value:
        from_base = self.log_scale(theta) + self.base.log_at_zero(theta)
        return np.logaddexp(np.log(theta["zi"]), from_base)


class HurdleCounts(ExtraZeros):
    """Past the hurdle, the base family is truncated to counts above zero."""

    zero = "hu"

    def log_scale(self, theta: Theta) -> Value:
        return super().log_scale(theta) - log1m_exp(self.base.log_at_zero(theta))

    def base_sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        lower, upper = np.zeros((size[0], 1)), np.full((size[0], 1), np.inf)
        return truncated_sample(self.base, lower, upper, theta, rng, size)

    def stan_base_sample(self, theta: Theta) -> Code:
        base = self.base
        own = {name: Code(name) for name in base.input_types}
        name = f"positive_{base.name}_rng"
        definition = function_template(
            "positive_count_rng", name=name, base=base, own=own, y=Code("y")
        )
        return call(name, *base.inputs(theta), definitions=[definition])


class ZeroInflatedPoisson(ZeroInflatedCounts):
    name = "zero_inflated_poisson"
    base_family = Poisson


class ZeroInflatedNegativeBinomial(ZeroInflatedCounts):
    name = "zero_inflated_negbinomial"
    aliases = ("zero_inflated_negativebinomial",)
    base_family = NegativeBinomial


class ZeroInflatedBinomial(ZeroInflatedCounts):
    name = "zero_inflated_binomial"
    base_family = Binomial


class ZeroInflatedBeta(ExtraZeros):
    name = "zero_inflated_beta"
    base_family = Beta
    zero = "zi"


class HurdlePoisson(HurdleCounts):
    name = "hurdle_poisson"
    base_family = Poisson


class HurdleNegativeBinomial(HurdleCounts):
    name = "hurdle_negbinomial"
    aliases = ("hurdle_negativebinomial",)
    base_family = NegativeBinomial


class HurdleGamma(ExtraZeros):
    name = "hurdle_gamma"
    base_family = Gamma
    zero = "hu"


class HurdleLognormal(ExtraZeros):
    name = "hurdle_lognormal"
    base_family = Lognormal
    zero = "hu"
