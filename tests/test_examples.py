"""The examples run on real CmdStan, and their numbers agree with closed forms and with R."""

import json
import runpy

import numpy as np
import pytest
from scipy import optimize, special, stats

from tests.helpers import ROOT, TEST_DATA, assert_agrees

pytestmark = pytest.mark.filterwarnings("error::formulastan.FormulaStanWarning")


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(name):
        monkeypatch.chdir(tmp_path)
        results = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        assert list(tmp_path.glob("*.png"))
        return results

    return run


def moments(values, log_density):
    weights = special.softmax(log_density)
    mean = (weights * values).sum()
    return mean, np.sqrt((weights * (values - mean) ** 2).sum())


def test_tour(run):
    found = run("tour")
    mu, sigma = np.meshgrid(np.linspace(2, 8, 300), np.linspace(0.5, 5, 300))
    density = stats.norm(mu, sigma).logpdf(found["heights"]["y"][:, None, None]).sum(axis=0)
    density += stats.norm(0, 10).logpdf(mu) - 0.1 * sigma
    assert_agrees(found["mean"].summary().loc["Intercept"], *moments(mu, density))
    assert_agrees(found["mean"].summary().loc["sigma"], *moments(sigma, density))

    log_rate = np.linspace(0, 3, 3000)
    density = stats.poisson(np.exp(log_rate)).logpmf(found["counts"]["y"][:, None]).sum(axis=0)
    density += stats.norm(1, 2).logpdf(log_rate)
    rate = found["poisson"].summary().loc["Intercept"]
    rate.update(found["rate"])
    assert_agrees(rate, *moments(np.exp(log_rate), density))

    blocks = [
        "data",
        "transformed data",
        "parameters",
        "transformed parameters",
        "model",
        "generated quantities",
    ]
    lines = found["line"].model.stan_code().splitlines()
    assert [line[:-2] for line in lines if line[:1].isalpha()] == blocks


def test_regression(run):
    found = run("regression")
    for fit, data in ((found["simple"], found["few"]), (found["multiple"], found["many"])):
        x = fit.model.design.to_numpy()
        estimates, (squares,), *_ = np.linalg.lstsq(x, data["y"])
        df = len(x) - x.shape[1] - 1  # a flat prior on sigma costs one more
        sds = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / (df - 2))
        summary = fit.summary()
        for label, mean, sd in zip(fit.model.design, estimates, sds, strict=True):
            assert_agrees(summary.loc[label], mean, sd)
        mean = np.sqrt(squares / 2) * np.exp(
            special.gammaln((df - 1) / 2) - special.gammaln(df / 2)
        )
        assert_agrees(summary.loc["sigma"], mean, np.sqrt(squares / (df - 2) - mean**2))


def test_prediction_intervals(run):
    found = run("prediction_intervals")
    summary = found["fit"].summary()
    published = {"Intercept": (8.766, 1.158), "x": (0.827, 0.023), "sigma": (7.027, 0.158)}
    for label, (mean, sd) in published.items():
        assert_agrees(summary.loc[label], mean, sd, np.hypot(sd / np.sqrt(2000), 0.0003))
    from_lm = {
        10: (17.03, 3.13, 30.93),
        30: (33.57, 19.75, 47.38),
        50: (50.10, 36.32, 63.89),
        70: (66.64, 52.82, 80.45),
        90: (83.17, 69.26, 97.08),
    }
    for x, (mean, *ends) in from_lm.items():
        assert found["intervals"].loc[x, "mean"] == pytest.approx(mean, abs=0.06)
        # A 2.5% quantile of 4,000 draws with sd 7 has a standard error of 0.3.
        np.testing.assert_allclose(found["intervals"].loc[x, ["lower", "upper"]], ends, atol=1.2)
    widths = found["fanned"]["upper"] - found["fanned"]["lower"]
    assert min(widths[10], widths[90]) > 1.4 * widths[50]


@pytest.mark.slow
def test_career(run):
    found = run("career")
    x, chosen = found["income"], np.eye(3)[found["career"] - 1]

    def log_density(b):
        scores = np.stack(
            [b[..., [0]] + b[..., [1]] * x, b[..., [2]] + b[..., [3]] * x, 0 * b[..., [0]] * x], -1
        )
        return (special.log_softmax(scores, -1) * chosen).sum((-1, -2)) - (b**2).sum(-1) / 50

    # The exact posterior, by importance sampling around its mode.
    mode = optimize.minimize(lambda b: -log_density(b), np.zeros(4))
    proposal = stats.multivariate_t(mode.x, 1.2 * mode.hess_inv, df=8, seed=1)
    points = proposal.rvs(12_000)
    weights = log_density(points) - proposal.logpdf(points)
    summary = found["fit"].summary()
    truth = {
        "Intercept[1]": -0.94,
        "family_income[1]": -4.16,
        "Intercept[2]": -0.40,
        "family_income[2]": -1.84,
    }
    for values, (label, simulated) in zip(points.T, truth.items(), strict=True):
        mean, sd = moments(values, weights)
        assert_agrees(summary.loc[label], mean, sd, sd / np.sqrt(5000))
        assert abs(mean - simulated) < 3 * sd


@pytest.mark.slow
def test_radon(run):
    found = run("radon")
    fits, errors = found["fits"], found["errors"]
    reference = json.loads((TEST_DATA / "posteriors.json").read_text())["radon_independent"]
    summary = fits["partially pooled"].summary()
    for label, theirs in reference["parameters"].items():
        assert_agrees(summary.loc[label], theirs["mean"], theirs["sd"], theirs["mcse"])
    assert_agrees(fits["unpooled"].summary().loc["county[CASS]:floor"], 0, 100)
    assert errors["rmse"].idxmin() in ("partially pooled", "correlated")
    assert errors["elpd"].idxmin() == "unpooled"
