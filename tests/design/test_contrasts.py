"""Factors are coded as R codes them, and other packages' words get an answer."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import formulastan as fs
from formulastan.design.contrasts import CODINGS
from formulastan.design.evaluate import FUNCTIONS, MATHS
from formulastan.families.response import TERMS
from formulastan.formula.foreign import INSTEAD
from formulastan.terms.base import TERM_KINDS
from tests.catalogue import DATA
from tests.helpers import TEST_DATA, prior_as_fit, quick_fit, short_fit

IN_R = json.loads((TEST_DATA / "contrasts.json").read_text())
CELLS = pd.DataFrame(IN_R["data"]).assign(y=np.linspace(0, 1, 15))
OWN = pd.DataFrame({"mid vs rest": [2, -1, -1], "trend": [0, -1, 1]}, ["mid", "lo", "hi"])


@pytest.mark.parametrize("coding", IN_R["designs"])
def test_designs_equal_those_of_r(coding):
    for right, expected in IN_R["designs"][coding].items():
        design = fs.Model(f"y ~ {right}", CELLS, contrasts=coding).design
        np.testing.assert_allclose(design, expected, atol=1e-10)


@given(st.integers(2, 120), st.sampled_from(list(CODINGS)[1:]))
def test_every_coding_spans_the_levels_and_sums_to_zero(count, coding):
    contrasts = CODINGS[coding]([str(level) for level in range(count)])
    np.testing.assert_allclose(contrasts.matrix.sum(axis=0), 0, atol=1e-9)
    assert np.linalg.matrix_rank(contrasts.matrix) == len(set(contrasts.names)) == count - 1


@pytest.mark.parametrize("word", ["sum", "contr.sum", "Sum", "'sum'", "contr = sum"])
def test_a_coding_in_the_formula_comes_first(word):
    model = fs.Model(f"y ~ C(f, {word}) + h", DATA.assign(sum=1), contrasts="helmert")
    expected = fs.Model("y ~ f + h", DATA, contrasts={"f": "sum", "h": "helmert"})
    np.testing.assert_array_equal(model.design, expected.design)
    assert list(expected.design) == ["Intercept", "f[hi]", "f[lo]", "h[q]", "h[r]"]


def test_a_sum_coded_coefficient_is_a_level_less_the_mean_of_the_levels():
    fit = quick_fit("y ~ f + (f|g)", DATA, contrasts="sum", draws=100)
    cells = fit.predict({"f": ["hi", "lo", "mid"]}, "mean", groups=False)["mean"]
    assert fit.draws()["f[lo]"].mean() == pytest.approx(cells[1] - cells.mean())
    assert fit.draws()["Intercept"].mean() == pytest.approx(cells.mean())


def test_under_orthonormal_coding_every_level_has_the_same_prior():
    data = DATA.assign(g=np.repeat(list("abcd"), [2, 6, 12, 20]))
    model = fs.Model("y ~ g", data, contrasts="orthonormal")
    assert model.priors.filter(like="g[", axis=0)["prior"].nunique() == 1
    rows = model.design.drop_duplicates().to_numpy()[:, 1:]
    np.testing.assert_allclose(rows @ rows.T, np.eye(4) - 1 / 4, atol=1e-12)


def test_your_own_matrix_is_matched_by_level_and_is_kept(tmp_path):
    fit = short_fit("y ~ f + factor(year)", DATA, contrasts={"f": OWN, "year": "poly"})
    np.testing.assert_array_equal(fit.model.design[["f[mid vs rest]", "f[trend]"]], OWN.loc[DATA.f])
    fit.save(tmp_path / "fit.nc")
    loaded = fs.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(DATA), fit.predict(DATA))
    assert "factor(year)[.L]" in loaded.update("~ . - f").draws()
    assert "f[trend]" in loaded.update("~ . - factor(year)").draws()


@pytest.mark.parametrize(
    "contrasts, message",
    [
        ("summ", "Did you mean 'sum'"),
        ({"x": "sum"}, r"no factor among the predictors.*factor\(x\)"),
        ({"f": OWN[:2]}, "one row for each of its levels"),
        ({"f": OWN.assign(one=1)}, "combination of the others"),
        ({"f": OWN.assign(trend="a")}, "columns of numbers"),
        (OWN, "Name the factor"),
    ],
)
def test_bad_contrasts_are_refused(contrasts, message):
    with pytest.raises(fs.OptionError, match=message):
        fs.Model("y ~ f + x", DATA, contrasts=contrasts)


@pytest.mark.parametrize(
    "formula, family, answer",
    [
        ("Surv(amount, hit) ~ x", None, r"cens\(1 - event\)"),
        ("bf(y) ~ z", None, "semicolon"),
        ("y ~ arma(id, g, p = 1)", None, r"ar\(time, g\)"),
        ("y ~ x; sigma ~ te(x, z, bs = cr)", None, r"t2\(x, z\)"),
        ("count | rate(w) ~ x", "poisson", r"offset\(log"),
        ("y ~ Survival(x)", None, "Choose from"),
        ("count ~ x", "quasipoisson", "negbinomial"),
        ("hit ~ x", "binomial(link = 'probit')", 'link="probit"'),
    ],
)
def test_the_words_of_r_get_an_answer_about_their_feature(formula, family, answer):
    with pytest.raises(fs.FormulaStanError, match=answer):
        fs.Model(formula, DATA, family)


def test_no_word_of_ours_is_refused_as_foreign():
    assert INSTEAD.keys().isdisjoint({*FUNCTIONS, *MATHS, *TERM_KINDS, *TERMS, "gr", "mm", "cbind"})


@pytest.mark.parametrize("family", ["categorical", "cumulative"])
def test_whole_categories_print_without_decimals(family):
    fit = prior_as_fit(fs.Model("y ~ x", DATA.assign(y=DATA.id % 3 + 1.0), family))
    assert list(map(str, fit.predict())) == ["1", "2", "3"]
    assert "1.0" not in fit.effects({"x": 0})["category"].to_string()
