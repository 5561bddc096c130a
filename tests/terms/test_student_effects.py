"""`gr(g, dist = "student")`, against SciPy's Student distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import formulastan as fs
from formulastan.posterior.units import Units
from tests.catalogue import DATA
from tests.helpers import at_values, quick_fit, short_fit

GROUPS = "gr(g, dist = 'student')"
NEW = pd.DataFrame({"g": ["new"]})


def stated(left, df, sd=1.5, draws=1, family=None, **others):
    values = {"Intercept": 1.0, "sd(Intercept|g)": sd, "df(g)": df} | others
    return at_values(fs.Model(f"{left} ~ (1|{GROUPS})", DATA, family), values, draws)


@pytest.mark.parametrize("groups", [True, "average"])
def test_a_new_groups_effect_has_heavy_tails(groups):
    fit = stated("y", df=3, draws=20_000, sigma=1e-6)
    drawn = fit.predict_draws(NEW, groups=groups).values.ravel()
    assert stats.kstest(drawn, stats.t(3, 1, 1.5).cdf).pvalue > 0.01


def test_a_levels_effects_share_their_scale():
    priors = {"df": "normal(4, 0.001)", "sd": "normal(1, 0.001)"}
    model = fs.Model(f"y ~ (x||{GROUPS})", DATA, priors=priors)
    drawn = model.prior_draws(5000, groups=True, seed=1)
    squares = drawn["Intercept|g[a]"] ** 2 + drawn["x|g[a]"] ** 2
    assert stats.kstest(squares / 2, stats.f(2, 4).cdf).pvalue > 0.01
    assert "multi_student_t(df(g), 0, covariance(" in str(model.equations())


@pytest.mark.parametrize("df", [1.2, 3, 300])
def test_a_probability_is_averaged_over_the_tails(df):
    expected = stats.t(df, 1, 1.5).expect(special.expit)
    found = stated("hit", df).predict(NEW, "mean", groups="average")["mean"].item()
    assert found == pytest.approx(expected, abs=2e-4)


def test_a_count_has_no_average_over_them():
    fit = stated("count", 3, draws=1000, family="poisson")
    table = fit.predict(pd.DataFrame({"g": ["a", "new"]}), "mean")
    assert table["mean"].isna().tolist() == [False, True]
    assert table["median"].iloc[1] == pytest.approx(np.e, rel=0.2)
    with pytest.raises(fs.OptionError, match=r"can be infinite.*groups=False"):
        fit.predict(NEW, "mean", groups="average")
    with pytest.raises(fs.OptionError, match="need not have a variance"):
        fit.icc()


@pytest.mark.parametrize("df", [1.2, 4, 40])
def test_a_studys_own_effect_is_integrated_even_if_it_is_an_outlier(df):
    data = pd.DataFrame({"y": [0.1, -1, 3, 6], "s": [0.5, 0.1, 1, 0.3], "g": list("abcd")})
    values = {"Intercept": 0, "sd(Intercept|g)": 0.8, "df(g)": df}
    posterior = at_values(fs.Model(f"y | se(s) ~ (1|{GROUPS})", data), values, 50)._draws
    ((_, found),) = Units.of(posterior.spec).map(posterior, np.asarray)
    u = np.linspace(-12, 14, 20_001)
    heights = stats.norm(u, data.s.to_numpy()[:, None]).pdf(data.y.to_numpy()[:, None])
    expected = np.log(integrate.trapezoid(heights * stats.t(df, 0, 0.8).pdf(u), u))
    np.testing.assert_allclose(found[:, 0], expected, atol=2e-3)


def test_the_evidence_equals_that_on_a_grid():
    data = pd.DataFrame({"y": [0.1, -1, 0.4, 0.2, 5, -0.3], "g": list("abcdef")})
    priors = {"Intercept": "normal(0, 1)", "sd": "normal(0.8, 0.001)", "df": "normal(3, 0.001)"}
    u, means = np.linspace(-9, 12, 1001), np.linspace(-4, 4, 201)
    noise = stats.norm(u + means[:, None, None], 0.5).pdf(data.y.to_numpy()[:, None])
    by_mean = integrate.trapezoid(noise * stats.t(3, 0, 0.8).pdf(u), u).prod(axis=1)
    expected = np.log(integrate.trapezoid(by_mean * stats.norm.pdf(means), means))
    fit = quick_fit(f"y ~ (1|{GROUPS}); sigma = 0.5", data, priors=priors)
    assert fit.log_evidence()["log_evidence"] == pytest.approx(expected, abs=0.05)


def test_it_is_saved_and_loaded(tmp_path):
    fit = short_fit(f"y ~ x + (x|{GROUPS})", DATA)
    fit.save(tmp_path / "fit.nc")
    rows = DATA[:2].assign(g="new")
    pd.testing.assert_frame_equal(fs.load(tmp_path / "fit.nc").predict(rows), fit.predict(rows))
    assert fit.summary().index[-2:].tolist() == ["df(g)", "sigma"]


@pytest.mark.parametrize(
    "formula, message",
    [
        ("y ~ (1|gr(g, dist = 'cauchy'))", 'must be "gaussian" or "student"'),
        ("y ~ (1|gr(g, dist = 'student', cov = A))", "Drop dist or cov"),
        ("y ~ (1|gr(g, 'student'))", "with the names"),
        ("y ~ (1|gr(g/h, dist = 'student'))", "Name one factor"),
        ("y ~ (1|gr(x, dist = 'student'))", "holds fractions"),
        (f"y ~ (1|{GROUPS}) + (0 + x|{GROUPS})", "belong in one block"),
        (f"y ~ (1|p|{GROUPS}); sigma ~ (1|p|g)", "need the same dist"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(fs.FormulaError, match=message):
        fs.Model(formula, DATA)
