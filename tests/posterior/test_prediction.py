"""Predicting new rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import formulastan as fs
from formulastan.families.base import FAMILIES
from formulastan.posterior.prediction import Prediction
from tests import catalogue
from tests.catalogue import DATA
from tests.helpers import prior_as_fit, quick_fit, short_fit


@pytest.fixture(scope="module")
def grouped():
    return quick_fit("y ~ x + hit + f + (x|g) + (1|year)", DATA)


@pytest.mark.parametrize(
    "term", ["poly(x, 2)", "scale(x)", "bs(x, df = 4)", "ns(x, 2)", "I(x - mean(x))"]
)
def test_transforms_remember_the_training_rows(term):
    fit = short_fit(f"y ~ {term}", {"x": np.arange(1, 9), "y": DATA.y[:8]})
    new = fit.predict_draws({"x": [2, 3, 4]}, "mean")
    np.testing.assert_allclose(new, fit.predict_draws(kind="mean")[..., 1:4])


@pytest.mark.parametrize("name", catalogue.STRUCTURES)
def test_a_subset_encodes_as_in_the_whole(name):
    spec, rows = catalogue.model(name)._spec.responses[0], np.array([31, 4, 17])
    part, whole = spec.encode(DATA.iloc[rows], observed=True), spec.rows.take(rows)
    for ours, theirs in zip(
        [part.values, *part.terms.values()], [whole.values, *whole.terms.values()], strict=True
    ):
        assert ours.keys() == theirs.keys()
        # Only a fitted row has its own true value.
        for key in (key for key in ours if key.split()[-1] not in ("row", "is_fitted")):
            np.testing.assert_allclose(ours[key], theirs[key], atol=1e-12)


@given(st.lists(st.integers(0, 39), min_size=1, max_size=6))
def test_any_rows_predict_as_they_did_in_training(grouped, rows):
    found = grouped.predict(DATA.iloc[rows], "mean")
    pd.testing.assert_frame_equal(found, grouped.predict(kind="mean").iloc[rows])


@pytest.mark.parametrize("name", FAMILIES)
def test_one_new_row_in_every_family(name):
    fit = short_fit(catalogue.CASES[f"{name} grouped"][0], DATA, name, adapt_delta=0.8)
    family = fit.model._spec.responses[0].family
    row = DATA.loc[[7], fit.model._spec.columns(observed=False)]
    width = len(family.categories or "1")
    for kind in ("response", "mean", "link"):
        draws = fit.predict_draws(row, kind)
        has_categories = family.is_multivariate or (
            family.is_one_of_categories
            and (kind == "mean" or (kind == "link" and not family.thresholds))
        )
        assert draws.shape == (2, 100, 1, *[width] * has_categories)
        assert draws.dims[:3] == ("chain", "draw", "row")
        table = fit.predict(row, kind)
        assert np.isfinite(table.to_numpy()).all()
        assert len(table) == (width if has_categories else 1)
        assert set(table.index.get_level_values(0)) == {7}


def test_kinds_and_columns(grouped):
    new = DATA[:3].set_axis(list("abc"))
    draws = grouped.draws(groups=True)
    by_hand = (
        draws["Intercept"]
        + (draws["x"] + draws["x|g[a]"]) * DATA.x[0]
        + draws["hit[True]"] * DATA.hit[0]
        + draws["f[lo]"]
        + draws["Intercept|g[a]"]
        + draws["Intercept|year[2000]"]
    )
    np.testing.assert_allclose(
        grouped.predict_draws(new, "mean").sel(row="a").values.ravel(), by_hand
    )
    response, table = grouped.predict_draws(new), grouped.predict(new, prob=0.8)
    assert list(table) == ["mean", "sd", "lower", "upper", "median"]
    assert list(table.index) == list("abc")
    assert table["mean"].iloc[0] == pytest.approx(by_hand.mean())
    np.testing.assert_allclose(
        table[["lower", "upper"]].T, response.quantile([0.1, 0.9], ["chain", "draw"])
    )
    noise = (response.sel(row="a").values.ravel() - by_hand) / draws["sigma"]
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert grouped.predict(new[:0]).shape == (0, 5)


def test_a_transformed_response_is_labelled():
    fit = short_fit("log(amount) ~ x", DATA)
    assert fit.predict().columns.name == fit.predict_draws().name == "log(amount)"


def test_types_are_matched_or_refused(grouped):
    row = DATA[:1].assign(hit=True)
    expected = grouped.predict(row)
    for changed in (
        {"hit": 1},
        {"hit": "TRUE"},
        {"x": repr(float(DATA.x[0]))},
        {"year": "2000"},
        {"year": 2000.0},
    ):
        pd.testing.assert_frame_equal(grouped.predict(row.assign(**changed)), expected)
    for changed, message in [
        ({"x": "high"}, "'x' held numbers in training, but holds text"),
        ({"hit": 2}, "'hit' held booleans in training, but holds numbers"),
        ({"x": np.nan}, "missing.*'x'"),
        ({"g": "A"}, "Spell it 'a'"),
        ({"g": " a"}, "Spell it 'a'"),
        ({"year": "2000.0"}, "Spell it '2000'"),
        ({"f": "low"}, "no training row had.*Did you mean 'lo'"),
    ]:
        with pytest.raises(fs.DataError, match=message):
            grouped.predict(row.assign(**changed))


def test_a_declared_level_that_no_row_has_is_refused():
    data = DATA.assign(f=pd.Categorical(DATA.f, ["none", "lo", "mid", "hi"]))
    with pytest.raises(fs.DataError, match="no training row had"):
        short_fit("y ~ f", data).predict(data[:1].assign(f=pd.Categorical(["none"])))


def test_offsets_and_trials_come_from_the_new_rows():
    fit = short_fit("count ~ offset(log(w)) + (1|g)", DATA, "poisson")
    means = fit.predict({"w": [1, 10], "g": ["a", "a"]}, "mean")["mean"]
    assert means[1] / means[0] == pytest.approx(10)
    with pytest.raises(fs.DataError, match="no column 'w'"):
        fit.predict({"g": ["a"]})
    draws = short_fit("k | trials(n) ~ x", DATA).predict_draws({"x": [0.0], "n": [50]})
    assert 11 < draws.max() <= 50


def test_weights_offsets_and_trials_travel_with_their_rows():
    fit = short_fit("k | trials(n) + weights(w) ~ offset(z)", DATA[:8])
    new, intercept = DATA[8:11], fit.draws()[["Intercept"]].to_numpy()
    expected = (
        stats.binom(new.n, special.expit(intercept + new.z.to_numpy())).logpmf(new.k)
        * new.w.to_numpy()
    )
    np.testing.assert_allclose(fit.log_likelihood(new).values.reshape(-1, 3), expected)


def test_unseen_groups():
    fit = quick_fit("y ~ 1 + (1|g)", DATA)
    new = {"g": ["p", "p", "q", "a"]}
    draws = fit.predict_draws(new, "mean").values.reshape(-1, 4)
    np.testing.assert_array_equal(draws[:, 0], draws[:, 1])
    posterior = fit.draws()
    z = (draws[:, 1:3] - posterior[["Intercept"]].values) / posterior[["sd(Intercept|g)"]].values
    np.testing.assert_allclose(np.cov(z.T), np.eye(2), atol=0.08)
    assert fit.predict(new).equals(fit.predict(new))
    assert fit.predict(new, seed=5).equals(fit.predict(new, seed=5))
    assert not fit.predict(new, seed=5).equals(fit.predict(new))
    np.testing.assert_array_equal(
        fit.predict_draws({"g": ["q"]}, "mean").values.ravel(), draws[:, 2]
    )


def test_an_unseen_group_has_the_fitted_correlation():
    values = {"sd(Intercept|g)": 2, "sd(x|g)": 0.5, "cor(Intercept,x|g)": -0.8, "sigma": 1e-9}
    new = pd.DataFrame({"g": np.repeat(np.arange(3000), 2), "x": [0.0, 1.0] * 3000})
    y = (
        fs.Model("y ~ (1 + x|g)", DATA)
        .simulate(values | {"Intercept": 0}, new, seed=1)
        .y.to_numpy()
    )
    np.testing.assert_allclose(
        np.cov(y[::2], y[1::2] - y[::2]), [[4, -0.8], [-0.8, 0.25]], rtol=0.1
    )


def test_two_blocks_on_one_factor_are_both_used():
    fit = short_fit("y ~ 1 + (1|g) + (0 + f|g)", DATA)
    draws = fit.draws(groups=True)
    expected = draws["Intercept"] + draws["Intercept|g[b]"] + draws["f[mid]|g[b]"]
    np.testing.assert_allclose(
        fit.predict_draws({"g": "b", "f": "mid"}, "link").values.ravel(), expected
    )


def test_without_groups_and_averaged_over_them():
    fit = quick_fit("count ~ x + (x|g) + (1|h)", DATA, "poisson", priors={"sd": "normal(0, 0.5)"})
    d = fit.draws()
    fixed = d["Intercept"] + 2 * d["x"]
    np.testing.assert_allclose(
        fit.predict_draws({"x": 2}, "link", groups=False).values.ravel(), fixed
    )
    a, b = d["sd(Intercept|g)"], 2 * d["sd(x|g)"]
    variance = a**2 + b**2 + 2 * a * b * d["cor(Intercept,x|g)"] + d["sd(Intercept|h)"] ** 2
    averaged = fit.predict_draws({"x": 2}, "mean", groups="average").values.ravel()
    np.testing.assert_allclose(averaged, np.exp(fixed + variance / 2), rtol=1e-8)
    simulated = fit.predict_draws({"x": [2] * 50}, groups="average").values.reshape(-1, 50)
    assert (simulated / averaged[:, None]).mean() == pytest.approx(1, abs=0.02)


def test_averaging_over_correlated_predictors():
    fit = short_fit("amount ~ (1|p|g); sigma ~ (1|p|g)", DATA, "gaussian", link="log")
    d = fit.draws()
    expected = np.exp(d["Intercept"] + d["sd(Intercept|g)"] ** 2 / 2)
    np.testing.assert_allclose(
        fit.predict_draws(DATA[:1], "mean", groups="average").values.ravel(), expected, rtol=1e-4
    )


def test_a_link_that_leaves_the_range_is_refused():
    fit = short_fit("amount ~ x", DATA, "gamma", link="identity")
    with pytest.raises(fs.DataError, match=r"out of its range in 1 row \(index 1\)"):
        fit.predict({"x": [0, 1e6]})


def peak_megabytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_memory_follows_the_job():
    rng = np.random.default_rng(1)
    data = {"y": rng.normal(size=100_000), "g": np.arange(100_000) % 20_000}
    assert peak_megabytes(lambda: fs.Model("y ~ (1|g)", data).stan_code()) < 50
    fit = prior_as_fit(fs.Model("y ~ (1|g)", data), draws=500)
    rows = fit.model._spec.responses[0].encode({"g": [5]}, observed=False)
    assert peak_megabytes(lambda: Prediction(fit._draws, rows, True, 1).table("response", 0.9)) < 1
    assert peak_megabytes(fit.predict) < 100  # all the draws would take 400
