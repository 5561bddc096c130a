"""Sampling on real CmdStan."""

import os
import sys
import tempfile

import numpy as np
import pandas as pd
import psutil
import pytest

import formulastan as fs
from formulastan.engines.build import Builder
from formulastan.engines.executable import numbers_of
from formulastan.engines.job import Job, Sampler
from formulastan.engines.run import run
from formulastan.engines.toolchain import find_toolchain
from tests.catalogue import DATA
from tests.helpers import ROOT, assert_agrees, example_data
from tests.processes import QUIET, fit_line, python

pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")


def test_the_same_seed_gives_the_same_draws(capfd):
    fit_line()
    capfd.readouterr()
    first = fit_line()
    assert capfd.readouterr() == ("", "")
    assert first.draws().equals(fit_line(cores=1).draws())
    assert not first.draws().equals(fit_line(seed=2).draws())
    assert first.draws().loc[0, "x"].corr(first.draws().loc[1, "x"]) < 0.2
    assert "The sampling looks sound" in str(first)


def test_bars_are_shown_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fit_line(progress=True)
    printed = capsys.readouterr()
    assert "Sampling" in printed.err
    assert not printed.out


def test_a_response_near_ten_billion_keeps_its_digits():
    near, far = (fit_line(DATA.assign(y=DATA.y + shift)).summary() for shift in (0, 1e10))
    far.loc["Intercept", "mean"] -= 1e10
    for label, row in near.iterrows():
        assert_agrees(far.loc[label], row["mean"], row["sd"], row["sd"] / 50)


LEAKS = """
import logging, os, sys, warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import cmdstanpy, polars
from tests.processes import fit_line

def state():
    logger = logging.getLogger("cmdstanpy")
    return dict(os.environ), logger.level, logger.disabled, logger.handlers[:], warnings.filters[:]

polars.read_csv(b"a\\n1")  # from now on, Polars hangs in a forked process
before = state()
fit_line()
assert state() == before
logging.basicConfig(level=logging.DEBUG)
logging.getLogger("filelock").setLevel(logging.INFO)
with ThreadPoolExecutor(4) as threads:
    list(threads.map(lambda seed: fit_line(seed=seed), range(8)))
with ProcessPoolExecutor(2) as workers:
    fit_line(executor=workers)
assert state() == before
with warnings.catch_warnings(action="ignore"):
    fit_line(algorithm="laplace"), fit_line(algorithm="pathfinder"), fit_line(max_treedepth=1)
assert state() == before
cmdstanpy.utils.get_logger().info("the user's own")
"""


@pytest.mark.usefixtures("no_stray_processes")
@pytest.mark.parametrize("variables", [{}, {"STAN_NUM_THREADS": "3"}], ids=["clean", "threads set"])
def test_nothing_of_cmdstanpys_leaks(variables):
    fit_line()
    printed = python(LEAKS, cwd=ROOT, env=os.environ | variables).communicate(timeout=120)
    assert printed == ("", "INFO:cmdstanpy:the user's own\n")


def test_rows_of_output_are_read_exactly():
    values = np.random.default_rng(0).normal(size=(3, 50)) * np.logspace(-310, 300, 50)
    values[1, :4], values[2, :2] = [np.inf, -np.inf, np.nan, 7], [0, 1e22]
    lines = [",".join(f"{value:.17g}" for value in row).encode() + b"\r\n" for row in values]
    np.testing.assert_array_equal(numbers_of(lines), values)


def test_a_temporary_folder_with_a_comma_and_a_quote(tmp_path, monkeypatch):
    usual = fit_line().draws()
    (folder := tmp_path / 'Doe, "J" é').mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert fit_line().draws().equals(usual)
    assert len(fit_line(algorithm="laplace").draws()) == 4000


def test_each_of_pathfinders_paths_has_its_own_start():
    """The paths can find the second mode only from the one start that is near it."""
    code = "parameters { real x; } model { target += -square(abs(x) - 30) / 2; }"
    starts = [{"x": x} for x in (29.0, 28.0, 33.0, -28.0)]
    job = Job(code, {}, starts, Sampler(2000, 0, 0.8, 10, "pathfinder"), seed=1)
    x = run("cmdstan", job, 1, QUIET, None).variables()["x"]
    assert 0.1 < np.mean(x < 0) < 0.5


