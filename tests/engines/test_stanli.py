"""stanli does all that CmdStan does, but for Pathfinder."""

import contextlib
import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import formulastan as fs
from formulastan.engines import stanli, stanli_native
from formulastan.engines.job import Job, Sampler
from formulastan.engines.progress import Progress
from formulastan.fitting.sampling import plan_for
from formulastan.fitting.settings import Settings
from formulastan.stan.forms.choose import fast_plan
from formulastan.stan.render import render
from tests import catalogue
from tests.helpers import assert_agrees, quick_fit
from tests.processes import QUIET, fit_line

pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")


@pytest.mark.parametrize("optimize", [True, False], ids=["fast", "textbook"])
@pytest.mark.parametrize("name", catalogue.CASES)
def test_every_model_runs(name, optimize):
    brief = {"chains": 1, "draws": 3, "warmup": 20, "max_treedepth": 2, "seed": 1}
    fit = catalogue.model(name).fit(engine="stanli", optimize=optimize, **brief)
    assert np.isfinite(fit.draws(groups=True)).all(axis=None)


def test_our_call_gives_the_draws_of_stanlis_own():
    spec = catalogue.model("count slopes")._spec
    program = render(fast_plan(spec, spec.rows))
    model = stanli.load(program.code, program.data)
    starts = [program.start(np.random.default_rng(chain)) for chain in range(3)]
    metric = np.linspace(0.5, 2, model.n_unconstrained)
    job = Job(program.code, program.data, starts, Sampler(30, 40, 0.9, 4), 7, metric=metric)
    theirs = model.sample(
        chains=3,
        seed=7,
        warmup=40,
        samples=30,
        delta=0.9,
        max_depth=4,
        inv_metric=metric,
        inits=[model.unconstrain(start) for start in starts],
        refresh=0,
    )
    (ours,) = stanli.sample(job, job.chains, 2, QUIET)
    for name, values in zip(ours.columns, ours.values, strict=True):
        np.testing.assert_array_equal(values, theirs[name])


def test_the_options_of_laplace_are_laid_out_as_the_librarys():
    words = (ctypes.c_int * 8)(*[-1] * 8)
    stanli_native.stanli._lib.stanli_laplace_opts_init(words)
    assert list(words) == [1, 1000, 1, 1, 0, -1, -1, -1]
    assert ctypes.sizeof(stanli_native.LaplaceOptions) == 5 * ctypes.sizeof(ctypes.c_int)


def test_laplace_draws_equal_cmdstans():
    ours, theirs = (fit_line(algorithm="laplace", engine=name) for name in ("stanli", "cmdstan"))
    np.testing.assert_allclose(ours.draws(), theirs.draws(), atol=1e-4)
    with pytest.raises(fs.OptionError, match=re.escape('needs engine="cmdstan"')):
        fit_line(algorithm="pathfinder", engine="stanli")


@pytest.mark.parametrize("engine", ["cmdstan", "stanli"])
def test_the_bar_follows_the_iterations(engine, monkeypatch, capfd):
    class Bar(contextlib.nullcontext):
        def __enter__(self):
            return self

        def update(self, step):
            steps.append(step)

    steps, plain = [], fit_line(engine=engine, warmup=200)
    monkeypatch.setattr(Progress, "shows_bars", True)
    monkeypatch.setattr(Progress, "bar", lambda *_: Bar())
    assert fit_line(engine=engine, warmup=200, progress=True).draws().equals(plain.draws())
    assert sum(steps) == 4 * 1200
    assert max(steps) <= 1200 / 25
    assert not capfd.readouterr().out


@pytest.mark.parametrize(
    "formula, family",
    [("count ~ x + (1|g)", "poisson"), ("hit ~ x + z", "bernoulli"), ("y ~ x", "student")],
)
def test_threads_share_a_chains_rows(formula, family, two_threads_suffice):
    spec = fs.Model(formula, catalogue.make_data(25_001), family)._spec
    settings = [Settings(chains=1, cores=cores, engine="stanli") for cores in (2, 1)]
    shared, alone = (render(plan_for(spec, spec.rows, each), is_neutral=True) for each in settings)
    threaded = stanli.load(shared.code, shared.data, threads=2)
    assert threaded.reduce_sum_count == 1
    plain = stanli.load(alone.code, alone.data)
    points = [plain.unconstrain(alone.start(np.random.default_rng(seed))) for seed in (0, 1)]
    gaps = []
    for point in points:
        ours, theirs = threaded.log_prob_grad(point), plain.log_prob_grad(point)
        np.testing.assert_allclose(ours[1], theirs[1], atol=1e-6)
        gaps.append(ours[0] - theirs[0])
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("algorithm", ["nuts", "laplace"])
def test_one_chain_in_another_thread_gives_the_main_threads_draws(algorithm):
    fit = partial(
        quick_fit, "count ~ x", catalogue.DATA, "negbinomial", chains=1, algorithm=algorithm
    )
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(fit).result().draws().equals(fit().draws())


def test_an_error_in_another_thread_keeps_its_cause():
    job = Job("parameters { real x; } model { x ~ unknown(); }", {}, [{}], Sampler(1, 1, 0.8, 5), 1)
    with ThreadPoolExecutor(1) as thread, pytest.raises(fs.EngineError, match="unknown"):
        thread.submit(stanli.sample, job, range(1), 1, Progress(False)).result()


def test_threads_keep_the_posterior_and_the_seed():
    data, options = catalogue.make_data(25_001), {"chains": 1, "draws": 300}
    shared, again, alone = (quick_fit("hit ~ x", data, cores=n, **options) for n in (2, 3, 1))
    assert "reduce_sum_static" in shared.stan_code()
    assert shared.draws().equals(again.draws())
    for label, row in alone.summary().iterrows():
        error = row["sd"] / np.sqrt(row["ess_tail"])
        assert_agrees(shared.summary().loc[label], row["mean"], row["sd"], error)
