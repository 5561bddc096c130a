"""The models that are calibrated, their fixed priors, and the rows that they are simulated on."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

GROUPS = 8
HELD_OUT = 6  # rows in seen groups, and as many again in unseen ones
LEVELS = [f"g{n}" for n in range(GROUPS)] + [f"new{n}" for n in range(HELD_OUT)]

# By the pattern of a parameter's key. Default priors follow the data, so they cannot be used.
PRIORS = {
    r"Intercept\b.*": "normal(0.3, 0.7)",
    r"threshold.*": "normal(0, 1.5)",
    r"(sd|sds|sdgp)\(.*": "normal(0, 0.7)",
    r"(\w+_)?cor\(.*|rescor": "lkj(2)",
    r"simo\(.*": "dirichlet(1)",
    r"lscale\(.*": "lognormal(0.2, 0.3)",
    r"(\w+_)?sigma|beta|sdme.*": "lognormal(-0.3, 0.4)",
    r"shape|kappa": "lognormal(1, 0.4)",
    r"phi": "lognormal(2.5, 0.4)",
    r"nu": "gamma(4, 0.4)",
    r"df\(.*": "gamma(4, 0.8)",
    r"alpha": "normal(0, 2)",
    r"zi|hu|zoi|coi|quantile": "beta(4, 8)",
    r".*": "normal(0, 0.5)",
}

Change = Callable[[pd.DataFrame, "pd.Series[float]", np.random.Generator], pd.DataFrame]


@dataclass(frozen=True)
class Case:
    formula: str
    family: str | dict[str, str] = "gaussian"
    rows: int = 32
    priors: dict[str, str] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # of the model
    settings: dict[str, Any] = field(default_factory=dict)  # of the fit
    predictors: Change | None = None  # draws those that the model itself describes
    observe: Callable[[pd.DataFrame], pd.DataFrame] | None = None  # hides what censoring hides
    is_serial: bool = False  # the held-out rows continue the fitted ones
    defaults: str = ""  # the pattern of keys whose default stays, as it ignores the response
    dropped: str | None = None  # a line to take out of the program, which must then fail


def prior_for(key: str) -> str:
    return next(prior for pattern, prior in PRIORS.items() if re.fullmatch(pattern, key))


def rows_for(case: Case, rng: np.random.Generator) -> pd.DataFrame:
    """The fitted rows, then the held-out ones. The responses only stand in, until simulated."""
    count = case.rows + 2 * HELD_OUT
    n = np.arange(count)
    g = np.r_[n[: count - HELD_OUT] % GROUPS, GROUPS + n[:HELD_OUT]]
    return pd.DataFrame(
        {
            **{name: rng.uniform(-1.7, 1.7, count) for name in ("x", "z", "v")},
            "g": np.array(LEVELS)[g],
            "other": np.array(LEVELS)[rng.integers(GROUPS, size=count)],
            "h": n % 5,
            "site": g % 3,
            "flag": n % 2 == 0,
            "step": n % 4,
            "time": n // GROUPS,
            "w": rng.uniform(0.5, 2, count),
            "n": 9,
            "censored": 0,
            "y": 0.1 + 0.8 * rng.random(count),
            "count": n % 5,
            "hit": n % 2,
            "rank": pd.Categorical.from_codes(n % 3, list("abc"), ordered=True),
            **dict.fromkeys(["c1", "c2", "c3"], 3),
            **dict.fromkeys(["s1", "s2", "s3"], 1 / 3),
        }
    )


def measured(rows: pd.DataFrame, truth: Any, rng: np.random.Generator) -> pd.DataFrame:
    return rows.assign(x=rng.normal(truth["meanme(x)"], np.hypot(truth["sdme(x)"], rows.w / 4)))


def censored(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(y=rows.y.clip(0.3, 2.5), censored=1 * (rows.y > 2.5) - (rows.y < 0.3))


POSITIONS = np.random.default_rng(0).permutation(len(LEVELS))
RELATED = pd.DataFrame(0.6 ** np.abs(POSITIONS - POSITIONS[:, None]), LEVELS, LEVELS)

FORMS = {
    "sufficient statistics": Case("y ~ x * flag", rows=12),
    "integrated intercepts": Case("y ~ x + (1|g)"),
    "integrated slopes": Case("y ~ x + (x|g)", "lognormal"),
    "integrated and crossed": Case("y ~ x + (1|g) + (1|h)"),
    "standardized intercepts": Case("count ~ x + offset(log(w)) + (1|g)", "poisson"),
    "standardized slopes": Case("hit ~ x + (x|g)", "bernoulli"),
    "slopes at the means": Case("hit ~ x + (I(x + 8)|g)", "bernoulli", defaults=r"(sd|cor)\(.*"),
    "slopes with priors far off": Case(
        "y ~ x + (I(x + 8)|g)", priors={"sd(Intercept|g)": "lognormal(1.5, 0.4)"}
    ),
    "standardized and nested": Case("count | trials(n) ~ x + (1|site/g)", "binomial"),
    "collapsed rows": Case("hit ~ flag", "bernoulli", 200, options={"link": "probit"}),
    "vectorised counts": Case("count ~ x", "poisson"),
    "series": Case("count ~ x", "negbinomial", 3000),
    "threads": Case(
        "y ~ x + ar(time, g)", rows=4000, settings={"chains": 1, "cores": 2}, is_serial=True
    ),
    "bounded priors": Case("y ~ x", priors={"x": "exponential(2)", "sigma": "uniform(0.5, 2)"}),
    "textbook program": Case("y ~ x + (1|g)", settings={"optimize": False}),
}
FAMILIES = {
    "heavy tails": Case("y ~ x; sigma ~ z", "student"),
    "skewed": Case("y ~ x", "skew_normal"),
    "quantile": Case("y ~ x; quantile = 0.75", "asym_laplace"),
    "circular": Case("y ~ x", "von_mises"),
    "censored": Case("y | cens(censored) ~ x", "weibull", observe=censored),
    "censored by a series": Case("y | cens(censored) ~ x", "gamma", observe=censored),
    "truncated": Case("y | trunc(lb = 0) ~ x"),
    "known errors": Case("y | se(w / 2) ~ 1 + (1|g)", rows=GROUPS),
    "overdispersed counts": Case("count ~ x", "negbinomial"),
    "overdispersed trials": Case("count | trials(n) ~ x + (1|g)", "beta_binomial"),
    "proportions": Case("y ~ x", "ordered_beta"),
    "categorical": Case("rank ~ x", "categorical"),
    "ordinal": Case("rank ~ x + (1|g)", "cumulative"),
    "multinomial": Case("cbind(c1, c2, c3) ~ x", "multinomial", 16),
    "compositions": Case("cbind(s1, s2, s3) ~ x", "dirichlet", 16),
    "zero-inflated": Case("count ~ x", "zero_inflated_poisson"),
    "hurdle": Case("y ~ x; hu ~ z", "hurdle_gamma"),
}
TERMS = {
    "smooth": Case("y ~ s(x, k = 5)"),
    "surface": Case("y ~ t2(x, z, k = 3)"),
    "gaussian process": Case("y ~ gp(x, k = 30, c = 4)"),
    "monotonic": Case("y ~ mo(step)"),
    "measurement error": Case("y ~ me(x, w / 4)", rows=16, predictors=measured),
    "category-specific": Case("rank ~ z + cs(x)", "sratio"),
    "multiple membership": Case("y ~ 1 + (1|mm(g, other))"),
    "related groups": Case("y ~ 1 + (1|gr(g, cov = A))", options={"data2": {"A": RELATED}}),
    "student groups": Case("y ~ x + (1|gr(g, dist = 'student'))"),
    "autoregression": Case("y ~ x + ar(time, g)", is_serial=True),
    "series in groups": Case("y ~ x + (1|g) + ar(time, g)", is_serial=True),
    "irregular times": Case("y ~ x + ar(time + time^2 / 3, g)", is_serial=True),
    "non-linear": Case(
        "y ~ top * w / (half + w); top + half ~ 1",
        priors={"top_Intercept": "normal(4, 1)", "half_Intercept": "lognormal(0, 0.4)"},
    ),
    # On a probability link these priors do not depend on the response's spread.
    "horseshoe": Case("hit ~ x + z + v", "bernoulli", priors={"b": "horseshoe(3, 0.3, 3)"}),
    "r2d2": Case("hit ~ x + z + v", "bernoulli", priors={"b": "r2d2(0.3, 6, 1)"}),
}
SEVERAL = {
    "correlated responses": Case("mvbind(y, w) ~ x + (1|p|g)"),
    "mixed families": Case("y ~ x + (1|p|g); count ~ x + (1|p|g)", {"count": "poisson"}),
}
FEW_ROWS = Case("y ~ x * flag", rows=6, priors={"sigma": "lognormal(0, 1)"})
BROKEN = {
    "with the Jacobian for sigma": FEW_ROWS,
    "no Jacobian for sigma": replace(FEW_ROWS, dropped=r"target \+= log\(sigma\w*\);"),
}
SECTIONS = {
    "Fast forms": FORMS,
    "Families": FAMILIES,
    "Terms": TERMS,
    "Several responses": SEVERAL,
    "Whether the check can fail": BROKEN,
}
CASES = FORMS | FAMILIES | TERMS | SEVERAL | BROKEN
