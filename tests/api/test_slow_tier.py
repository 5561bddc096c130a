"""Every family, and the threaded form, compiled by real CmdStan."""

import numpy as np
import pytest

import formulastan as fs
from formulastan.engines.job import Sampler
from formulastan.families.base import FAMILIES
from formulastan.fitting.sampling import execute, read_back
from formulastan.fitting.settings import Settings
from formulastan.posterior.prediction import Chunk, Prediction
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.plan import Plan
from formulastan.stan.render import render
from tests import catalogue
from tests.families.test_families import VALUES, WITH_CDF
from tests.helpers import assert_agrees

pytestmark = pytest.mark.slow


def truth_for(model):
    values = {}
    for parameter in model._spec.parameters:
        for position, label in enumerate(parameter.labels):
            by_role = {"Intercept": 0.4, "b": 0.5, "threshold": 1.2 * position - 1}
            values[label] = (by_role | VALUES)[parameter.role]
    return values


@pytest.mark.parametrize("name", FAMILIES)
def test_known_parameters_are_recovered(name):
    formula = catalogue.CASES[name][0]
    truth = truth_for(catalogue.model(name))
    data = catalogue.model(name).simulate(truth, catalogue.make_data(400), seed=3)
    fit = fs.fit(formula, data, name, seed=1, progress=False)
    assert fit.diagnostics.ok
    assert fit.diagnostics.divergences == 0
    for label, row in fit.summary().iterrows():
        assert abs(row["mean"] - truth[label]) < 3.5 * row["sd"], label


@pytest.mark.parametrize("name", FAMILIES)
def test_generated_quantities(name):
    """With every response term at once: Stan's log-likelihoods and draws against NumPy's."""
    spec = catalogue.model(f"{name} all terms" if name in WITH_CDF else name)._spec
    plan = Plan.textbook(spec, spec.rows)
    program, settings = render(plan, spec.rows), Settings(chains=1, seed=1, progress=False)
    output = execute(program, plan, Sampler(300, 150, 0.8, 6), settings)
    forecast = Prediction.of(read_back(output, program, plan, settings), None, observed=True)
    variables = output.variables()
    np.testing.assert_allclose(
        variables["log_lik"], forecast.gather(Chunk.log_likelihood), rtol=1e-7, atol=1e-9
    )
    theirs = next(values for key, values in variables.items() if key.endswith("_pred"))
    ours = forecast.draws("response")
    ours = ours.swapaxes(0, 1) if spec.responses[0].family.is_multivariate else ours
    for cut in np.quantile(ours, [0.1, 0.3, 0.5, 0.7, 0.9], method="lower"):
        assert np.mean(theirs <= cut) == pytest.approx(np.mean(ours <= cut), abs=0.026)


def test_stan_draws_new_student_groups_as_numpy_does():
    priors = {"df": "normal(2, 0.1)", "sd": "normal(3, 0.1)"}
    spec = fs.Model("y ~ x + (x|gr(g, dist = 'student'))", catalogue.DATA, priors=priors)._spec
    new = catalogue.DATA[:20].assign(g=lambda rows: "new" + rows.id.astype(str))
    plan, settings = Plan.textbook(spec, spec.rows), Settings(chains=1, seed=1, progress=False)
    program = render(plan, spec.encode(new, observed=False))
    output = execute(program, plan, Sampler(1000, 500, 0.9, 8), settings)
    ours = Prediction.of(read_back(output, program, plan, settings), new).draws("response")
    for share in (0.01, 0.1, 0.5, 0.9, 0.99):
        found = np.mean(output.variables()["y_pred"] <= np.quantile(ours, share))
        assert found == pytest.approx(share, abs=4 * np.sqrt(2 * share * (1 - share) / ours.size))


@pytest.mark.parametrize(
    "formula, family",
    [
        ("count ~ x + (1|g)", "poisson"),
        ("y ~ x + ar(id, g)", "gaussian"),
        ("amount | cens(kind == 1) + weights(w) ~ x + (1|g)", "exponential"),
    ],
)
def test_threads_keep_the_density_and_the_seed(formula, family, two_threads_suffice):
    model = fs.Model(formula, catalogue.make_data(4001), family)
    options = {"chains": 1, "seed": 1, "progress": False, "adapt_delta": 0.9}
    shared, again, alone = (model.fit(cores=cores, **options) for cores in (2, 3, 1))
    assert "reduce_sum_static" in shared.stan_code()
    assert "reduce_sum_static" not in alone.stan_code()
    assert shared.draws().equals(again.draws())
    for label, row in alone.summary().iterrows():
        assert_agrees(
            shared.summary().loc[label],
            row["mean"],
            row["sd"],
            row["sd"] / np.sqrt(row["ess_tail"]),
        )
    # Over a few iterations the two programs take the same path, so their densities must be equal.
    first_draws = []
    for cores in (2, 1):
        plan = fast_plan(model._spec, model._spec.rows, cores, chains=1)
        settings = Settings(chains=1, seed=1, cores=cores, progress=False)
        output = execute(render(plan, is_neutral=True), plan, Sampler(20, 0, 0.8, 2), settings)
        first_draws.append(output.variables()["lp__"])
    np.testing.assert_allclose(*first_draws, rtol=1e-6)
