"""Each family against SciPy under brms's parameterisation, and against itself."""

import itertools
import re

import numpy as np
import pytest
from scipy import integrate, special, stats

import formulastan as fs
from formulastan.families import intervals
from formulastan.families.base import FAMILIES
from formulastan.families.links import LINKS
from formulastan.posterior.prediction import Chunk, Prediction
from formulastan.posterior.simulation import stated_draw
from formulastan.stan.plan import Plan
from tests import catalogue
from tests.helpers import ROOT
from tests.stan_side import StanSide

VALUES = {"sigma": 0.8, "nu": 4.5, "alpha": 3.0, "quantile": 0.3, "beta": 1.4, "kappa": 2.5}
VALUES |= {"shape": 2.2, "phi": 7.0, "zi": 0.2, "hu": 0.25, "zoi": 0.3, "coi": 0.6, "ndt": 0.2}
ETA = 0.4
MU, P = np.exp(ETA), special.expit(ETA)
DELTA = 3 / np.sqrt(10) * np.sqrt(2 / np.pi)
OMEGA = 0.8 / np.sqrt(1 - DELTA**2)
IN_SCIPY = {
    "gaussian": stats.norm(ETA, 0.8),
    "student": stats.t(4.5, ETA, 0.8),
    "skew_normal": stats.skewnorm(3, ETA - OMEGA * DELTA, OMEGA),
    "laplace": stats.laplace(ETA, 0.8),
    "asym_laplace": stats.laplace_asymmetric(np.sqrt(3 / 7), ETA, 0.8 / np.sqrt(0.21)),
    "exgaussian": stats.exponnorm(1.4 / 0.8, ETA - 1.4, 0.8),
    "lognormal": stats.lognorm(0.8, scale=MU),
    "shifted_lognormal": stats.lognorm(0.8, 0.2, MU),
    "gamma": stats.gamma(2.2, scale=MU / 2.2),
    "weibull": stats.weibull_min(2.2, scale=MU / special.gamma(1 + 1 / 2.2)),
    "exponential": stats.expon(scale=MU),
    "frechet": stats.invweibull(4.5, scale=MU / special.gamma(1 - 1 / 4.5)),
    "inverse_gaussian": stats.invgauss(MU / 2.2, scale=2.2),
    "poisson": stats.poisson(MU),
    "negbinomial": stats.nbinom(2.2, 2.2 / (2.2 + MU)),
    "geometric": stats.geom(1 / (1 + MU), loc=-1),
    "binomial": stats.binom(9, P),
    "beta_binomial": stats.betabinom(9, 7 * P, 7 * (1 - P)),
    "beta": stats.beta(7 * P, 7 * (1 - P)),
}
SINGLE = [name for name, f in FAMILIES.items() if not (f.is_one_of_categories or f.is_multivariate)]
WITH_CDF = [name for name in SINGLE if "trunc" in FAMILIES[name].response_terms]
CATEGORIES = [name for name in catalogue.CASES if catalogue.CASES[name][0] == "rank ~ x"]
DRAWS = 40_000


def prepared(name):
    family = FAMILIES[name](LINKS[FAMILIES[name].links[0]])
    values = {each.name: VALUES[each.name] for each in family.parameters} | {"trials": 9}
    theta = {key: np.full((1, 1), float(value)) for key, value in values.items()}
    if "trials" not in family.response_terms:
        del theta["trials"]
    if family.thresholds:
        theta["threshold"] = np.array([-1.0, 1.5])[:, None, None]
    return family, theta | family.location([np.full((1, 1), ETA)])


@np.errstate(all="ignore")
def at(method, y, theta):
    return np.ravel(method(np.reshape(y, (-1, 1)).astype(float), theta))


def expectation(family, theta, function, lower=-np.inf, upper=np.inf):
    """Of function(y) over lower < y <= upper, from the density alone."""
    support = family.support

    def weighted(y):
        return function(y) * np.exp(at(family.logpdf, y, theta))

    if support.is_discrete:
        y = np.arange(min(support.upper, theta.get("trials", np.array(300)).item()) + 1)
        return weighted(y[(lower < y) & (y <= upper)]).sum()
    low, high = max(lower, support.lower), min(upper, support.upper)
    cuts = [low, *(cut for cut in (0.2, ETA, 1.5) if low < cut < high), high]
    total = sum(
        integrate.quad(lambda y: weighted(y)[0], a, b)[0] for a, b in itertools.pairwise(cuts)
    )
    atoms = [
        end
        for end, has in ((0, support.has_lower), (1, support.has_upper))
        if has and support.lower == 0
    ]
    return total + sum(weighted(atom)[0] for atom in atoms if lower < atom <= upper)


