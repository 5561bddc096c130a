"""Diagnostics, comparison, hypotheses and effects, against ArviZ and closed forms."""

import concurrent.futures

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import formulastan as fs
from formulastan.families.base import FAMILIES
from formulastan.formula.changes import changed
from formulastan.posterior.convergence import convergence
from formulastan.posterior.loo import relative_ess
from tests import catalogue
from tests.catalogue import DATA
from tests.helpers import example_data, quick_fit, short_fit

pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")


@pytest.fixture(scope="module")
def line():
    return quick_fit("y ~ x + f + (1|g)", DATA)


@pytest.fixture(scope="module")
def logistic():
    return quick_fit("hit ~ x * f + z", DATA)


def test_convergence_equals_arviz():
    from arviz_stats.base import array_stats
    from scipy.signal import lfilter

    noise = np.random.default_rng(1).normal(size=(4, 501))
    draws = np.array([lfilter([1], [1, -rho], noise) for rho in (-0.7, 0, 0.5, 0.95, 0.999)])
    draws = np.r_[draws, np.round(draws[2:3], 1), draws[2:3] + np.arange(4)[:, None]]
    bulk, tail, r_hat = convergence(draws).T
    np.testing.assert_allclose(bulk, array_stats.ess(draws), rtol=1e-9)
    np.testing.assert_allclose(
        tail, array_stats.ess(draws, method="tail", prob=(0.05, 0.95)), rtol=1e-9
    )
    np.testing.assert_allclose(r_hat, array_stats.rhat(draws), rtol=1e-4)


def test_summary_and_idata(line):
    import arviz_stats

    summary, posterior = line.summary(prob=0.9, groups=True), line.idata["posterior"]
    assert list(summary) == ["mean", "sd", "lower", "upper", "ess_bulk", "ess_tail", "r_hat"]
    assert list(line.summary().index) == [
        "Intercept",
        "x",
        "f[lo]",
        "f[mid]",
        "sd(Intercept|g)",
        "sigma",
    ]
    effect = posterior["Intercept|g"].sel(g="c")
    assert effect.dims == ("chain", "draw")
    expected = [effect.mean(), effect.std(ddof=1), *effect.quantile([0.05, 0.95])]
    np.testing.assert_allclose(summary.loc["Intercept|g[c]"].iloc[:4], np.array(expected))
    assert set(arviz_stats.summary(line.idata).index) == set(summary.index)
    assert line.idata["sample_stats"]["diverging"].dtype == bool
    assert line.draws().loc[(2, 17), "x"] == posterior["x"].sel(chain=2, draw=17)


def test_a_bad_run_is_repeated_once_and_says_so():
    schools = example_data("eight_schools")
    # A scale that the data cannot see, over a coefficient that they can: a funnel in any form.
    formula = "y | se(s) ~ a * exp(c) + d * exp(-c); a + c + d ~ 1"
    priors = dict.fromkeys(["a_Intercept", "d_Intercept"], "normal(0, 5)") | {
        "c_Intercept": "normal(0, 4)"
    }
    model = fs.Model(formula, schools, "gaussian", priors=priors)
    with pytest.warns(fs.FormulaStanWarning, match=r"(?s)Do not rely.*_Intercept.*Try"):
        fit = model.fit(engine="stanli", seed=1, progress=False)
    assert "divergences" in fit.diagnostics.repeated
    assert "so it was repeated" in str(fit)
    assert model.fit(engine="stanli", seed=1, adapt_delta=0.8).diagnostics.repeated is None


def test_loo_equals_arviz(line):
    import arviz_stats

    tree = line.idata.copy()
    tree["log_likelihood"] = line.log_likelihood().to_dataset()
    theirs, ours = arviz_stats.loo(tree, pointwise=True, reff=relative_ess(line._draws)), line.loo()
    kept = theirs.pareto_k.values <= ours.good_k  # the others get a second try, which ArviZ lacks
    assert kept.mean() > 0.9
    np.testing.assert_allclose(ours.elpd_i[kept], theirs.elpd_i[kept], rtol=1e-8)
    np.testing.assert_allclose(ours.pareto_k[kept], theirs.pareto_k[kept], atol=1e-8)
    se = np.sqrt(len(DATA) * ours.elpd_i.var(ddof=1))  # as in R
    expected = [ours.elpd_i.sum(), se, theirs.elpd + theirs.p]
    np.testing.assert_allclose([ours.elpd, ours.se, ours.elpd + ours.p], expected, rtol=1e-8)
    assert "elpd_loo" in str(ours)


