"""Changes to the data that must not change the answer, on every model in the catalogue.

With one seed, two models' priors give the same draws of each row's parameters if they transform as
they should. Then the log-likelihoods of those draws are the same too. None of this needs sampling.
"""

import re

import numpy as np
import pandas as pd
import pytest

import formulastan as fs
from formulastan.posterior.simulation import prior_draws
from tests import catalogue
from tests.catalogue import CASES, DATA

pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")
DRAWS = 7
PROPER = [name for name, case in CASES.items() if "flat" not in case[2].get("priors", {}).values()]
# A prior that the user gives is in the columns' own units, unless it is one of shrinkage.
WITH_DEFAULTS = [
    name
    for name, (_, _, options) in CASES.items()
    if not options.get("priors") or name in ("horseshoe", "r2d2")
]


def log_likelihoods(name, data, formula=None, **changes):
    """Of the data's rows, under draws from the priors. Their own units cancel."""
    usual, family, options = CASES[name]
    spec = fs.Model(formula or usual, data, family, **options | changes)._spec
    posterior = prior_draws(spec, DRAWS, seed=1)
    with np.errstate(all="ignore"):
        etas = spec.linear_predictors(spec.rows, posterior.draws, 1)
        return spec.log_density(spec.rows, etas, posterior.draws, DRAWS)


def assert_same(ours, theirs):
    is_moderate = np.abs(theirs) < 1e6  # beyond that, rounding in the predictor is magnified
    assert is_moderate.any()
    np.testing.assert_allclose(ours[is_moderate], theirs[is_moderate], rtol=1e-5, atol=1e-5)


def without(pattern):
    return [name for name in WITH_DEFAULTS if not re.search(pattern, CASES[name][0])]


@pytest.mark.parametrize("name", WITH_DEFAULTS)
def test_rescaling_predictors(name):
    if "offset(z)" in (formula := CASES[name][0]):
        changed = DATA.assign(x=DATA.x * 1024)
    else:
        changed = DATA.assign(x=DATA.x * 1024, z=DATA.z / 512, twin=DATA.twin / 8)
    if "me(x, s)" in formula:
        changed["s"] *= 1024
    if "me(z, w)" in formula:
        changed["w"] /= 512
    if "ar(id" in formula:
        changed["id"] = changed["id"] * 0.37
    if "mo(year)" not in formula:
        changed["year"] *= 16
    assert_same(log_likelihoods(name, changed), log_likelihoods(name, DATA))


# Left out: models that a shift really changes, and those whose priors change their shape with it.
SHIFT_MATTERS = r"0 \+ [^|]*\bx|\|\|g|I\(x|year \*|cs\(x|me\(x|cbind\(w"


@pytest.mark.parametrize("name", without(SHIFT_MATTERS))
def test_shifting_predictors(name):
    formula = CASES[name][0]
    changed = DATA.assign(x=DATA.x + 2048, twin=DATA.twin - 64, year=DATA.year + 9, id=DATA.id + 7)
    if not re.search(r"offset\(z|by = z", formula):
        changed["z"] -= 512
    if "w * hit" in formula:
        changed = changed.assign(w=changed.w + 2048, s=changed.s + 256)
    assert_same(log_likelihoods(name, changed), log_likelihoods(name, DATA))


@pytest.mark.parametrize(
    "formula", ["y ~ x * f", "y ~ x + I(x^2) + I(x^3)", "y ~ 0 + f + x", "y ~ me(x, s)"]
)
def test_a_shift_that_changes_a_priors_shape_never_narrows_it(formula):
    """Independent priors on coefficients at zero cannot move with the data, so they widen."""
    near, far = (
        fs.Model(formula, DATA.assign(x=DATA.x + shift)).prior_predict(kind="mean", seed=1)[0]
        for shift in (0, 2015)
    )
    directions = np.linalg.svd(near.to_numpy(), full_matrices=False).Vh[:2].T
    widths = [
        np.median(np.abs((each.to_numpy() - DATA.y.mean()) @ directions), 0) for each in (near, far)
    ]
    assert np.all(widths[1] > 0.8 * widths[0])


@pytest.mark.parametrize("name", [name for name in PROPER if "me(" not in CASES[name][0]])
def test_reordering_rows(name):
    order = np.random.default_rng(0).permutation(len(DATA))
    assert_same(log_likelihoods(name, DATA.iloc[order]), log_likelihoods(name, DATA)[order])


@pytest.mark.parametrize("name", [name for name in PROPER if name != "threshold priors"])
def test_renaming_levels(name):
    renamed = DATA.assign(**{column: "level " + DATA[column] for column in "ghf"})
    renamed["rank"] = DATA["rank"].cat.rename_categories([4, 3, 2, 1])
    changes = {"reference": "level lo"} if name == "baseline" else {}
    if "data2" in CASES[name][2]:
        changes = {
            "data2": {"A": catalogue.RELATED.add_prefix("level ").add_prefix("level ", axis=0)}
        }
    assert_same(log_likelihoods(name, renamed, **changes), log_likelihoods(name, DATA))


COPIES = 1 + np.arange(len(DATA)) % 3 * (DATA.x.to_numpy() > 0) * 2


# poly and scale ignore weights, as in R. Each row has its own true value, or its own time.
@pytest.mark.parametrize("name", without(r"poly|me\(|ar\("))
def test_aggregating_rows_into_weights(name):
    formula = CASES[name][0]
    left, right = formula.split(" ~ ", 1)
    if "weights(w)" in left:
        weighted = formula.replace("weights(w)", "weights(w * copies)", 1)
    else:
        weighted = f"{left} {'+' if '|' in left else '|'} weights(copies) ~ {right}"
    single = log_likelihoods(name, DATA.loc[DATA.index.repeat(COPIES)])
    found = log_likelihoods(name, DATA.assign(copies=COPIES), weighted)
    assert_same(found, single[np.cumsum(COPIES) - 1] * COPIES[:, None])


@pytest.mark.parametrize(
    "right", ["x * f + (z|g)", "s(x, k = 5) + offset(z)", "amount + gp(x, k = 5)"]
)
def test_aggregating_rows_into_trials(right):
    single = DATA.loc[DATA.index.repeat(DATA.n)]
    single["hit"] = single.groupby(level=0).cumcount() < single.k
    grouped, apart = fs.Model(f"k | trials(n) ~ {right}", DATA), fs.Model(f"hit ~ {right}", single)
    pd.testing.assert_frame_equal(grouped.priors, apart.priors)
    ours, theirs = (m.prior_predict(DATA, "link", draws=DRAWS, seed=1) for m in (grouped, apart))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def test_a_numeric_by_variable_may_have_any_unit():
    for formula in ("y ~ gp(x, k = 8, by = z)", "y ~ s(x, k = 5, by = z)"):
        ours = log_likelihoods("gp", DATA.assign(z=DATA.z * 1e4), formula)
        assert_same(ours, log_likelihoods("gp", DATA, formula))


@pytest.mark.parametrize("name", [name for name in PROPER if "me(" in CASES[name][0]])
def test_reordering_rows_with_true_values_of_their_own(name):
    order = np.random.default_rng(0).permutation(len(DATA))
    formula, family, _ = CASES[name]
    pd.testing.assert_frame_equal(
        fs.Model(formula, DATA.iloc[order], family).priors, fs.Model(formula, DATA, family).priors
    )
