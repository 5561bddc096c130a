"""Series are left out whole, against the multivariate normal that they follow."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import formulastan as fs
from formulastan.posterior.units import Units
from tests import catalogue
from tests.helpers import at_values, prior_as_fit, quick_fit

DATA = catalogue.DATA.sample(frac=1, random_state=1).assign(t=lambda d: d.id // 5 + d.id // 30)
PRIORS = {"Intercept": "normal(0, 2)", "sd": "normal(0.7, 0.0001)"}
PRIORS |= {"ar": "normal(0.6, 0.0001)", "sigma": "normal(1.5, 0.0001)"}


def same(column):
    return DATA[column].to_numpy()[:, None] == DATA[column].to_numpy()


def serial_covariance():
    gaps = np.abs(DATA.t.to_numpy()[:, None] - DATA.t.to_numpy())
    return same("g") * 1.5**2 / (1 - 0.6**2) * 0.6**gaps


def log_density(covariance, rows):
    return stats.multivariate_normal(cov=covariance[np.ix_(rows, rows)]).logpdf(DATA.y[rows])


def test_a_series_own_effects_are_integrated():
    values = {"sd(x|g)": 0.7, "sd(Intercept|g:h)": 0.4, "ar": 0.6, "sigma": 1.5}
    model = fs.Model("y ~ 0 + (0 + x|g) + (1|g:h) + ar(t, g)", DATA)
    posterior = replace(at_values(model, values, 3)._draws, spec=model._spec)
    codes, found = pd.factorize(DATA.g)[0], np.zeros(5)
    for batch, likelihoods in Units.of(model._spec, codes).map(posterior, np.asarray):
        found[batch] = likelihoods[:, 0]
    covariance = serial_covariance() + 0.7**2 * np.outer(DATA.x, DATA.x) + 0.4**2 * same("h")
    expected = [log_density(covariance, codes == unit) for unit in range(5)]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("optimize", [True, False])
def test_loo_folds_and_evidence(optimize):
    fit = quick_fit("y ~ (1|g) + ar(t, g)", DATA, priors=PRIORS, optimize=optimize)
    covariance = serial_covariance() + 0.7**2 * same("g") + 2**2
    whole = log_density(covariance, DATA.g.notna())
    expected = [whole - log_density(covariance, DATA.g != level) for level in "abcde"]
    np.testing.assert_allclose(fit.loo("g").elpd_i, expected, atol=0.06)
    assert fit.log_evidence()["log_evidence"] == pytest.approx(whole, abs=0.05)
    alone = [
        log_density(covariance, (DATA.g != row.g) | (DATA.id == row.id))
        - log_density(covariance, DATA.g != row.g)
        for row in DATA.itertuples()
    ]
    np.testing.assert_allclose(fit.kfold(5, "g").elpd_i, alone, atol=0.08)


def test_series_are_not_split():
    fit = prior_as_fit(fs.Model("y ~ ar(t, g)", DATA))
    for split in (fit.loo, lambda: fit.kfold(2), lambda: fit.loo(DATA.h)):
        with pytest.raises(fs.OptionError, match="Leave out whole series"):
            split()
