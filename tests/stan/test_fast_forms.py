"""Every fast program has exactly the textbook program's posterior.

A fast point, with standard normal noise for any effects that are redrawn afterwards, maps to a
textbook point. The two log densities must differ by that map's log Jacobian and a constant.
"""

import re

import numpy as np
import pytest

import formulastan as fs
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.plan import Plan
from tests import catalogue
from tests.helpers import assert_as_on_record
from tests.stan_side import StanSide


class GivenNoise:
    def __init__(self, noise):
        self.noise = noise

    def spawn(self, count):
        assert count == 1
        return [self]

    def standard_normal(self, shape):
        return self.noise.T.reshape(shape)


def discrepancy(spec, plan, step=1e-4):
    fast, textbook = StanSide(plan), StanSide(Plan.textbook(spec, spec.rows))
    sampled, size = fast.model.n_unconstrained, textbook.model.n_unconstrained
    noises = np.random.default_rng(0).normal(size=(3, size - sampled))
    differences = []
    for point, noise in zip(fast.random_points(3), noises, strict=True):
        around = (
            np.r_[point, noise] + step * np.r_[np.eye(size), -np.eye(size), np.zeros((1, size))]
        )
        variables = fast.variables(around[:, :sampled])
        mapped = textbook.points_of(fast.posterior(variables, GivenNoise(around[:, sampled:])))
        jacobian = np.linalg.slogdet((mapped[:size] - mapped[size:-1]) / (2 * step)).logabsdet
        ours = fast.log_density([point])[0] - noise @ noise / 2
        differences.append(ours - textbook.log_density(mapped[-1:])[0] - jacobian)
    return np.ptp(differences)


@pytest.mark.parametrize("name", catalogue.ALL)
def test_fast_equals_textbook(name):
    plan = catalogue.plan(name)
    assert discrepancy(plan.spec, plan) < 1e-5


@pytest.mark.parametrize(
    "name",
    [
        "bernoulli",
        "poisson grouped",
        "varying zeros",
        "hurdle_negbinomial",
        "gaussian all terms",
        "crossed slopes",
        "measured groups",
        "one-row count groups",
    ],
)
def test_the_forms_for_stanli_equal_the_textbook(name):
    plan = catalogue.plan(name, is_compiled=False)
    assert not re.search(r"if \((dot_self|sum)|csr_matrix", StanSide(plan).program.code)
    assert discrepancy(plan.spec, plan) < 1e-5


@pytest.mark.parametrize("name", ["autoregression", "two series", "opaque counts", "weibull cens"])
def test_threads_share_whole_units(name):
    plan = catalogue.threaded(name)
    assert plan.threads == 2
    assert discrepancy(plan.spec, plan) < 1e-5


def test_each_case_gets_the_forms_on_record():
    """Otherwise the test above would pass with every form declined."""
    lines = [
        f"{name}: {', '.join(form.partition(':')[0] for form in catalogue.plan(name).forms)}"
        for name in catalogue.ALL
    ]
    assert_as_on_record("".join(line.strip() + "\n" for line in lines), "forms.txt")


@pytest.mark.parametrize("response", ["y", "hit"])
@pytest.mark.parametrize(
    "term",
    ["mo(rank)", "me(z, s)", "(1|mm(g, f))", "(1|gr(g, cov = A))", "(1|gr(g, dist = 'student'))"],
)
def test_a_special_term_leaves_the_rest_its_forms(response, term):
    def forms(formula, **options):
        spec = fs.Model(formula, catalogue.DATA, **options)._spec
        return {form.split()[0] for form in fast_plan(spec, spec.rows).forms}

    usual, options = f"{response} ~ x + (1|h)", {"data2": {"A": catalogue.RELATED}}
    assert len(forms(usual)) >= 3
    assert forms(usual) <= forms(f"{usual} + {term}", **options if "cov" in term else {})