@pytest.mark.parametrize(
    "algorithm, engine", [("pathfinder", "cmdstan"), ("laplace", "cmdstan"), ("laplace", "stanli")]
)
def test_quick_looks_are_close_and_marked(algorithm, engine):
    data = example_data("line")
    rough, exact = fit_line(data, algorithm=algorithm, engine=engine), fit_line(data).summary()
    assert np.abs((rough.summary()["mean"] - exact["mean"]) / exact["sd"]).max() < 0.3
    np.testing.assert_allclose(rough.summary()["sd"], exact["sd"], rtol=0.15)
    mark = f"approximate ({algorithm})"
    assert mark in str(rough)
    assert mark in rough._repr_html_()
    for table in (
        rough.summary(),
        rough.predict(),
        rough.effects("x"),
        rough.hypothesis("x > 0"),
        rough.r2(),
    ):
        assert mark in str(table)
    assert rough.idata["posterior"].attrs["approximate"] == algorithm
    assert mark in rough.plot_intervals().get_suptitle().lower()


def test_many_fits_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process, sizes = psutil.Process(), []
    for seed in range(200):
        fit_line(seed=seed, chains=1, draws=200, adapt_delta=0.8)
        sizes.append((process.memory_info().rss / 1e6, process.num_fds()))
    assert not list(tmp_path.iterdir())
    assert np.all(np.subtract(sizes[-1], sizes[50]) < (20, 3))


@pytest.mark.slow
def test_the_textbook_program_predicts_under_plain_cmdstanpy(tmp_path):
    import cmdstanpy

    radon = example_data("radon")
    model = fs.Model("log_radon ~ floor + (floor|county)", radon)
    folder = model.export(tmp_path)
    executable = Builder(find_toolchain(QUIET), False, QUIET).executable(
        (folder / "model.stan").read_text()
    )
    new = pd.DataFrame({"floor": [0, 1, 1, 1], "county": ["CASS", "CASS", "NEW", "NEW"]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CMDSTAN", str(find_toolchain(QUIET).cmdstan))
        plain = cmdstanpy.CmdStanModel(exe_file=executable)
        options = {"seed": 1, "show_progress": False, "iter_warmup": 500}
        theirs = plain.sample(model.stan_data(new), chains=4, **options)
        exported = plain.sample(str(folder / "data.json"), chains=1, iter_sampling=5, **options)
    ours = model.fit(seed=1, progress=False).predict(new)
    np.testing.assert_allclose(
        theirs.stan_variable("log_radon_pred").mean(0), ours["mean"], atol=0.07
    )
    np.testing.assert_allclose(theirs.stan_variable("log_radon_pred").std(0), ours["sd"], rtol=0.07)
    np.testing.assert_array_equal(*theirs.stan_variable("mu_new").T[2:])
    assert exported.stan_variable("log_lik").shape == (5, 919)


def test_stans_errors_use_the_users_names():
    model = fs.Model("height ~ x", DATA.rename(columns={"y": "height"}))
    with pytest.raises(fs.EngineError, match="(?s)rejected the program.*heigth"):
        model.fit(stan_code=model.stan_code().replace("height ~ normal", "heigth ~ normal"))
    model._spec.responses[0].rows.values["y"] = np.zeros(3)
    with pytest.raises(fs.EngineError, match="name=height"):
        model.fit(optimize=False, progress=False)


def test_importing_loads_nothing_heavy():
    script = "import sys, formulastan; print(*sys.modules)"
    loaded = {name.split(".")[0] for name in python(script, cwd=ROOT).communicate()[0].split()}
    assert "formulastan" in loaded
    assert not loaded & {
        "xarray",
        "matplotlib",
        "arviz",
        "arviz_stats",
        "cmdstanpy",
        "rattler",
        "h5py",
    }