def exact_scores(data, folds):
    """Of `y ~ 0 + x; sigma = 1` with a standard normal prior."""
    scores = pd.Series(0.0, data.index)
    for fold in np.unique(folds):
        train, test = data[folds != fold], data[folds == fold]
        variance = 1 / (1 + (train.w * train.x**2).sum())
        b = stats.norm(variance * (train.w * train.x * train.y).sum(), np.sqrt(variance))
        grid = b.ppf((np.arange(2000) + 0.5) / 2000)[:, None]
        densities = stats.norm(grid * test.x.values).logpdf(test.y) * test.w.values
        scores[test.index] = special.logsumexp(densities, axis=0) - np.log(2000)
    return scores


def test_loo_and_kfold_equal_exact_refits():
    fit = quick_fit("y | weights(w) ~ 0 + x; sigma = 1", DATA, priors={"x": "normal(0, 1)"})
    assert fit.loo().elpd == pytest.approx(exact_scores(DATA, DATA.id).sum(), abs=0.4)
    result = fit.kfold(4)
    folds = result.elpd_i["fold"].to_numpy()
    assert np.bincount(folds).tolist() == [0, 10, 10, 10, 10]
    assert result.elpd == pytest.approx(exact_scores(DATA, folds).sum(), abs=0.4)
    with concurrent.futures.ProcessPoolExecutor(2) as executor:
        assert fit.kfold(4, executor=executor).elpd == result.elpd


def test_kfold_leaves_out_whole_groups(line):
    by_group = line.kfold(5, by="g")
    assert pd.Series(by_group.elpd_i["fold"]).groupby(DATA.g).nunique().max() == 1
    refit = line.update(data=DATA[DATA.g != "a"])
    expected = refit.prediction_error(DATA[DATA.g == "a"])["elpd"]
    assert by_group.elpd_i[(DATA.g == "a").values].sum() == pytest.approx(expected, abs=1)
    with pytest.raises(fs.OptionError, match="from 2 to the 5 groups"):
        line.kfold(by="g")


def test_loo_is_on_the_original_rows():
    fit = quick_fit("hit ~ I(x > 0)", DATA)
    assert "collapsed" in fit.stan_code()
    assert fit.loo().n_data_points == 40
    assert fit.loo().elpd == pytest.approx(fit.update(optimize=False).loo().elpd, abs=0.25)


def test_compare(line):
    table = fs.compare({"none": line.update("y ~ 1"), "full": line})
    assert list(table.index) == ["full", "none"]
    assert table.loc["full", "elpd"] == pytest.approx(line.loo().elpd)
    for other, message in [
        (line.update(data=DATA[1:]), "different rows"),
        (line.update("I(y / 2) ~ x"), "different responses"),
        (line.update("y | weights(w) ~ x", DATA), "different responses"),
    ]:
        with pytest.raises(fs.DataError, match=message):
            fs.compare({"a": line, "b": other})
    counts = {family: short_fit("count ~ x", DATA, family) for family in ("poisson", "gaussian")}
    with pytest.raises(fs.DataError, match="probabilities and the other densities"):
        fs.compare(counts)


def test_r2_and_held_out_error(line):
    means = line.predict_draws(kind="mean")
    explained, left = means.var("row"), (means - DATA.y.values).var("row")
    assert line.r2().loc["R2", "mean"] == pytest.approx(
        float((explained / (explained + left)).mean())
    )
    new = catalogue.make_data(30, seed=5)
    errors, table = line.prediction_error(new), line.predict(new)
    assert errors["rmse"] == pytest.approx(np.sqrt(((table["mean"] - new.y) ** 2).mean()))
    assert errors["coverage"] == pytest.approx(new.y.between(table.lower, table.upper).mean())
    density = np.exp(line.log_likelihood(new)).mean(["chain", "draw"])
    assert errors["elpd"] == pytest.approx(float(np.log(density).sum()))


