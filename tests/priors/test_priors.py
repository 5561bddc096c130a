import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import formulastan as fs
from formulastan.priors.distributions import DISTRIBUTIONS
from formulastan.stan.plan import Plan
from tests import catalogue
from tests.catalogue import DATA
from tests.helpers import quick_fit
from tests.stan_side import StanSide


def priors_of(formula, family=None, **priors):
    return fs.Model(formula, DATA.assign(b=DATA.z), family, priors=priors).priors


def test_the_most_specific_key_wins():
    given = {
        "b": "normal(0, 1)",
        "f": "normal(0, 2)",
        "f[lo]": "normal(0, 3)",
        "sigma_b": "cauchy(0, 4)",
    }
    table = priors_of("y ~ x + f; sigma ~ x", **given)
    assert table.loc[["x", "f[mid]", "f[lo]", "sigma_x"], "key"].tolist() == list(given)
    assert table.loc[["x", "f[mid]", "f[lo]", "sigma_x"], "prior"].tolist() == list(given.values())
    assert table.index[table["default"]].tolist() == ["Intercept", "sigma_Intercept"]
    assert table.loc["Intercept", "note"] == "at the predictors' means"


def test_a_term_covers_every_category():
    table = priors_of("f ~ x", **{"Intercept": "normal(0, 5)", "x[mid]": "normal(1, 1)"})
    assert table.index[table["default"]].tolist() == ["x[lo]"]


def test_a_column_named_like_a_class():
    table = priors_of("y ~ x + b", **{"`b`": "normal(0, 1)", "b[*]": "normal(0, 2)"})
    assert table.loc[["`b`", "x"], "prior"].tolist() == ["normal(0, 1)", "normal(0, 2)"]


def test_spaces_in_keys_do_not_matter():
    table = priors_of("y ~ I(x^2) + (1|g)", **{"I(x ** 2)": "flat", "sd(Intercept | g)": "flat"})
    assert (table["prior"] == "flat").sum() == 2


@pytest.mark.parametrize(
    "formula, key, text, message",
    [
        ("y ~ amount", "amountt", "normal(0, 1)", "Did you mean 'amount'"),
        ("y ~ x", "sd", "normal(0, 1)", "matches no parameter"),
        ("y ~ x + b", "b", "normal(0, 1)", r"'`b`' for the column, or 'b\[\*\]'"),
        ("y ~ (x|g)", "cor(Intercept,x|g)", "lkj(2)", "whole matrix"),
        ("y ~ (x|g)", "x|g[a]", "normal(0, 1)", r"sd\(x\|g\)"),
        ("y ~ x; sigma ~ x", "sigma", "normal(0, 1)", "sigma_Intercept"),
        ("y ~ (x|g)", "cor", "normal(0, 1)", "lkj"),
        ("y ~ x", "x", "lkj(1)", "does not suit x"),
        ("y ~ x", "x", "norml(0, 1)", "Did you mean 'normal'"),
        ("y ~ x", "x", "normal(0)", "do not fit"),
        ("y ~ x", "x", "normal(0, 1, 2)", "nothing more"),
        ("y ~ x", "x", "normal(0, -1)", "scale must be above zero"),
        ("y ~ x", "x", "normal(0, sigma)", "sigma is not known"),
        ("y ~ x", "x", "normal(0, 1); target += 1", "Expected an operator"),
        ("y ~ x", "x", 5, "must be text"),
        ("y ~ x", "sigma", "uniform(-2, -1)", "no weight"),
        ("y ~ x + twin", "b[*]", "flat", "twin.*no posterior"),
        ("y ~ a * x; a ~ 1", "sigma", "normal(0, 1)", "a_Intercept.*Give it a prior"),
    ],
)
def test_bad_priors(formula, key, text, message):
    with pytest.raises(fs.PriorError, match=message):
        priors_of(formula, **{key: text})


@given(
    st.one_of(
        st.text(max_size=12),
        st.from_regex(r"(normal|uniform|gamma|flat|c)\([-0-9e.,/ lb=]{0,9}\)", fullmatch=True),
    )
)
def test_any_text_gives_a_prior_or_our_error(text):
    try:
        assert not priors_of("y ~ x", x=text).loc["x", "default"]
    except fs.PriorError as error:
        assert "x" in str(error)


