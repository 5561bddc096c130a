"""The vector statements keep their digits far out, where a plain exp and log would not."""

import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import formulastan as fs
from formulastan.engines import stanli
from formulastan.engines.toolchain import find_toolchain
from formulastan.rowwise import Rowwise
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.render import render
from formulastan.stan.sums.addends import Sum
from formulastan.symbolic import where
from formulastan.template_files import function_template
from tests import catalogue
from tests.processes import QUIET

FAR = [-1e5, -800, -100, -35, -30.5, -29, -3, 1e-3, 2, 36, 699, 701, 720, 1e5]
NEGATIVE = [-800, -40, -1, -1e-3, -1e-6, -1e-9, -1e-30]


def mills(x):
    return np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))


@pytest.mark.parametrize("may_branch", [True, False])
@pytest.mark.parametrize(
    "name, template, points, value, slope",
    [
        ("quick_log1p_exp", "quick_log1p_exp", FAR, lambda x: np.logaddexp(0, x), special.expit),
        ("rough_log1p_exp", "quick_log1p_exp", FAR, lambda x: np.logaddexp(0, x), special.expit),
        ("quick_log_Phi", "quick_log_Phi", FAR, special.log_ndtr, mills),
        (
            "rough_log1m_exp",
            "rough_log1m_exp",
            NEGATIVE,
            lambda x: np.log(-np.expm1(x)),
            lambda x: np.exp(x) / np.expm1(x),
        ),
    ],
)
def test_the_quick_functions_against_scipy(name, template, points, value, slope, may_branch):
    definition = function_template(template, name=name, may_branch=may_branch)
    model = stanli.load(
        f"functions {{ {definition} }} parameters {{ vector[1] x; }} "
        f"model {{ target += sum({name}(x)); }}",
        {},
    )
    lost = 1e-300 if name == "quick_log1p_exp" else 1e-15
    for x in points:
        found, (gradient,) = model.log_prob_grad(np.array([x], float))
        assert found == pytest.approx(value(x), rel=1e-10, abs=lost), x
        assert gradient == pytest.approx(slope(x), rel=1e-9, abs=lost), x


ROWS = 12
RNG = np.random.default_rng(1)
ETA, SCALE, WEIGHTS = RNG.normal(size=ROWS), 1.3, RNG.integers(0, 4, ROWS).astype(float)
COUNTS = RNG.integers(1, 4, ROWS).astype(float)
OPERATIONS = [
    np.add,
    np.subtract,
    np.multiply,
    np.logaddexp,
    np.maximum,
    lambda a, b: a / (1 + b**2),
    lambda a, b: np.log(np.exp(a / (1 + a**2)) / (1 + b**2)),
    lambda a, b: special.log_expit(a) * -b,
]
TREES = st.recursive(
    st.sampled_from(["eta", "scale", "counts", "two"]),
    lambda inner: st.tuples(st.sampled_from(OPERATIONS), inner, inner),
    max_leaves=6,
)


def computed(tree, leaves):
    if isinstance(tree, str):
        return leaves[tree]
    return tree[0](*(computed(branch, leaves) for branch in tree[1:]))


def number(value, rows):
    if not isinstance(value, Rowwise):
        return value[rows] if np.ndim(value) else value
    if not value.function:
        return ETA[rows] if value.varies else SCALE
    return value.function(*(number(each, rows) for each in value.arguments))


@given(TREES, TREES)
def test_the_addends_sum_to_the_expression(first, second):
    def chosen(eta, scale):
        leaves = {"eta": eta, "scale": scale, "counts": COUNTS, "two": 2.0}
        return where(COUNTS == 1, eta + computed(first, leaves), eta * computed(second, leaves))

    try:
        total = Sum.of(chosen(Rowwise.predictor("eta"), Rowwise.parameter("scale")), WEIGHTS)
    except catalogue.Declined as reason:
        assert "Stan has no quick" in str(reason)
        return
    found = total.constant
    for each in total.addends:
        parts = (
            1 if part is None else number(part, each.rows) for part in (each.factor, each.values)
        )
        found += np.sum(each.weights * next(parts) * next(parts))
    assert found == pytest.approx(WEIGHTS @ chosen(ETA, SCALE), rel=1e-9, abs=1e-9)


def test_a_special_function_is_taken_once_for_each_distinct_count():
    data = catalogue.make_data(500)
    code = fs.Model("count ~ x", data, "negbinomial").stan_code(optimize=True)
    assert f"addends: {data['count'].nunique()}\n" in code
    assert "for (" not in code


@pytest.mark.parametrize(
    "name",
    ["varying zeros", "cumulative grouped", "baseline", "count slopes", "weibull all terms"],
)
def test_the_rows_get_the_struct_of_arrays_layout(name, tmp_path):
    """Without it the vector statements are five times slower, and nothing else would show that."""
    (tmp_path / "model.stan").write_text(code := render(catalogue.plan(name)).code)
    stanc = next((find_toolchain(QUIET).cmdstan / "bin").glob("stanc*"))
    command = [stanc, "--O1", "--debug-mem-patterns", tmp_path / "model.stan"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    predictors = re.findall(r"vector\[N\] (\w+) = rep_vector", code)
    assert predictors
    assert all(f" {each}: SoA" in printed for each in predictors)


def test_the_program_does_not_depend_on_the_responses():
    def compiled(seed):
        spec = fs.Model("count ~ x", catalogue.make_data(200, seed), "hurdle_negbinomial")._spec
        return render(fast_plan(spec, spec.rows), is_neutral=True).code

    assert compiled(1) == compiled(2)