@pytest.mark.parametrize("name", IN_SCIPY)
def test_matches_scipy(name):
    (family, theta), law = prepared(name), IN_SCIPY[name]
    y = law.ppf([1e-6, 0.01, 0.3, 0.6, 0.9, *([] if "binomial" in name else [1 - 1e-6])])
    density = law.logpmf if family.support.is_discrete else law.logpdf
    np.testing.assert_allclose(at(family.logpdf, y, theta), density(y), rtol=1e-9)
    np.testing.assert_allclose(at(family.logcdf, y, theta), law.logcdf(y), rtol=1e-6, atol=1e-12)
    np.testing.assert_allclose(at(family.logccdf, y, theta), law.logsf(y), rtol=1e-6, atol=1e-12)
    assert family.mean(theta).item() == pytest.approx(law.mean())


def test_the_skew_normals_short_tail():
    family, theta = prepared("skew_normal")
    for y in (-1.7, -2.0, -4.0, -9.0):
        top = at(family.logpdf, y, theta)[0]
        area = integrate.quad(
            lambda t, top=top: np.exp(at(family.logpdf, t, theta)[0] - top), y - 5, y
        )[0]
        assert at(family.logcdf, y, theta)[0] == pytest.approx(top + np.log(area), rel=1e-8)


def assert_draws_follow(draws, mean, share_below):
    assert draws.mean() == pytest.approx(mean, abs=4.5 * draws.std() / np.sqrt(draws.size) + 1e-12)
    for y in np.quantile(draws, [0.1, 0.5, 0.9], method="lower"):
        assert np.mean(draws <= y) == pytest.approx(share_below(y), abs=2.3 / np.sqrt(draws.size))


@pytest.mark.parametrize("name", SINGLE)
def test_density_mean_and_draws_agree(name):
    family, theta = prepared(name)
    assert expectation(family, theta, lambda y: 1) == pytest.approx(1, abs=1e-7)
    mean = expectation(family, theta, lambda y: y)
    if name == "von_mises":
        direction = (expectation(family, theta, f) for f in (np.sin, np.cos))
        assert family.mean(theta).item() == pytest.approx(np.arctan2(*direction))
    else:
        assert family.mean(theta).item() == pytest.approx(mean, rel=1e-6)
    with np.errstate(all="ignore"):
        draws = family.sample(theta, np.random.default_rng(1), (1, DRAWS)).astype(float)
    assert_draws_follow(draws, mean, lambda y: expectation(family, theta, lambda _: 1, upper=y))


def intervals_for(family):
    if family.support.is_discrete:
        return [(0, 4), (-np.inf, 2), (1, np.inf), (8, np.inf), (-np.inf, 0)]
    if family.support.upper == 1:
        return [(0.2, 0.6), (-np.inf, 0.3), (0.97, np.inf)]
    return [(0.5, 2), (-np.inf, 1), (1, np.inf), (6, np.inf)]


@pytest.mark.parametrize("name", WITH_CDF)
@np.errstate(all="ignore")
def test_truncation(name):
    family, theta = prepared(name)
    for lower, upper in intervals_for(family):
        ends = np.full((1, 1), float(lower)), np.full((1, 1), float(upper))
        mass = np.exp(intervals.log_between(family, *ends, theta).item())

        def restricted(function, upper=upper, lower=lower, mass=mass):
            return expectation(family, theta, lambda y: function(y) / mass, lower, upper)

        assert restricted(lambda y: 1) == pytest.approx(1, abs=1e-6)
        mean = restricted(lambda y: y)
        assert intervals.truncated_mean(family, *ends, theta).item() == pytest.approx(
            mean, rel=1e-6
        )
        draws = intervals.truncated_sample(
            family, *ends, theta, np.random.default_rng(1), (1, 4000)
        )
        assert np.all((lower < draws) & (draws <= upper))
        assert_draws_follow(draws, mean, lambda y: restricted(lambda _: 1, y))


def at_start(model, **changes):
    values = {
        label: value
        for parameter in model._spec.parameters
        for label, value in zip(parameter.labels, parameter.start, strict=True)
    }
    return stated_draw(model._spec, values | changes, 1)


@pytest.mark.parametrize("name", CATEGORIES)
def test_category_probabilities(name):
    model = catalogue.model(name)
    family = model._spec.responses[0].family
    posterior = at_start(model, **({"x": 0.8} if family.thresholds else {"x[Y]": 0.8}))
    each_category = {"x": [0.7] * 4, "rank": list("WXYZ")}
    forecast = Prediction.of(posterior, each_category, observed=True)
    shares = forecast.draws("mean")[:, 0, 0]
    assert shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.exp(forecast.gather(Chunk.log_likelihood)[:, 0]), shares)
    draws = Prediction.of(posterior, {"x": np.full(DRAWS, 0.7)}).draws("response")
    np.testing.assert_allclose(np.bincount(draws[:, 0].astype(int))[1:] / DRAWS, shares, atol=0.01)
    if family.thresholds:
        distance = (
            posterior.draws[model._spec.responses[0].constants["threshold"]][:, 0] - 0.8 * 0.7
        )
        reached = np.cumsum(shares[::-1])[::-1]
        defined = {
            "cumulative": (np.cumsum(shares)[:-1], distance),
            "sratio": ((shares / reached)[:-1], distance),
            "cratio": (reached[1:] / reached[:-1], -distance),
            "acat": (shares[1:] / (shares[1:] + shares[:-1]), -distance),
        }[family.name]
        np.testing.assert_allclose(defined[0], family.link.inverse(defined[1]))