@pytest.mark.parametrize("name", [n for n, d in DISTRIBUTIONS.items() if d.in_scipy])
def test_each_distribution_is_stans(name):
    law = DISTRIBUTIONS[name]
    arguments = (0.7, 2.5, 1.3)[: len(law.argument_names)]
    text = f"{name}({', '.join(map(str, arguments))})"
    specs = [fs.Model("y ~ 1", DATA, priors={"Intercept": t})._spec for t in (text, "flat")]
    with_prior, flat = (StanSide(Plan.textbook(spec, spec.rows)) for spec in specs)
    x = np.array([0.75, 0.8, 0.95])
    points = [
        [side.model.unconstrain({"Intercept": v, "sigma": 1.0}) for v in x]
        for side in (with_prior, flat)
    ]
    bounds = specs[0].parameters[0].priors[0].bounds
    jacobian = sum(np.log(np.abs(x - end)) for end in bounds if np.isfinite(end))
    in_stan = with_prior.log_density(points[0]) - flat.log_density(points[1]) - jacobian
    assert np.ptp(in_stan - law.in_scipy(*arguments).logpdf(x)) < 1e-9
    assert np.ptp(in_stan - law.log_kernel(x, *arguments)) < 1e-9


def test_a_prior_applies_to_the_intercept_as_it_is_reported():
    data = pd.DataFrame({"x": np.arange(2000, 2006), "y": [0.3, 1.2, 0.7, 2.1, 1.4, 2.2]})
    priors = {"Intercept": "normal(0, 1)", "b": "normal(0, 1)"}
    drawn = fs.Model("y ~ x", data, priors=priors).prior_draws(4000, seed=1)["Intercept"]
    assert stats.kstest(drawn, "norm").pvalue > 0.01
    # Weights this small leave only the prior.
    sampled = quick_fit("y | weights(1e-14) ~ x", data, priors=priors).summary().loc["Intercept"]
    assert sampled["mean"] == pytest.approx(0, abs=0.08)
    assert sampled["sd"] == pytest.approx(1, abs=0.08)


def test_the_default_intercept_prior_sits_at_the_means():
    model = fs.Model("y ~ year", DATA)
    at_means = model.prior_predict({"year": DATA.year.mean()}, "mean", draws=4000, seed=1)
    law = stats.t(3, DATA.y.mean(), 2.5 * DATA.y.std(ddof=0))
    assert stats.kstest(at_means.to_numpy().ravel(), law.cdf).pvalue > 0.01


def test_lkj_draws():
    draws = fs.Model("y ~ (x + z|g)", DATA, priors={"cor": "lkj(3)"}).prior_draws(4000, seed=1)
    for _, values in draws.filter(like="cor(").items():
        assert stats.kstest(values, stats.beta(3.5, 3.5, -1, 2).cdf).pvalue > 0.001


def test_a_rare_dummy_keeps_prior_predictions_finite():
    data = {"y": np.random.default_rng(1).poisson(2, 1000), "rare": np.arange(1000) < 2}
    draws = fs.Model("y ~ rare", data, "poisson").prior_predict(seed=1)
    assert np.isfinite(draws).all()
    assert np.quantile(draws[..., 0], 0.9) < 1000


@pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")
@pytest.mark.parametrize("x", [DATA.x - DATA.x.mean(), 0.0, 0.1, 7.0])
@pytest.mark.parametrize("y", [DATA.y, 3.3])
def test_default_scales_are_finite_and_positive(x, y):
    data = fs.Model("y ~ x + z + (x|g)", DATA.assign(x=x, y=y)).stan_data()
    scales = np.hstack([value for name, value in data.items() if name.endswith("_scale")])
    assert np.all((scales > 1e-3) & (scales < 1e4))


def test_units_only_rescale_the_answer():
    formula = "y ~ x + offset(z) + (x|g)"
    rescaled = DATA.assign(x=DATA.x / 1000, y=DATA.y * 50 + 300, z=DATA.z * 50 - 7)
    one, other = (fs.Model(formula, d).prior_predict(draws=20, seed=1) for d in (DATA, rescaled))
    np.testing.assert_allclose(other, one * 50 + 300, rtol=1e-9)
    formula = "count ~ x + offset(log(w))"
    one, other = (
        fs.Model(formula, d, "poisson").prior_predict(kind="mean", draws=20, seed=1)
        for d in (DATA, DATA.assign(w=DATA.w * 365, x=DATA.x * 12 + 5))
    )
    np.testing.assert_allclose(other, one, rtol=1e-9)


@pytest.mark.parametrize("formula", ["y ~ year * f", "y ~ 0 + f + year", "y ~ year + I(year^2)"])
def test_defaults_leave_room_for_uncentred_and_correlated_columns(formula):
    data = catalogue.make_data(600)
    data["y"] = 1000 + data.z + (data.year - 2002) ** 2 + (data.f == "lo") * (data.year - 2002)
    fit = quick_fit(formula, data)
    least_squares = np.linalg.lstsq(fit.model.design, data.y, rcond=1e-16)[0]
    summary = fit.summary()[:-1]
    assert np.abs((summary["mean"] - least_squares) / summary["sd"]).max() < 0.25