def test_prior_sensitivity():
    calm = quick_fit("y ~ x", DATA)
    assert (calm.prior_sensitivity()["diagnosis"] == "").all()
    table = calm.update(priors={"x": "normal(-1, 0.2)"}).prior_sensitivity()
    assert table.loc["x", "diagnosis"] == "prior and data conflict"


def test_hypotheses(line):
    draws = line.draws(groups=True)
    share = draws["sd(Intercept|g)"] ** 2 / (draws["sd(Intercept|g)"] ** 2 + draws["sigma"] ** 2)
    texts = [
        "f[lo] < f[mid]",
        "sd(Intercept|g)^2 / (sd(Intercept|g)^2 + sigma^2)",
        "Intercept + Intercept|g[a] > 1 & exp(x) >= 2",
        "x = 1",
    ]
    table = line.hypothesis(texts)
    difference = draws["f[lo]"] - draws["f[mid]"]
    np.testing.assert_allclose(
        table["mean"].iloc[[0, 1, 3]], [difference.mean(), share.mean(), draws.x.mean() - 1]
    )
    both = (draws["Intercept"] + draws["Intercept|g[a]"] > 1) & (np.exp(draws.x) >= 2)
    np.testing.assert_allclose(
        table["probability"], [(difference < 0).mean(), np.nan, both.mean(), np.nan]
    )
    for text, message in [
        ("sigam > 0", "Did you mean 'sigma'"),
        ("0 < x < 1", "Join"),
        ("1 > 0", "no parameter"),
    ]:
        with pytest.raises(fs.FormulaError, match=message):
            line.hypothesis(text)


@given(
    st.lists(
        st.sampled_from([*"x<>=&|!()-*^,`1 ", "f[lo]", "sigma", "log", "'a'", "poly", "c"]),
        max_size=7,
    )
)
def test_any_text_gives_an_answer_or_our_error(line, words):
    try:
        assert len(line.hypothesis("".join(words))) == 1
    except fs.FormulaStanError as error:
        assert str(error)


def logistic_parts(fit, f=DATA.f, x=DATA.x, z=DATA.z):
    d = {label: values.to_numpy()[:, None] for label, values in fit.draws().items()}
    lo, mid, x, z = (np.asarray(v) for v in (np.equal(f, "lo"), np.equal(f, "mid"), x, z))
    slope = d["x"] + d["x:f[lo]"] * lo + d["x:f[mid]"] * mid
    return special.expit(
        d["Intercept"] + slope * x + d["f[lo]"] * lo + d["f[mid]"] * mid + d["z"] * z
    ), slope


def assert_summarises(row, draws):
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.025, 0.975])]
    np.testing.assert_allclose(
        row[["mean", "sd", "lower", "upper"]].astype(float), expected, rtol=1e-6
    )


def test_predictions_over_a_grid(logistic):
    table = logistic.effects({"x": [0, 1]}, by="f")
    assert table[["x", "f"]].values.tolist() == [
        [x, f] for x in (0, 1) for f in ("hi", "lo", "mid")
    ]
    assert_summarises(table.iloc[4], logistic_parts(logistic, "lo", 1, DATA.z.mean())[0])
    assert logistic.effects("x")["x"].iloc[[0, -1]].tolist() == [DATA.x.min(), DATA.x.max()]


