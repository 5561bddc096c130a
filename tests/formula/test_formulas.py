"""Formulas mean what they mean in R and lme4."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import formulastan as fs
from formulastan.terms.groups.term import GroupTerm
from tests.helpers import TEST_DATA

FOLDER = TEST_DATA / "formulas"
DATA, NEW = (pd.read_csv(FOLDER / name) for name in ("data.csv", "newdata.csv"))
CASES = {case["formula"]: case for case in json.loads((FOLDER / "cases.json").read_bytes())}
# R gives an ordered factor polynomial contrasts; we give it the same columns as any factor.
CASES["y ~ ordered(f)"] = CASES["y ~ x + f"] | {
    key: np.delete(CASES["y ~ x + f"][key], 1, axis=-1) for key in ("matrix", "new_matrix")
}
# lme4 splits a double bar into one block for each column; we keep one uncorrelated block.
del CASES["y ~ x + (x || g)"]

pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")


def model(formula, data=DATA):
    return fs.Model(formula, data, "binomial" if formula.startswith("cbind") else "gaussian")


def columns(formula, data=DATA):
    return list(model(formula, data).design)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("formula", CASES)
def test_matches_r(formula):
    case, built = CASES[formula], model(formula)
    spec, design = built._spec, built.design
    close(design, case["matrix"])
    close(spec.responses[0].values["y"], np.reshape(case["response"], (len(DATA), -1))[:, 0])
    new = spec.responses[0].encode(NEW, observed=False)
    if slopes := spec.predictors[0].slopes:
        close(new.terms[slopes]["X"], np.array(case["new_matrix"])[:, int("Intercept" in design) :])
    for offset in spec.predictors[0].offsets:
        close(spec.rows.terms[offset]["offset"], case["offset"])
        close(new.terms[offset]["offset"], case["new_offset"])

    def block(index, matrix, is_correlated):
        return (
            pd.factorize(np.array(index))[0].tolist(),
            np.round(matrix, 8).tolist(),
            is_correlated,
        )

    ours = [
        block(rows["index"], term.columns(rows), term.block.cor is not None)
        for term, rows in spec.rows.terms.items()
        if isinstance(term, GroupTerm)
    ]
    assert sorted(ours) == sorted(
        block(g["index"], g["matrix"], g["correlated"]) for g in case["groups"]
    )


def test_a_double_bar_is_one_uncorrelated_block():
    (block,) = model("y ~ x + (x || g)")._spec.blocks
    assert block.sd.labels == ("sd(Intercept|g)", "sd(x|g)")
    assert block.cor is None


@pytest.mark.parametrize(
    "formula, labels",
    [
        ("y ~ x*f", "Intercept, x, f[b], f[c], x:f[b], x:f[c]"),
        ("y ~ 0 + poly(x,2) + log( x )", "poly(x, 2)[1], poly(x, 2)[2], log(x)"),
        ("y ~ b + I(x>2)", "Intercept, `b`[True], I(x > 2)[True]"),
        (
            "y ~ factor(gi)",
            "Intercept, factor(gi)[2], factor(gi)[10], factor(gi)[11], factor(gi)[100]",
        ),
        ("y ~ `my var` + 收入", "Intercept, my var, 收入"),
    ],
)
def test_labels(formula, labels):
    assert ", ".join(columns(formula)) == labels


def test_group_labels():
    spec = model("y ~ (x|g) + (1|g:site)")._spec
    labels = [label for parameter in spec.parameters for label in parameter.labels]
    assert {"cor(Intercept,x|g)", "sd(Intercept|g:site)", "x|g"} <= set(labels)
    assert spec.blocks[1].grouping.levels.labels[0] == "g1:s1"


def test_dot_is_every_other_column():
    data = DATA[["y", "x", "z", "h"]]
    assert columns("log(y) ~ . - z", data.assign(z=np.nan)) == ["Intercept", "x", "h[lo]"]
    assert columns("y ~ .^2", data)[-3:] == ["x:z", "x:h[lo]", "z:h[lo]"]


@pytest.mark.parametrize(
    "term, expected",
    [
        ("I(2^-x^2)", 2 ** -(DATA.x**2)),
        ("I(k %% 3 + k %/% 2)", DATA.k % 3 + DATA.k // 2),
        ("I(x > 2 & !b | z < 0)", (DATA.x > 2) & ~DATA.b | (DATA.z < 0)),
        ("ifelse(f == 'a', x, 1e-1)", np.where(DATA.f == "a", DATA.x, 0.1)),
        ("ifelse(x > 2, 'yes', 'no')", DATA.x > 2),
        ("I(f %in% c('a', 'c'))", DATA.f != "b"),
        ("np.log(x)", np.log(DATA.x)),
        ("log(x, 2)", np.log2(DATA.x)),
        ("pmax(z, 0)", np.maximum(DATA.z, 0)),
        ("I(sin(2 * pi * x))", np.sin(2 * np.pi * DATA.x)),
        ("I((x - mean(x)) / sd(x))", (DATA.x - DATA.x.mean()) / DATA.x.std()),
    ],
)
def test_expressions(term, expected):
    built = model(f"y ~ {term}")
    close(built.design.iloc[:, 1], np.asarray(expected, float))
    close(built.stan_data(DATA[5:8])["X_new"][:, 0], np.asarray(expected, float)[5:8])


def test_any_script():
    data = DATA.rename(columns={"x": "आय", "z": "อายุ", "w": "größe"})
    assert columns("y ~ आय + อายุ + größe", data) == ["Intercept", "आय", "อายุ", "größe"]


def test_levels_keep_a_declared_order_and_sort_numbers_as_numbers():
    declared = DATA.assign(f=pd.Categorical(DATA.f, ["c", "unused", "a", "b"], ordered=True))
    assert columns("y ~ f", declared) == ["Intercept", "f[a]", "f[b]"]
    assert columns("y ~ t", DATA.assign(t=DATA.gi.astype(str)))[1:3] == ["t[2]", "t[10]"]


@pytest.mark.parametrize(
    "formula, message, marked",
    [
        ("y ~ x + zz", "Did you mean 'z'", "zz"),
        ("y ~ x - zz", "no column 'zz'", "zz"),
        ("y ~ x z", "needs backticks", "z"),
        ("y ~ (x + z", "never closed", "("),
        ("y ~ `x", "never closed", "`"),
        ("y ~ lgo(x)", "Did you mean 'log'", "lgo(x)"),
        ("y ~ x + 2", "I\\(2\\)", "2"),
        ("y ~ x^2", "I\\(x\\^2\\)", "x^2"),
        ("y ~ x | g", "needs parentheses", "x | g"),
        ("y ~ (g|x)", "\\(x\\|g\\)", "x"),
        ("y ~ log(f)", "needs numbers", "log(f)"),
        ("y ~ poly(x, 2, rw = TRUE)", "do not fit", "poly(x, 2, rw = TRUE)"),
        ("y ~ I(f == 'A')", "Did you mean 'a'", "f == 'A'"),
        ("y ~ x; sgima ~ x", "Did you mean 'sigma'", "sgima"),
        ("y ~ x + y", "predict itself", "y"),
        ("y ~ x:offset(z)", "interaction", "offset(z)"),
        ("y ~ __import__('os')", "not a function", "__import__('os')"),
        ("y ~ np.load('x')", "not a function", "np.load('x')"),
        ("y ~ DATA", "no column", "DATA"),
    ],
)
def test_errors_point_at_the_place(formula, message, marked):
    with pytest.raises(fs.FormulaError, match=message) as error:
        model(formula)
    *_, shown, carets = str(error.value).splitlines()
    assert shown[carets.index("^") : len(carets)] == marked


def test_two_parameters_never_share_a_label():
    with pytest.raises(fs.FormulaError, match=r"sd\(Intercept\|g\)"):
        model("y ~ (x|g) + (z|g)")


def test_a_long_sum_is_no_deep_tree():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(5, 1500))).add_prefix("v")
    assert len(columns("v0 ~ " + " + ".join(data.columns[1:]), data)) == 1500


NAMES = ["x", "z", "f", "g", "b", "k", "0", "1", "2", "0.5", "'a'", "TRUE", "NULL", ".", "c(1, 2)"]
FUNCTIONS = """
I log poly bs ns scale factor relevel ifelse offset mean round pmax c cbind
s t2 gp mo me ar mm gr cs
""".split()
OPERATORS = ["+", "-", "*", ":", "/", "^", "|", "||", "%in%", "==", ">", "&", "%%"]
EXPRESSIONS = st.recursive(
    st.sampled_from(NAMES),
    lambda parts: st.one_of(
        st.builds("{} {} {}".format, parts, st.sampled_from(OPERATORS), parts),
        st.builds("{}({})".format, st.sampled_from(["", "", "-", "!"]), parts),
        st.builds(
            "{}({})".format, st.sampled_from(FUNCTIONS), st.lists(parts, max_size=3).map(", ".join)
        ),
    ),
    max_leaves=6,
)
SMALL = DATA[["y", "x", "z", "f", "g", "b", "k"]]


@settings(max_examples=600)
@given(
    st.one_of(
        EXPRESSIONS.map("y ~ {}".format),
        EXPRESSIONS.map("y ~ I({})".format),
        EXPRESSIONS.map("{} ~ x".format),
        st.builds(
            "y | {}({}) ~ x".format,
            st.sampled_from(["cens", "trunc", "se", "weights"]),
            EXPRESSIONS,
        ),
        EXPRESSIONS.map("y ~ x; sigma = {}".format),
        st.text("yxf~+-*:/^|()`'\"%.,;=1e []{}\\\n", max_size=14),
        st.text(max_size=10),
    )
)
def test_any_text_gives_a_model_or_our_error(formula):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            built = fs.Model(formula, SMALL)
        except fs.FormulaStanError as error:
            assert str(error)
        else:
            assert np.isfinite(built.design.to_numpy(float)).all()
            assert "model {" in built.stan_code()