def test_several_columns():
    data, shares = catalogue.DATA, special.softmax([0, 0.5, -0.3])
    for name, columns, law in [
        ("multinomial", ["c1", "c2", "c3"], stats.multinomial(data.n[0], shares)),
        ("dirichlet", ["s1", "s2", "s3"], stats.dirichlet(10 * shares)),
    ]:
        intercepts = {f"Intercept[{columns[1]}]": 0.5, f"Intercept[{columns[2]}]": -0.3}
        posterior = at_start(catalogue.model(name), **intercepts)
        y = data.loc[0, columns].to_numpy(float)
        expected = law.logpmf(y) if name == "multinomial" else law.logpdf(y)
        found = Prediction.of(posterior, data[:1], observed=True).gather(Chunk.log_likelihood)
        assert found.item() == pytest.approx(expected)
        forecast = Prediction.of(posterior, data.iloc[[0] * DRAWS])
        np.testing.assert_allclose(forecast.draws("mean")[:, 0, 0], law.mean())
        np.testing.assert_allclose(np.cov(forecast.draws("response")[..., 0]), law.cov(), rtol=0.05)


FAR = [
    name
    for name, case in catalogue.CASES.items()
    if case[0].endswith("~ x") and "priors" not in case[2]
]


@pytest.mark.parametrize("name", FAR)
def test_stan_equals_numpy_far_into_the_tails(name):
    """With slopes this steep, some rows are up to a hundred spreads from their predictions."""
    spec = catalogue.model(name)._spec
    side = StanSide(Plan.textbook(spec, spec.rows), spec.rows)
    rng = np.random.default_rng(0)
    is_linear = (
        spec.responses[0].family.link.name == "identity"
        and spec.responses[0].family.support.lower < 0
    )
    steepness = (
        25 if is_linear else 1.2 if spec.responses[0].family.link.name in ("log", "cloglog") else 7
    )
    starts = [side.program.start(rng) for _ in range(2)]
    for start, sign in zip(starts, (-1, 1), strict=True):
        start.update({key: [sign * steepness] for key in start if key.split("_")[0] == "b"})
    variables = side.variables(np.array([side.model.unconstrain(start) for start in starts]))
    found = Prediction.of(side.posterior(variables), None, observed=True).gather(
        Chunk.log_likelihood
    )
    assert np.isfinite(found).all()
    np.testing.assert_allclose(variables["log_lik"], found, rtol=1e-6, atol=1e-8)


def test_a_truncated_poisson_sums_to_one_in_stan_too():
    spec = fs.Model("y | trunc(1, 4) ~ 1", {"y": [1, 2, 3, 4]}, "poisson")._spec
    side = StanSide(Plan.textbook(spec, spec.rows), spec.rows)
    np.testing.assert_allclose(
        np.exp(side.variables(side.random_points(3))["log_lik"]).sum(axis=0), 1
    )


def test_censoring_reads_as_in_brms():
    data = {"y": [3, 3, 3, 3], "kind": ["none", "right", "left", "interval"]}
    model = fs.Model("y | cens(kind, 5) ~ 1", data, "poisson")
    law = stats.poisson(MU)
    found = Prediction.of(at_start(model, Intercept=ETA), None, observed=True).gather(
        Chunk.log_likelihood
    )
    np.testing.assert_allclose(
        np.exp(found[:, 0]), [law.pmf(3), law.sf(3), law.cdf(3), law.pmf([4, 5]).sum()]
    )
    assert "1 right-censored, 1 left-censored, 1 interval-censored" in repr(model)


def test_the_manual_lists_every_family():
    rows = {}
    for line in (ROOT / "docs" / "families.md").read_text(encoding="utf-8").splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if len(cells) == 6 and cells[0].strip("`") in FAMILIES:
            rows[cells[0].strip("`")] = cells
    assert rows.keys() == FAMILIES.keys()
    for name, (_, support, links, terms, parameters, _) in rows.items():
        family = FAMILIES[name]
        assert support == family.support.description
        assert links.split(", ") == list(family.links)
        assert terms.split(", ") == list(family.response_terms)
        listed = dict(re.findall(r"`(\w+) ~ ([^`]+)`", parameters))
        assert list(listed) == [parameter.name for parameter in family.parameters]
        defaults = catalogue.model(name).priors["prior"]
        for parameter, prior in listed.items():
            follows_data = re.sub(r"\b[A-Z]\b", "[-0-9.]+", re.escape(prior))
            assert re.fullmatch(follows_data, defaults[parameter])