@pytest.mark.parametrize(
    "name", [name for name in catalogue.CASES if "all terms" in name or " " not in name]
)
def test_the_fast_programs_gradient_is_that_of_its_density(name):
    """It reaches the fused densities, and tails as they combine into intervals."""
    side = StanSide(catalogue.plan(name))
    (point,) = side.random_points(1)
    moves = 1e-6 * np.eye(len(point))
    expected = (side.log_density(point + moves) - side.log_density(point - moves)) / 2e-6
    np.testing.assert_allclose(side.model.log_prob_grad(point)[1], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (x|g)", "y ~ x + (1|g) + (1|h)"])
def test_a_response_near_ten_billion(formula):
    spec = fs.Model(formula, catalogue.DATA.assign(y=catalogue.DATA.y + 1e10))._spec
    plan = fast_plan(spec, spec.rows)
    assert plan.is_standardized
    # Doubles near 1e10 are 2e-6 apart, which limits the textbook program and the differencing.
    assert discrepancy(spec, plan, step=0.01) < 2e-3


@pytest.mark.parametrize("formula", ["y ~ gp(x, k = 30, c = 1.5)", "count ~ gp(x, k = 30) + (1|g)"])
def test_a_basis_whose_high_frequencies_the_data_cannot_inform(formula):
    spec = fs.Model(formula, catalogue.DATA, "gaussian" if formula[0] == "y" else "poisson")._spec
    plan = fast_plan(spec, spec.rows)
    (basis,) = (piece for piece in plan.pieces.values() if hasattr(piece, "informed"))
    assert len(basis.informed) < 30
    assert discrepancy(spec, plan) < 1e-5


@pytest.mark.parametrize("formula", ["y ~ t * f", "count ~ t * f + (1|g)"])
def test_nearly_collinear_columns_are_whitened_in_a_better_basis(formula):
    data = catalogue.DATA.assign(t=catalogue.DATA.x + 3e4)
    spec = fs.Model(formula, data, "gaussian" if formula[0] == "y" else "poisson")._spec
    plan = fast_plan(spec, spec.rows)
    assert np.triu(plan.pieces["whitening"].root, 1).any()
    assert discrepancy(spec, plan, step=1e-3) < 1e-5


def test_the_metric_starts_small_for_a_correlation_among_many_groups():
    data = catalogue.make_data(2000).assign(g=np.arange(2000) // 4)
    spec = fs.Model("count ~ x + (x + z|g)", data, "poisson")._spec
    side = StanSide(fast_plan(spec, spec.rows))
    metric = side.program.metric()
    assert len(metric) == side.model.n_unconstrained
    assert metric[:9].tolist() == [1] * 5 + [0.02] * 3 + [1]


def test_pooled_levels():
    spec = fs.Model("y ~ f + (f|id)", catalogue.make_data(90).assign(id=np.arange(90) // 6))._spec
    plan = fast_plan(spec, spec.rows)
    assert discrepancy(spec, plan) < 1e-5
    spec = fs.Model("y ~ x + (1|id)", catalogue.DATA.assign(id=catalogue.DATA.id // 2))._spec
    plan = fast_plan(spec, spec.rows)
    assert len(next(iter(plan.likelihoods.values())).pooled.counts) == 3
    assert discrepancy(spec, plan) < 1e-5


def test_crossed_effects_are_not_integrated_where_the_noise_would_cancel():
    data = catalogue.DATA
    exact = 1e6 * data.h.map({"p": 1, "q": 5, "r": -2}) + data.y
    spec = fs.Model("y ~ x + (1|g) + (1|h)", data.assign(y=exact))._spec
    assert "too small" in fast_plan(spec, spec.rows).declined["Integrated effects"]


@pytest.mark.parametrize(
    "formula, family", [("count ~ x", "negbinomial"), ("k | trials(n) ~ x", "beta_binomial")]
)
def test_no_overdispersion_is_a_limit_and_no_trap(formula, family):
    """Early steps of the warm-up reach such values, and a density that cancels holds them."""
    model = fs.Model(formula, catalogue.DATA, family, priors={"b": "normal(0, 1)"})
    side = StanSide(fast_plan(model._spec, model._spec.rows))
    mode, root = side.program.data["mode"], side.program.data["posterior_cholesky"]
    logs = np.arange(25.0, 120, 5)
    points = [np.linalg.solve(root, [0, log - mode[1], 0]) for log in logs]
    (prior,) = model._spec.parameters[-1].priors
    likelihoods = (
        side.log_density(points) + ((logs - prior.arguments[0]) / prior.arguments[1]) ** 2 / 2
    )
    assert np.ptp(likelihoods) < 1e-6
