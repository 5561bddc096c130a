"""Link functions. Each inverse gives numbers for arrays and prints itself for Stan code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formulastan.symbolic import Value, log1m, log1m_exp, log1p_exp, log_normal_cdf, piecewise


@dataclass(frozen=True)
class Link:
    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Value], Value]
    # Of the probability that the inverse gives: unlike the probability, exact in both tails.
    exact_log_odds: Callable[[Value], Value] | None = None
    exact_log_tails: Callable[[Value], tuple[Value, Value]] | None = None
    is_unitless: bool = True
    latent_variance: float | None = None  # of the distribution whose CDF the inverse is

    def log_odds(self, eta: Value) -> Value:
        if self.exact_log_odds:
            return self.exact_log_odds(eta)
        return special.logit(self.inverse(eta))

    def log_tails(self, eta: Value) -> tuple[Value, Value]:
        """The logs of that probability and of its complement."""
        if self.exact_log_tails:
            return self.exact_log_tails(eta)
        odds = self.log_odds(eta)
        return special.log_expit(odds), special.log_expit(-odds)

    def __reduce__(self) -> tuple[Any, ...]:
        return link, (self.name,)


def link(name: str) -> Link:
    return LINKS[name]


def cauchy_log_odds(eta: Value) -> Value:
    return np.log(np.arctan2(1, -eta) / np.arctan2(1, eta))


def log_event_by(log_hazard: Value) -> Value:
    """log(1 - exp(-hazard)), also where the cumulative hazard underflows or overflows."""

    def unless_tiny(x: Value) -> Value:
        return piecewise(x, 6, lambda x: log1m_exp(-np.exp(x)), lambda _: 0)

    return piecewise(log_hazard, -40, lambda x: x, unless_tiny)


def cloglog_log_tails(eta: Value) -> tuple[Value, Value]:
    return log_event_by(eta), -np.exp(eta)


def probit_log_tails(eta: Value) -> tuple[Value, Value]:
    return log_normal_cdf(eta), log_normal_cdf(-eta)


LINKS = {
    each.name: each
    for each in [
        Link("identity", lambda mu: mu, lambda eta: eta, is_unitless=False),
        Link("log", np.log, np.exp),
        Link("inverse", lambda mu: 1 / mu, lambda eta: 1 / eta, is_unitless=False),
        Link("sqrt", np.sqrt, np.square, is_unitless=False),
        Link("softplus", lambda mu: mu + log1m_exp(-mu), log1p_exp, is_unitless=False),
        Link("logit", special.logit, special.expit, lambda eta: eta, latent_variance=np.pi**2 / 3),
        Link(
            "probit",
            special.ndtri,
            special.ndtr,
            lambda eta: np.subtract(*probit_log_tails(eta)),
            probit_log_tails,
            latent_variance=1,
        ),
        Link(
            "cloglog",
            lambda mu: np.log(-log1m(mu)),
            lambda eta: -np.expm1(-np.exp(eta)),
            lambda eta: np.subtract(*cloglog_log_tails(eta)),
            cloglog_log_tails,
            latent_variance=np.pi**2 / 6,
        ),
        Link(
            "cauchit",
            lambda mu: np.tan(np.pi * (mu - 0.5)),
            lambda eta: 0.5 + np.arctan(eta) / np.pi,
            cauchy_log_odds,
        ),
        Link("logm1", lambda mu: np.log(mu - 1), lambda eta: 1 + np.exp(eta)),
        Link("tan_half", lambda mu: np.tan(mu / 2), lambda eta: 2 * np.arctan(eta)),
    ]
}

REAL_LINKS = ("identity", "log", "inverse", "sqrt", "softplus")
POSITIVE_LINKS = ("log", "identity", "inverse", "sqrt", "softplus")
CDF_LINKS = ("logit", "probit", "cloglog", "cauchit")
PROBABILITY_LINKS = (*CDF_LINKS, "identity", "log")
