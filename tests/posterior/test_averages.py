"""Averages, contrasts and parameters agree with the rows' own draws."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formulastan as fs
from tests import catalogue
from tests.catalogue import DATA
from tests.helpers import prior_as_fit, short_fit

TAME = {"Intercept": "normal(0, 1)", "b": "normal(0, 0.3)", "sd": "normal(0, 0.5)"}


def tame(formula, family=None, data=DATA, draws=50):
    return prior_as_fit(fs.Model(formula, data, family, priors=TAME), draws)


@pytest.fixture(scope="module")
def trials():
    return tame("k | trials(n) ~ f * x + (1|g)")


@settings(max_examples=25)
@given(
    st.sampled_from(["f * h + z", "f + I((f == 'lo') * x) + h:z", "f + s(x, by = f, k = 4)", "x"]),
    st.sampled_from(["(1|h)", "(f|g)", "(x|f)", "(1|f:g)"]),
    st.sampled_from(["gaussian", "poisson"]),
    st.sampled_from([None, "h"]),
)
def test_an_average_is_that_of_the_rows_with_the_level_set(right, grouped, family, by):
    fit = tame(f"count ~ f + h + {right} + {grouped}", family)
    found = fit.effects_draws("f", "average", by=by, groups=True, over=DATA, weights="w")
    for row in found.transpose("row", ...):
        rows = DATA[DATA.h == row["h"].item()] if by else DATA
        draws = fit.predict_draws(rows.assign(f=row["f"].item()), "mean")
        np.testing.assert_allclose(row, np.average(draws, -1, rows.w), rtol=1e-9, atol=1e-9)


def test_the_draws_are_those_behind_the_table():
    fit = short_fit("rank ~ f + x + (1|g)", DATA)
    for arguments, options in [
        (("f", "contrast"), {"pairs": "all", "compare": "odds_ratio", "over": "balanced"}),
        ((["x", "f"],), {}),
        (("x", "slope"), {"by": "f", "scale": "link"}),
    ]:
        table, draws = (f(*arguments, **options) for f in (fit.effects, fit.effects_draws))
        assert draws.dims == ("chain", "draw", "row")
        assert draws.attrs["estimand"] == table.attrs["estimand"]
        np.testing.assert_allclose(draws.median(["chain", "draw"]), table["median"])
        for key in table.columns[: table.columns.get_loc("mean")]:
            assert draws[key].values.tolist() == table[key].tolist()


def test_a_ratio_is_labelled_and_judged_against_one(trials):
    ratios = trials.effects("f", "contrast", compare="ratio", pairs="all", over="balanced")
    changes = trials.effects("f", "contrast", pairs="all", over="balanced")
    assert ratios["contrast"].tolist() == ["lo / hi", "mid / hi", "mid / lo"]
    assert ratios["p_positive"].tolist() == changes["p_positive"].tolist()
    assert ratios["x"].tolist() == pytest.approx([np.average(DATA.x, weights=DATA.n)] * 3)
    assert ratios.attrs["estimand"] == (
        "The ratio of the probability of k, first averaged over all combinations of the other "
        "factors alike, with numbers at their means; g: averaged over its population."
    )


@pytest.mark.parametrize("column", [{}, {"n": 0}, {"n": np.nan}, {"n": DATA.id}])
def test_poststratified_trials_are_probabilities_whatever_the_cells_trials(trials, column):
    cells = DATA[["f", "x", "g", "h", "w"]].assign(**column)
    chances = trials.predict_draws(cells.assign(n=1), "mean").values[0].T
    totals = pd.DataFrame(chances).mul(cells.w, axis=0).groupby(cells.h).sum()
    expected = totals.div(cells.groupby("h").w.sum(), axis=0)
    table = trials.predict(cells, by="h", weights="w")
    assert table.index.equals(expected.index)
    np.testing.assert_allclose(table[["mean", "sd"]], expected.agg(["mean", "std"], axis=1))
    overall = trials.predict_draws(cells, "mean", by=[], weights=cells.w[::-1])
    np.testing.assert_allclose(overall.values.ravel(), np.average(chances, 0, cells.w))


def test_an_unseen_groups_cells_share_its_effect_and_alike_groups_their_mean(trials):
    cells = pd.concat([DATA.assign(g=name) for name in ("new", "other")])
    table = trials.predict(cells, by="g")
    population = trials.predict(DATA, by=[], groups="average")
    np.testing.assert_allclose(table["mean"], population["mean"].item())
    assert (table["sd"] > population["sd"].item()).all()


def test_poststratifying_keeps_no_draws_of_the_cells():
    fit, cells = tame("hit ~ x + (1|g)", draws=1000), DATA.sample(20_000, replace=True)
    tracemalloc.start()
    fit.predict(cells, by="g", weights="w")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1000 * 20_000 / 2


def test_any_parameter_is_predicted():
    model = fs.Model("y | se(s, sigma = TRUE) ~ x; sigma ~ z + (1|g)", DATA, "student")
    fit = model.fit(engine="stanli", chains=1, draws=50, warmup=100, seed=1, progress=False)
    d, new = fit.draws(), {"x": 0, "z": 2, "s": 5}
    log_sigma = d["sigma_Intercept"] + 2 * d["sigma_z"]
    for options, expected in [
        ({"kind": "link", "groups": False}, log_sigma),
        ({"groups": False}, np.exp(log_sigma)),
        ({"groups": "average"}, np.exp(log_sigma + d["sd(sigma_Intercept|g)"] ** 2 / 2)),
    ]:
        found = fit.predict_draws(new, parameter="sigma", **options)
        np.testing.assert_allclose(found.values.ravel(), expected, rtol=1e-6)
    assert fit.effects("x", parameter="nu")["mean"][0] == pytest.approx(d["nu"].mean())
    formula, family, options = catalogue.CASES["non-linear"]
    fit = short_fit(formula, DATA, family, **options)
    slope = fit.effects("x", "slope", parameter="top")["mean"].item()
    assert slope == pytest.approx(fit.draws()["top_x"].mean())


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda fit: fit.predict(parameter="sigma"), "parameter='sigma' is not known.*'mu'"),
        (lambda fit: fit.predict(DATA, by="state"), "no column 'state'"),
        (lambda fit: fit.predict(DATA, weights="x"), "missing, negative or not numbers"),
        (lambda fit: fit.predict(DATA, weights="f"), "missing, negative or not numbers"),
        (lambda fit: fit.predict(DATA, weights=[1, 2]), "40 numbers"),
        (lambda fit: fit.predict(DATA[:0], by="g"), "nothing to average"),
        (lambda fit: fit.effects("f", compare="ratio"), 'kind="contrast"'),
        (lambda fit: fit.effects("f", over="balance"), "Did you mean 'balanced'"),
        (lambda fit: fit.effects("f", over=DATA[["f", "g"]]), "no column 'x'"),
        (lambda fit: fit.effects("f", "contrast", compare="odds_ratio", scale="link"), "probabil"),
        (lambda fit: fit.effects_draws("f", prob=0.9), "prob is not an option"),
    ],
)
def test_bad_questions_are_refused(trials, ask, message):
    with pytest.raises(fs.FormulaStanError, match=message):
        ask(trials)