def test_contrasts_and_slopes(logistic):
    contrasts = logistic.effects(["f", "x"], "contrast")
    assert contrasts["contrast"].tolist() == ["lo - hi", "mid - hi", "+1"]
    change = logistic_parts(logistic, "mid")[0] - logistic_parts(logistic, "hi")[0]
    assert_summarises(contrasts.iloc[1], change.mean(axis=1))
    p, slope = logistic_parts(logistic)
    assert_summarises(
        contrasts.iloc[2], (logistic_parts(logistic, x=DATA.x + 1)[0] - p).mean(axis=1)
    )
    assert_summarises(logistic.effects("x", "slope").iloc[0], (p * (1 - p) * slope).mean(axis=1))
    by_level = logistic.effects("x", "slope", by="f").set_index("f")
    assert_summarises(by_level.loc["lo"], (p * (1 - p) * slope)[:, DATA.f == "lo"].mean(axis=1))
    p, slope = logistic_parts(logistic, x=2)
    assert_summarises(
        logistic.effects("x", "slope", at={"x": 2}).iloc[0], (p * (1 - p) * slope).mean(axis=1)
    )
    with pytest.raises(fs.OptionError, match='kind="contrast"'):
        logistic.effects("f", "slope")


def test_group_effects(line):
    draws = line.draws(groups=True)
    assert_summarises(line.group_effects("g").loc["Intercept", "b"], draws["Intercept|g[b]"])
    total = draws["Intercept"] + draws["Intercept|g[b]"]
    assert_summarises(line.group_effects("g", total=True).loc["Intercept", "b"], total)
    at = {"x": 0, "f": "hi"}
    assert_summarises(line.effects({"g": "b"}, at=at).iloc[0], total)
    assert_summarises(line.effects(at).iloc[0], draws["Intercept"])


def test_update(line):
    changed = line.update(priors={"x": "normal(5, 0.01)"}).update("y ~ x", priors={"sigma": "flat"})
    assert changed.model.priors["default"].tolist() == [True, False, False]
    assert changed.summary().loc["x", "mean"] == pytest.approx(5, abs=0.01)
    assert changed.update(priors={"x": None}).model.priors.loc["x", "default"]
    assert line.update().draws().equals(line.draws())


@pytest.mark.parametrize(
    "earlier, change, expected",
    [
        ("y ~ x + (x|g)", "~ . - (x|g) + (1|g)", "y ~ x + (1 | g)"),
        ("y ~ x * z", ". ~ . - x:z", "y ~ x * z - x:z"),
        ("y ~ x + x * z", "~ . - x", "y ~ x + x * z - x"),
        ("y ~ x", "~ . - x", "y ~ 1"),
        ("y ~ .", "~ . - z - 1", "y ~ . - z - 1"),
        ("log(y) ~ x; sigma ~ x", "~ z", "log(y) ~ z; sigma ~ x"),
        ("y ~ x; sigma ~ x; nu = 4", "~ .; sigma ~ z", "y ~ x; sigma ~ z; nu = 4"),
        ("y ~ x * z + (1|g)", "log(y) ~ .", "log(y) ~ x * z + (1 | g)"),
        ("y ~ x; sigma ~ x", "z ~ x", "z ~ x"),
    ],
)
def test_a_formula_as_a_change(earlier, change, expected):
    assert changed(earlier, change, ["x", "z"]) == expected


@pytest.mark.parametrize("change, message", [("~ . - (1|g)", "no such term"), ("~ z * .", "first")])
def test_a_change_that_cannot_be_made(change, message):
    with pytest.raises(fs.FormulaError, match=message):
        changed("y ~ x + (x|g)", change, ["x"])


def test_update_drops_only_the_earlier_priors_that_are_left_over():
    fit = short_fit("y ~ x + (x|g)", DATA, priors={"cor": "lkj(3)", "sd": "exponential(2)"})
    with pytest.warns(fs.FormulaStanWarning, match="prior for 'cor'"):
        simpler = fit.update("~ . - (x|g) + (1|g)")
    assert simpler.model.priors.loc["sd(Intercept|g)", "prior"] == "exponential(2)"
    with pytest.raises(fs.PriorError, match="'cor' matches no parameter"):
        fit.update("y ~ x + (1|g)", priors={"cor": "lkj(3)"})
    with pytest.raises(fs.FormulaError, match="kept only x, g, y"):
        fit.update("~ . + z")


