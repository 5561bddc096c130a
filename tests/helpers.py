import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import formulastan as fs
from formulastan.fitting.sampling import Run
from formulastan.posterior.loo import relative_ess
from formulastan.posterior.psis import leave_one_out
from formulastan.posterior.simulation import prior_draws, stated_draw

ROOT = Path(__file__).parents[1]
TEST_DATA = ROOT / "tests" / "data"


def example_data(name):
    return pd.read_csv(ROOT / "examples" / "data" / f"{name}.csv")


def quick_fit(formula, data, family=None, **options):
    """A real fit that needs no compiler."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.FormulaStanWarning)
        defaults = {"engine": "stanli", "seed": 1, "progress": False}
        return fs.fit(formula, data, family, **defaults | options)


def short_fit(formula, data, family=None, **options):
    return quick_fit(formula, data, family, **{"draws": 100, "chains": 2} | options)


def prior_as_fit(model, draws=200):
    """Prior draws where a test needs many groups' effects, and no posterior."""
    return fs.Fit(model, Run(prior_draws(model._spec, draws, 1), None, "", ""), {})


def at_values(model, values, draws=1):
    """A fit whose every draw has these values."""
    posterior = stated_draw(model._spec, values, 1).take(np.zeros(draws, int))
    return fs.Fit(model, Run(posterior, None, "", ""), {})


def conditional_loo(fit):
    """With no effects integrated out, as brms has it: each row's elpd, Pareto k and full fit."""
    by_row = fit.log_likelihood().values.reshape(fit._draws.count, -1).T
    return leave_one_out(by_row, relative_ess(fit._draws))


def assert_agrees(row, mean, sd, reference_error=0.0):
    """Within four Monte Carlo errors. An sd's error is about sd / sqrt(ESS), kurtosis allowing."""
    ess = min(row["ess_bulk"], row["ess_tail"])
    error = np.hypot(row["sd"] / np.sqrt(ess), reference_error)
    assert abs(row["mean"] - mean) < 4 * error, (row.name, "mean", row["mean"], mean)
    assert abs(row["sd"] - sd) < 5 * error, (row.name, "sd", row["sd"], sd)


def assert_as_on_record(text, name):
    """After a deliberate change, run with UPDATE_SNAPSHOTS=1 and read the diff."""
    path = ROOT / "tests" / "snapshots" / name
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
