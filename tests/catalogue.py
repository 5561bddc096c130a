"""Small models that between them cover every family, link, response term and kind of term."""

import contextlib
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import formulastan as fs
from formulastan.approximation.base import Declined
from formulastan.families.base import FAMILIES
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.forms.threads import sliced
from formulastan.stan.plan import RowLikelihood


def make_data(rows=40, seed=1):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    g = np.arange(rows) % 5
    y = 1 + x + rng.normal(size=5)[g] + rng.normal(size=rows)
    n = rng.integers(6, 12, rows)
    share = rng.beta(3, 4, rows)
    shares = rng.dirichlet([3, 2, 4], rows)
    is_zero = np.arange(rows) % 4 == 0
    data = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": np.array(list("abcde"))[g],
            "h": np.array(list("pqr"))[rng.permutation(rows) % 3],
            "f": np.array(["lo", "mid", "hi"])[np.arange(rows) // 2 % 3],
            "id": np.arange(rows),
            "y": y,
            "amount": 0.3 + rng.gamma(3, 0.7, rows),
            "count": rng.poisson(3, rows),
            "hit": rng.random(rows) < 0.4,
            "n": n,
            "k": rng.binomial(n - 2, 0.4),
            "share": share,
            "ends": np.where(is_zero, np.arange(rows) % 8 // 4, share),
            "angle": rng.vonmises(0.5, 2, rows),
            "rank": pd.Categorical.from_codes(rng.permutation(rows) % 4, list("WXYZ"), True),
            "w": rng.uniform(0.5, 2, rows),
            "s": rng.uniform(0.5, 1.5, rows),
            "kind": np.array([0, 1, -1, 2, 0])[np.arange(rows) // 3 % 5],
        }
    )
    data[["s1", "s2", "s3"]] = shares
    data[["c1", "c2", "c3"]] = rng.multinomial(n, shares)
    # Responses that some rows lack.
    data["early"] = data.y.where(data.id % 7 != 6) + data.z
    data["late"] = (data.amount + data.y).where((data.id % 5 != 0) | (data.id % 7 == 6))
    return data.assign(
        amount0=data.amount * ~is_zero, share0=share * ~is_zero, twin=2 * x, year=2000 + g
    )


DATA = make_data()

# Each family's response; and for those with a CDF, an interval's width and bounds to truncate to.
RESPONSES = {
    **dict.fromkeys(
        ["gaussian", "student", "skew_normal", "laplace", "asym_laplace", "exgaussian"],
        ("y", 0.7, -5, 8),
    ),
    **dict.fromkeys(
        ["lognormal", "shifted_lognormal", "gamma", "weibull", "exponential", "frechet"],
        ("amount", 0.7, 0.25, 9),
    ),
    "inverse_gaussian": ("amount", 0.7, 0.25, 9),
    **dict.fromkeys(["hurdle_gamma", "hurdle_lognormal"], ("amount0", 0.7, 0, 9)),
    **{name: ("count", 2, 0, 12) for name in FAMILIES if name.endswith(("poisson", "negbinomial"))},
    "geometric": ("count", 2, 0, 12),
    **dict.fromkeys(["binomial", "beta_binomial", "zero_inflated_binomial"], ("k", 1, 0, 8)),
    "beta": ("share", 0.02, 0.01, 0.95),
    "zero_inflated_beta": ("share0", 0.02, 0, 0.95),
    **dict.fromkeys(["zero_one_inflated_beta", "ordered_beta"], ("ends",)),
    **dict.fromkeys(["categorical", "cumulative", "sratio", "cratio", "acat"], ("rank",)),
    "bernoulli": ("hit",),
    "von_mises": ("angle",),
    "multinomial": ("cbind(c1, c2, c3)",),
    "dirichlet": ("cbind(s1, s2, s3)",),
}


def left_side(family, *terms):
    response, *numbers = RESPONSES[family]
    width, lower, upper = numbers or (0, 0, 0)
    written = {
        "weights": "weights(w)",
        "se": "se(s, sigma = TRUE)",
        "cens": f"cens(kind, {response} + {width})",
        "trunc": f"trunc({lower}, {upper})",
    }
    parts = ["trials(n)"] * (response == "k") + [written[term] for term in terms]
    return f"{response} | {' + '.join(parts)}" if parts else response


def family_cases():
    for name, family in FAMILIES.items():
        yield name, (f"{left_side(name)} ~ x", name, {})
        terms = [term for term in family.response_terms if term != "trials"]
        for term in terms:
            yield f"{name} {term}", (f"{left_side(name, term)} ~ x", name, {})
        if len(terms) > 1:
            yield f"{name} all terms", (f"{left_side(name, *terms)} ~ x", name, {})
        further = "".join(f"; {parameter.name} ~ z" for parameter in family.parameters)
        if name == "shifted_lognormal":
            further = "; sigma ~ z"
        yield f"{name} grouped", (f"{left_side(name)} ~ x + (1|g){further}", name, {})


def link_cases():
    for name in ["gaussian", "gamma", "poisson", "bernoulli", "binomial", "beta"]:
        for link in FAMILIES[name].links[1:]:
            left = "amount" if name == "gaussian" else left_side(name)
            yield f"{name} {link}", (f"{left} ~ 1", name, {"link": link})
    for name in ["cumulative", "sratio", "cratio", "acat"]:
        for link in FAMILIES[name].links[1:]:
            yield f"{name} {link}", ("rank ~ x", name, {"link": link})


def gaussian(formula, **priors):
    return formula, "gaussian", {"priors": priors}


def poisson(formula, **priors):
    return formula, "poisson", {"priors": priors}


STRUCTURES = {
    "mean": gaussian("y ~ 1"),
    "no intercept": gaussian("y ~ 0 + f + x"),
    "transforms": gaussian("log(amount) ~ poly(x, 2) * f + scale(z) + offset(w)"),
    "varying intercepts": gaussian("y ~ x + (1|g)"),
    "correlated": gaussian("y ~ x + (x|g)"),
    "three correlated": gaussian("y ~ x + (x + z|g)"),
    "independent": gaussian("y ~ x + (x||g)"),
    "slopes only": gaussian("y ~ x + (0 + x|g)"),
    "crossed": gaussian("y ~ x + (1|g) + (1|h)"),
    "crossed slopes": gaussian("y ~ x + (x|g) + (z|h) + (1|f)"),
    "nested": gaussian("y ~ x + (1|h/g)"),
    "two on one factor": gaussian("y ~ f + (1|g) + (0 + f|g)"),
    "weighted groups": gaussian("y | weights(w) ~ x + offset(z) + (x|g)"),
    "meta-analysis": gaussian("y | se(s) ~ 1 + (1|g)"),
    "fixed sigma": gaussian("y ~ x + (1|g); sigma = 1.5"),
    "linked blocks": gaussian("y ~ x + (x|p|g); sigma ~ z + (1|p|g)"),
    "lognormal groups": ("amount ~ x + (x|g)", "lognormal", {}),
    "quantile": ("y ~ x; quantile = 0.9", "asym_laplace", {}),
    "cbind": ("cbind(k, n - k) ~ x", None, {}),
    "baseline": ("f ~ x + (1|p|g)", "categorical", {"reference": "lo"}),
    "no zeros": ("I(count + 1) | trunc(lb = 1) ~ x", "negbinomial", {}),
    "censored hurdle": ("amount0 | cens(hit) ~ x; hu ~ z", "hurdle_lognormal", {}),
    "varying zeros": ("count ~ x + (1|g); zi ~ z", "zero_inflated_negbinomial", {}),
    "repeated rows": ("hit ~ I(x > 0)", "bernoulli", {}),
    "exposure": poisson("count ~ x + offset(log(w)) + (1|g)"),
    "count slopes": poisson("count ~ x + (x + z|g)"),
    "count independent": poisson("count ~ x + (x||g)"),
    "count crossed": poisson("count ~ x + (1|g) + (1|h) + (x|f)"),
    "count nested": poisson("count ~ x + (1|h/g)"),
    "groups alone": poisson("count ~ 0 + (1|g)"),
    "tight priors": gaussian("y ~ x + (1|g)", b="normal(3, 0.001)", sd="normal(2, 0.01)"),
    "heavy tails": poisson("count ~ x + (1|g)", b="cauchy(0, 0.1)", Intercept="cauchy(5, 1)"),
    "flat priors": gaussian("y ~ x + z", b="flat", Intercept="flat", sigma="flat"),
    "mixed priors": gaussian(
        "y ~ x + f + z", x="double_exponential(0, 1)", z="flat", Intercept="logistic(0, 2)"
    ),
    "bounded priors": gaussian(
        "y ~ x + z + w + (x|g)",
        x="uniform(0, 3)",
        z="normal(0, 1, ub=0)",
        Intercept="gamma(2, 1)",
        sigma="uniform(0.5, 4)",
        sd="pareto(0.1, 1)",
    ),
    "bounded counts": poisson("count ~ x + z + (1|g)", b="exponential(2)"),
    "threshold priors": ("rank ~ x", None, {"priors": {"threshold[X|Y]": "normal(0, 1)"}}),
    "collinear": gaussian("y ~ x + twin + (1|g)"),
    "collinear counts": poisson("count ~ x + twin"),
    "uncentred": gaussian("y ~ year * f + (year|h)"),
    "far priors": gaussian("y ~ x + (I(x + 20) + z|g)", sd="normal(0, 30)", cor="lkj(3)"),
    "far count priors": poisson("count ~ x + (1|h) + (I(x + 20)|g)", cor="lkj(1.5)"),
    "varying interaction": poisson("count ~ x + (w * hit|g) + (0 + f + s|h)"),
    "more columns than rows": gaussian("y ~ factor(id) + x + z"),
    "separation": ("I(x > 0) ~ x + (1|g)", "bernoulli", {}),
    "one-row groups": gaussian("y ~ x + (1|id)"),
    "one-row count groups": poisson("count ~ x + (1|id)"),
    "no spread": gaussian("y ~ x + (1|h)", sd="normal(0, 0.00001)"),
    "no count spread": poisson("count ~ x + (x|h)", sd="normal(0, 0.00001)"),
    "non-linear": gaussian(
        "amount ~ top * w / (half + w); top ~ x + (1|g); half ~ 1",
        top_Intercept="normal(3, 2)",
        top_b="normal(0, 1)",
        half_Intercept="lognormal(0, 1)",
    ),
    "non-linear choice": poisson(
        "count ~ ifelse(x > knot, a * (x - knot)^2, 0) + a; a + knot ~ 1",
        a_Intercept="normal(0, 1)",
        knot_Intercept="normal(0, 1)",
    ),
}

RELATED = pd.DataFrame(
    0.5 ** np.abs(np.arange(6) - np.arange(6)[:, None]), list("fedcba"), list("fedcba")
)
CURVES = {
    "smooth": gaussian("y ~ s(x, k = 5) + (1|g)"),
    "smooth by a factor": gaussian("y ~ hit + s(x, k = 4, by = hit)"),
    "smooth by a number": poisson("count ~ s(x, k = 4, by = z) + (1|g)"),
    "cyclic": gaussian(
        "y ~ x + s(angle, bs = 'cc', k = 5, knots = c(-pi, pi)); sigma ~ s(x, k = 4)"
    ),
    "surface": gaussian("y ~ t2(x, z, k = 3)"),
    "smooth categories": ("f ~ s(x, k = 4)", None, {}),
    "gp": gaussian("y ~ gp(x, k = 8)"),
    "gp surface": poisson("count ~ gp(x, z, k = 3, cov = 'matern32')"),
    "monotonic": gaussian("y ~ x + mo(rank); sigma ~ mo(year)"),
    "measured": gaussian("y ~ me(x, s) + z; sigma ~ me(x, s)"),
    "specific": ("rank ~ z + cs(x)", "acat", {}),
    "memberships": gaussian("y ~ x + (x|mm(g, h, weights = cbind(w, s)))"),
    "relatives": ("y ~ x + (x|gr(g, cov = A))", None, {"data2": {"A": RELATED}}),
    "student groups": gaussian("y ~ x + (1|gr(g, dist = 'student'))"),
    "student slopes": ("hit ~ x + (x|gr(g, dist = 'student')) + (1|h)", None, {}),
    "student and normal groups": gaussian("y ~ x + (x||gr(h, dist = 'student')) + (1|g)"),
    "monotonic alone": gaussian("y ~ x + mo(rank) * hit"),
    "monotonic crossed": gaussian("y ~ x + mo(rank) + (1|g) + (1|h)"),
    "monotonic groups": gaussian("y | weights(w) ~ x + mo(rank) + (x|g)"),
    "measured groups": gaussian("y ~ me(x, s) + z + (1|g) + (1|h)"),
    "members and groups": gaussian("y ~ x + (1|mm(g, f)) + (x|h)"),
    "relatives and groups": ("y ~ x + (1|gr(g, cov = A)) + (1|h)", None, {"data2": {"A": RELATED}}),
    "latent interactions": gaussian("y ~ mo(rank) * f + me(x, s):z + me(x, s):mo(year) + (1|g)"),
    "latent slopes": gaussian("y ~ mo(rank) + (mo(rank) + z|g) + (1|id:h) + (0 + me(x, s)|h)"),
    "latent count slopes": poisson("count ~ me(x, s) * me(z, w) + (me(x, s)|g)"),
    "opaque counts": poisson("count ~ z + mo(rank) + me(x, s) + (1|mm(g, f)) + (1|h)"),
    "autoregression": gaussian("y ~ x + ar(id, h) + (1|g)"),
    "series in groups": gaussian("y ~ x + ar(id, g) + (x|g)"),
    "horseshoe": gaussian("y ~ x + z + f", b="horseshoe()"),
    "r2d2": poisson("count ~ x + z + (1|g)", b="r2d2(0.3, 4)"),
}
STRUCTURES |= CURVES

CASES = dict(family_cases()) | dict(link_cases()) | STRUCTURES

SEVERAL = {
    "two responses": gaussian("y ~ x; amount ~ z + (1|g)"),
    "rescor": gaussian("mvbind(y, amount, s) ~ x"),
    "rescor with gaps": gaussian("mvbind(early, late, y) ~ x + offset(z)"),
    "rescor with groups": gaussian("mvbind(early, late) ~ x + (1|p|h)"),
    "rescor with slopes": ("y ~ x + (x|p|h); log(amount) ~ (1|p|h)", None, {"rescor": True}),
    "rescor crossed": gaussian("mvbind(y, late) ~ x + (1|p|g) + (1|h); late_sigma ~ z"),
    "student rescor": ("mvbind(early, late) ~ x", "student", {}),
    "mixed families": (
        "early ~ x + (1|p|g) + (1|id); count ~ z + (1|p|g); rank ~ x + (1|p|g)",
        {"count": "negbinomial"},
        {},
    ),
    "linked normals": gaussian("y | weights(w) ~ x + (1|p|h); late ~ (x|p|h)"),
    "two censored": (
        "amount | cens(hit) ~ x; y | cens(hit) + trunc(-5, 8) ~ x; count | trunc(0, 12) ~ 1",
        {"amount": "weibull", "count": "hurdle_poisson"},
        {},
    ),
    "mediation": gaussian("z ~ x + (1|g); y ~ z + x + (1|h); sigma ~ x", b="normal(0, 3)"),
    "two series": gaussian("early ~ ar(id); late ~ s(x, k = 4) + ar(id, h)"),
    "shared terms": gaussian("y ~ me(x, s) + (1|p|mm(g, h)); w ~ me(x, s) + (1|p|mm(g, h))"),
}
ALL = CASES | SEVERAL


@cache
def model(name):
    formula, family, options = ALL[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.FormulaStanWarning)
        return fs.Model(formula, DATA, family, **options)


@cache
def plan(name, is_compiled=True):
    spec = model(name)._spec
    return fast_plan(spec, spec.rows, is_compiled=is_compiled)


def threaded(name):
    """Its fast plan, with threads wherever it has a likelihood that they could share."""
    found = plan(name)
    for each in found.spec.responses:
        piece = found.pieces[found.likelihood_key(each.observations)]
        if isinstance(piece, RowLikelihood) and each.observations.has_independent_responses:
            key = found.likelihood_key(each.observations)
            found = replace(found, pieces=found.pieces | {key: RowLikelihood(each.observations)})
            with contextlib.suppress(Declined):
                found = sliced(found, each, slices=4, threads=2)
    return found
