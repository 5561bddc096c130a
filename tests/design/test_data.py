"""Tables and responses as users bring them."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import formulastan as fs
from tests.catalogue import DATA
from tests.helpers import short_fit

X = [0.1, 0.5, 0.2, 0.9]


def test_missing_values_are_counted_by_column():
    data = DATA.assign(x=DATA.x.mask(DATA.id < 3), z=DATA.z.mask(DATA.id == 9), unused=np.nan)
    with pytest.raises(fs.DataError, match=r"4 rows, in 'x' \(3\), 'z' \(1\).*dropna=True"):
        fs.Model("y ~ x; sigma ~ z", data)
    model = fs.Model("y ~ x; sigma ~ z", data, dropna=True)
    assert "36 rows, 4 dropped" in repr(model)
    assert model.design.index[0] == 3
    assert len(fs.Model("y ~ f", data).design) == 40


def test_the_data_are_neither_changed_nor_shared():
    data = DATA.copy()
    model = fs.Model("y ~ scale(x) + f + (1|g)", data)
    pd.testing.assert_frame_equal(data, DATA)
    before = model.stan_data()
    data.loc[:, "y"] = 0.0
    before["y"][:] = 1
    np.testing.assert_array_equal(model.stan_data()["y"], DATA.y)


@pytest.mark.parametrize(
    "formula, x, message",
    [
        (
            "y ~ log(x)",
            [1, 0, 2, -1],
            r"log\(x\) is infinite or undefined in 2 rows \(index 1, 3\)",
        ),
        ("y ~ x", [1, np.inf, 2, 3], r"x is infinite or undefined in 1 row \(index 1\)"),
        ("y ~ I(log(x) > 0)", [1, -1, 2, 3], "undefined in 1 row"),
        ("y ~ x", ["1,5", "2,5", "3", "4"], "'x' looks like numbers.*'1,5'"),
        ("y ~ x", ["1", "2", "n/a", "2"], "'x' looks like numbers.*'n/a'"),
        ("y ~ x", [1.5, 2, "?", 4], r"'x' looks like numbers.*'\?'"),
        ("x ~ y", ["1.5", "2.5", "3.5", "-"], "'x' looks like numbers"),
        ("y ~ x", ["a"] * 4, "only the level 'a'"),
        ("y ~ x", [1j, 2, 3, 4], "complex"),
    ],
)
def test_bad_columns(formula, x, message):
    with pytest.raises(fs.DataError, match=message):
        fs.Model(formula, {"y": X, "x": x})


def test_labels_that_start_with_digits_are_a_factor():
    children = np.resize(["0", "1", "2", "3+"], 40)
    assert fs.Model("y ~ children", DATA.assign(children=children)).design.shape[1] == 4


@pytest.mark.parametrize("data", [DATA[:0], {"y": [], "x": []}])
def test_no_rows(data):
    with pytest.raises(fs.DataError, match="no rows"):
        fs.Model("y ~ x", data)


@pytest.mark.parametrize(
    "data", ["radon.csv", None, {"y": [1, 2], "x": [1]}, DATA[["y", "x", "x"]]]
)
def test_what_is_no_table(data):
    with pytest.raises(fs.DataError):
        fs.Model("y ~ x", data)


def test_every_kind_of_column_gives_the_same_design():
    days = [datetime.date(2020, 1, 1) + datetime.timedelta(int(n)) for n in DATA.id]
    plain = DATA[["y", "count", "hit", "f", "g"]].assign(day=days)
    formula = "y ~ count + hit + f + day + (1|g)"
    expected = fs.Model(formula, plain).stan_data()
    assert expected["X"][0, -1] == 18262  # days since 1970, as in R
    for data in [
        plain.convert_dtypes(),
        plain.convert_dtypes(dtype_backend="pyarrow"),
        pa.table(plain).to_pandas(types_mapper=pd.ArrowDtype),
        plain.astype({"f": "category", "g": "category", "day": "datetime64[ns]"}),
        plain.astype(object),
        plain.to_dict("list"),
        pl.from_pandas(plain),
        pa.table(plain),
    ]:
        np.testing.assert_equal(fs.Model(formula, data).stan_data(), expected)


def test_an_empty_cell_is_named():
    data = DATA[(DATA.f != "mid") | (DATA.h != "q")]
    with pytest.warns(fs.FormulaStanWarning, match=r"f\[mid\]:h\[q\]"):
        fs.Model("y ~ f*h", data)
    fit = short_fit("y ~ f*h", data)
    assert "cell f[mid]:h[q]" in str(fit)
    np.testing.assert_allclose(fit.predict(data[:2], "mean"), fit.predict(kind="mean")[:2])
    assert fit.log_likelihood().shape[-1] == len(data)


@pytest.mark.parametrize(
    "y, family",
    [
        ([True, False] * 10, "bernoulli"),
        ([0.0, 1.0] * 10, "bernoulli"),
        (["no", "yes"] * 10, "bernoulli"),
        (list("abcd") * 5, "categorical"),
        (pd.Categorical(list("abcd") * 5, ordered=True), "cumulative"),
        (list(range(20)), "gaussian"),
        ([1, 2, 3, 4, 5] * 4, "gaussian"),
        ([0.5, 1.5] * 10, "gaussian"),
    ],
)
def test_the_response_chooses_the_family(y, family):
    assert fs.Model("y ~ 1", {"y": y}).family == family


def test_codes_are_ambiguous():
    with pytest.raises(fs.DataError, match="1, 2, 3") as error:
        fs.Model("y ~ 1", {"y": [1, 2, 3] * 5})
    for family in ("categorical", "cumulative", "poisson", "gaussian"):
        assert f'family="{family}"' in str(error.value)


def test_the_event_is_the_second_level_and_is_named():
    data = {"y": ["no", "yes", "yes", "no"]}
    model = fs.Model("y ~ 1", data)
    assert model.stan_data()["y"].tolist() == [0, 1, 1, 0]
    assert "the event is yes" in repr(model)
    assert fs.Model("y ~ 1", data, reference="yes").stan_data()["y"].tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(
    "left, family, y, message",
    [
        ("y", "poisson", [-0.7, 0.2, 1.4, 2], r'3 rows \(index 0, 1, 2\).*family="gaussian"'),
        ("y", "gamma", [0, 1.5, 2, 3], r'1 row \(index 0\).*family="hurdle_gamma"'),
        ("y", "beta", [0, 0.5, 0.2, 1], 'family="ordered_beta"'),
        ("y", "bernoulli", [1, 2, 1, 2], 'family="poisson"'),
        ("y", "bernoulli", list("abca"), 'family="categorical"'),
        ("y", "gaussian", list("abca"), "needs numbers"),
        ("y", "binomial", [1, 2, 3, 4], r"trials\(n\)"),
        ("y", "cumulative", ["low", "mid", "high", "low"], "order"),
        ("y", "dirichlet", X, "cbind"),
        ("y | trials(3)", None, [1, 2, 3, 4], "exceeds the number of trials"),
        ("y | trials(9)", "poisson", [1, 2, 3, 4], r"poisson family cannot take trials\(\)"),
        ("y | se(x)", "poisson", [1, 2, 3, 4], r"cannot take se\(\)"),
        ("y | cens(1)", "von_mises", X, r"cannot take cens\(\)"),
        ("y | cens(2)", None, X, "upper ends"),
        ("y | cens(x)", None, X, "no kind of censoring"),
        ("y | trunc(lb = 0.3)", None, X, r"outside trunc\(lb = 0.3\) in 2 rows"),
        ("y | weights(-x)", None, X, "negative"),
        ("y | wieghts(x)", None, X, "Did you mean 'weights'"),
        ("cbind(y, x)", "dirichlet", X, "do not sum to 1"),
        ("y", "gausian", X, "Did you mean 'gaussian'"),
    ],
)
def test_bad_responses(left, family, y, message):
    with pytest.raises(fs.FormulaStanError, match=message):
        fs.Model(f"{left} ~ 1", {"y": y, "x": X}, family)


@pytest.mark.parametrize(
    "formula, options, message",
    [
        ("y ~ x", {"link": "logit"}, "does not suit the gaussian family"),
        ("y ~ x", {"reference": 1}, "no baseline"),
        ("f ~ x", {"reference": "Lo"}, "Did you mean 'lo'"),
        ("y | se(s) ~ x; sigma ~ x", {}, "sigma = TRUE"),
        ("y ~ x; sigma = -1", {}, "between 0.0 and inf"),
        ("rank ~ 0 + x", {}, "thresholds"),
        ("y ~ x", {"draws": 0}, "draws=0"),
        ("y ~ x", {"seed": -1}, "seed=-1"),
        ("y ~ x", {"adapt_delta": 1}, "adapt_delta=1"),
        ("y ~ x", {"engine": "stan"}, "Did you mean"),
        ("y ~ x", {"iter": 2000}, "Use draws"),
        ("y ~ x", {"chain": 2}, "Did you mean 'chains'"),
        ("y ~ x", {"draws": 2_000_000_000}, "GB"),
    ],
)
def test_bad_options(formula, options, message):
    with pytest.raises(fs.FormulaStanError, match=message):
        fs.fit(formula, DATA, **options)


@pytest.mark.parametrize(
    "levels",
    [["low", "mid", "high"], [-2, -1, 0, 10], [0, 1, 2], ["?", "a_b", "c d", "*/", "a\n}"]],
)
@pytest.mark.parametrize("family", ["cumulative", "categorical"])
def test_categories_keep_their_labels_and_order(levels, family):
    y = np.resize(np.array(levels, object)[::-1], 40)
    y = pd.Categorical(y, levels, ordered=True) if isinstance(levels[0], str) else y.astype(int)
    fit = short_fit("y ~ x", DATA.assign(y=y), family)
    assert list(fit.predict(DATA[:1])) == levels
    assert set(fit.predict_draws().to_numpy().ravel()) == set(levels)
    first = (
        f"threshold[{levels[0]}|{levels[1]}]"
        if family == "cumulative"
        else f"Intercept[{levels[1]}]"
    )
    assert fit.summary().index[0] == first


@pytest.mark.parametrize("k", [[7, 7], [7]])
def test_tiny_binomial_data(k):
    fit = short_fit("k | trials(40) ~ 1", {"k": k}, draws=1000)
    assert fit.predict(kind="mean")["mean"].iloc[0] == pytest.approx(7, abs=0.5)


@pytest.mark.parametrize(
    "name",
    [
        "Intercept",
        "sigma",
        "chain",
        "draw",
        "N",
        "real",
        "target",
        "收入",
        "my var",
        "a/b",
        "b",
        "mu",
    ],
)
def test_awkward_names(name):
    for old in ("x", "y", "g"):
        formula = "y ~ x + (x|g)".replace(old, f"`{name}`")
        fit = short_fit(formula, DATA[["x", "y", "g"]].rename(columns={old: name}))
        assert fit.summary().index.is_unique
        assert len(fit.idata["posterior"].data_vars) == 8
        assert "target +=" in fit.stan_code()
        assert (
            len(
                fit.model.fit(
                    engine="stanli", optimize=False, draws=500, warmup=200, seed=1
                ).summary()
            )
            == 6
        )


def test_levels_that_differ_only_in_case_are_pointed_out():
    with pytest.warns(fs.FormulaStanWarning, match="both 'A ' and 'a'"):
        fs.Model("y ~ (1|g)", DATA.assign(g=["A ", *DATA.g[1:]]))