def test_bands_for_new_observations():
    fit = short_fit("y ~ x", DATA, draws=1000)
    band = fit.plot_effects({"x": [0, 1]}, kind="response").axes[0].collections[0]
    heights, expected = band.get_paths()[0].vertices[:, 1], fit.predict({"x": [0, 1]})
    assert (heights.min(), heights.max()) == (expected["lower"].min(), expected["upper"].max())


def test_simulate_needs_no_response():
    model = fs.Model("f ~ x", DATA)
    values = {"Intercept[lo]": 1, "x[lo]": 0, "Intercept[mid]": -1, "x[mid]": 0}
    simulated = model.simulate(values, {"x": np.zeros(20_000)}, seed=1)
    shares = simulated["f"].value_counts(normalize=True, sort=False)
    np.testing.assert_allclose(shares, special.softmax([0, 1, -1]), atol=0.012)
    with pytest.raises(fs.OptionError, match=r"Give a value for 'x\[lo\]'"):
        model.simulate({"Intercept[lo]": 1})
    with pytest.raises(fs.OptionError, match="sigma cannot"):
        fs.Model("y ~ 1", DATA).simulate({"Intercept": 0, "sigma": -1})


def test_an_edited_program():
    model = fs.Model("y ~ x", DATA)
    code, options = model.stan_code(), {"engine": "stanli", "seed": 1}
    tighter = model.fit(
        stan_code=code.replace("student_t(b_df, b_location, b_scale)", "normal(3, 0.01)"), **options
    )
    assert tighter.predict({"x": 100}, "mean")["mean"].iloc[0] == pytest.approx(300, abs=3)
    with pytest.raises(fs.OptionError, match="would ignore the edits"):
        tighter.update()
    robust = code.replace(
        "y ~ normal(mu, sigma);", "y ~ student_t(df, mu, sigma); df ~ gamma(2, 0.1);"
    )
    fit = model.fit(
        stan_code=robust.replace("\nparameters {", "\nparameters { real<lower=1> df;"), **options
    )
    assert list(fit.summary().index) == ["Intercept", "x", "sigma", "df"]
    assert "edited by hand" in str(fit)
    assert len(fit.plot_intervals().axes) == 1
    for action in (fit.predict, fit.loo, fit.plot_check, fit.r2, lambda: fit.effects("x")):
        with pytest.raises(fs.OptionError, match="edited beyond its priors"):
            action()


EVERYTHING = [f"{name} grouped" for name in FAMILIES] + [
    "gaussian all terms",
    "binomial all terms",
    *catalogue.CURVES,
    "cbind",
    "non-linear",
    "transforms",
]


@pytest.mark.parametrize("name", EVERYTHING)
def test_everything_works_for_every_family(name, tmp_path):
    import matplotlib.pyplot as plt

    formula, family, options = catalogue.CASES[name]
    fit = short_fit(formula, DATA, family, adapt_delta=0.8, **options)
    fit.save(tmp_path / "fit.nc")
    assert fs.load(tmp_path / "fit.nc").predict(DATA[:3]).equals(fit.predict(DATA[:3]))
    assert np.isfinite(fit.loo({"autoregression": "h", "series in groups": "g"}.get(name)).elpd)
    assert 0 < fit.r2().loc["R2", "mean"] < 1
    errors = fit.prediction_error(DATA[:9])
    assert np.isfinite(errors[["elpd"]] if "cens(" in formula else errors).all()
    assert len(fit.prior_sensitivity()) == len(fit.summary())
    for kind in ("prediction", "contrast", "slope"):
        assert np.isfinite(fit.effects("x", kind)[["mean", "lower"]].to_numpy()).all()
    assert fit.model.prior_predict(DATA[:2], "link", draws=5, seed=1).shape[:3] == (1, 5, 2)
    assert fit.model.family in fit.model.equations()
    for figure in (
        fit.plot_check(),
        fit.plot_effects("x"),
        fit.plot_predictions(DATA[:3], style="violins"),
    ):
        assert figure.axes[0].has_data()
        plt.close(figure)
