"""The distributions that a prior can have, under Stan's names and argument orders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from scipy import special

REAL = (-np.inf, np.inf)
POSITIVE = (0.0, np.inf)
UNIT = (0.0, 1.0)
SIGNED_ARGUMENTS = {"location", "slant", "min", "max"}  # all others must be positive


@dataclass(frozen=True)
class Distribution:
    name: str
    arguments: str
    support: tuple[float, float] | Callable[..., tuple[float, float]]
    log_kernel: Callable[..., Any]  # up to a constant; far quicker to call than scipy.stats
    in_scipy: Callable[..., Any] | None = None
    applies_to: str = "number"
    defaults: tuple[float, ...] = ()  # where every argument is optional

    @property
    def argument_names(self) -> list[str]:
        return self.arguments.split()

    def __reduce__(self) -> tuple[Any, ...]:
        return distribution, (self.name,)


def distribution(name: str) -> Distribution:
    return DISTRIBUTIONS[name]


def located(name: str, scipy_name: str, kernel: Callable[[Any], Any]) -> Distribution:
    return Distribution(
        name,
        "location scale",
        REAL,
        lambda x, location, scale: kernel((x - location) / scale),
        lambda location, scale: getattr(scipy.stats, scipy_name)(location, scale),
    )


def gamma_like(name: str, arguments: str, shape_and_rate: Callable[..., Any]) -> Distribution:
    """The gamma distribution and its special cases, or their inverses."""
    is_inverse = "inv_" in name

    def log_kernel(x: Any, *values: Any) -> Any:
        shape, rate = shape_and_rate(*values)
        if is_inverse:
            return -(shape + 1) * np.log(x) - rate / x
        return special.xlogy(shape - 1, x) - rate * x

    def in_scipy(*values: Any) -> Any:
        shape, rate = shape_and_rate(*values)
        if is_inverse:
            return scipy.stats.invgamma(shape, scale=rate)
        return scipy.stats.gamma(shape, scale=1 / rate)

    return Distribution(name, arguments, POSITIVE, log_kernel, in_scipy)


def shrinkage(name: str, **defaults: float) -> Distribution:
    """It stands for several further parameters, which have the densities."""
    return Distribution(
        name, " ".join(defaults), REAL, np.zeros_like, None, "slopes", tuple(defaults.values())
    )


DISTRIBUTIONS = {
    each.name: each
    for each in [
        Distribution("flat", "", REAL, lambda x: np.zeros_like(x)),
        located("normal", "norm", lambda z: -z * z / 2),
        located("cauchy", "cauchy", lambda z: -np.log1p(z * z)),
        located("logistic", "logistic", lambda z: special.log_expit(z) + special.log_expit(-z)),
        located("double_exponential", "laplace", lambda z: -np.abs(z)),
        located("gumbel", "gumbel_r", lambda z: -z - np.exp(-z)),
        Distribution(
            "student_t",
            "df location scale",
            REAL,
            lambda x, df, m, s: -(df + 1) / 2 * np.log1p(((x - m) / s) ** 2 / df),
            lambda df, m, s: scipy.stats.t(df, m, s),
        ),
        Distribution(
            "skew_normal",
            "location scale slant",
            REAL,
            lambda x, m, s, slant: special.log_ndtr(slant * (x - m) / s) - ((x - m) / s) ** 2 / 2,
            lambda m, s, slant: scipy.stats.skewnorm(slant, m, s),
        ),
        gamma_like("exponential", "rate", lambda rate: (1, rate)),
        gamma_like("gamma", "shape rate", lambda shape, rate: (shape, rate)),
        gamma_like("chi_square", "df", lambda df: (df / 2, 0.5)),
        gamma_like("inv_gamma", "shape scale", lambda shape, scale: (shape, scale)),
        gamma_like("inv_chi_square", "df", lambda df: (df / 2, 0.5)),
        gamma_like("scaled_inv_chi_square", "df scale", lambda df, s: (df / 2, df * s * s / 2)),
        Distribution(
            "lognormal",
            "location scale",
            POSITIVE,
            lambda x, m, s: -(((np.log(x) - m) / s) ** 2) / 2 - np.log(x),
            lambda m, s: scipy.stats.lognorm(s, scale=np.exp(m)),
        ),
        Distribution(
            "weibull",
            "shape scale",
            POSITIVE,
            lambda x, shape, s: special.xlogy(shape - 1, x) - (x / s) ** shape,
            lambda shape, s: scipy.stats.weibull_min(shape, scale=s),
        ),
        Distribution(
            "frechet",
            "shape scale",
            POSITIVE,
            lambda x, shape, s: -(shape + 1) * np.log(x) - (s / x) ** shape,
            lambda shape, s: scipy.stats.invweibull(shape, scale=s),
        ),
        Distribution(
            "rayleigh",
            "scale",
            POSITIVE,
            lambda x, s: np.log(x) - (x / s) ** 2 / 2,
            lambda s: scipy.stats.rayleigh(scale=s),
        ),
        Distribution(
            "pareto",
            "minimum shape",
            lambda minimum, _: (minimum, np.inf),
            lambda x, _, shape: -(shape + 1) * np.log(x),
            lambda minimum, shape: scipy.stats.pareto(shape, scale=minimum),
        ),
        Distribution(
            "beta",
            "alpha beta",
            UNIT,
            lambda x, a, b: special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x),
            lambda a, b: scipy.stats.beta(a, b),
        ),
        Distribution(
            "uniform",
            "min max",
            lambda low, high: (low, high),
            lambda x, *_: np.zeros_like(x),
            lambda low, high: scipy.stats.uniform(low, high - low),
        ),
        Distribution(
            "lkj", "eta", (-1, 1), lambda det, eta: (eta - 1) * np.log(det), None, "correlation"
        ),
        Distribution(
            "dirichlet", "concentration", UNIT, lambda x, a: (a - 1) * np.log(x), None, "shares"
        ),
        # A global scale of zero is worked out from par_ratio.
        shrinkage(
            "horseshoe", df=1, scale_global=0, df_global=1, scale_slab=2, df_slab=4, par_ratio=0.25
        ),
        shrinkage("r2d2", mean_R2=0.5, prec_R2=2, cons_D2=0.5),
    ]
}
SYNONYMS = {
    "R2D2": "r2d2",
    "laplace": "double_exponential",
    "lkj_corr": "lkj",
    "lkj_corr_cholesky": "lkj",
}
