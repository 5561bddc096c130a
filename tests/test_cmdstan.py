"""Real CmdStan: sampling, the cache, the toolchain, and faults."""

import concurrent.futures
import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import formulastan as fs
from formulastan.engines import cache
from formulastan.engines.build import Builder
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import find_toolchain, users_own
from tests.catalogue import DATA
from tests.helpers import ROOT, assert_agrees, example_data

QUIET = Progress(False)
pytestmark = pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning")


def fit_line(data=DATA, formula="y ~ x", **options):
    return fs.fit(formula, data, **{"seed": 1, "progress": False} | options)


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.fixture(autouse=True)
def no_stray_processes():
    yield
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if "multiprocessing" not in " ".join(child.cmdline()):
                child.kill()


@pytest.fixture
def no_programs(tmp_path, monkeypatch):
    """A cache with the usual toolchain and headers and no executable, on an awkward path."""
    toolchain = find_toolchain(QUIET)
    headers = Builder(toolchain, False, QUIET).headers().parent
    folder = tmp_path / "caché (my $own) #1"
    (folder / "tmp é").mkdir(parents=True)
    (folder / "headers").symlink_to(headers)
    monkeypatch.setenv("CMDSTAN", str(toolchain.cmdstan))
    monkeypatch.setenv("FORMULASTAN_CACHE", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder / "tmp é"))
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "tmp é"))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def no_toolchain(tmp_path, monkeypatch):
    for name in ("CMDSTAN", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FORMULASTAN_CACHE", str(tmp_path / "cache"))
    return tmp_path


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


def test_an_executor_gives_the_same_draws():
    with concurrent.futures.ProcessPoolExecutor(2) as executor:
        remote = fit_line(executor=executor)
    assert remote.draws().equals(fit_line().draws())
    assert pickle.loads(pickle.dumps(remote)).predict().equals(remote.predict())


def test_a_response_near_ten_billion_keeps_its_digits():
    near, far = (fit_line(DATA.assign(y=DATA.y + shift)).summary() for shift in (0, 1e10))
    far.loc["Intercept", "mean"] -= 1e10
    for label, row in near.iterrows():
        assert_agrees(far.loc[label], row["mean"], row["sd"], row["sd"] / 50)


@pytest.mark.parametrize("algorithm", ["pathfinder", "laplace"])
def test_quick_looks_are_close_and_marked(algorithm):
    data = example_data("line")
    rough, exact = fit_line(data, algorithm=algorithm), fit_line(data).summary()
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


FIT_SHIFTED = """
import sys, formulastan as fs
shift = float(sys.argv[1])
y = [shift - 1, shift + 1.5, shift - 0.5] * 10
fit = fs.fit("y ~ x", {"x": [1, 2, 3, 4, 5, 6] * 5, "y": y})
print(fit.predict({"x": 3.5})["mean"].iloc[0])
"""


def test_one_build_serves_processes_and_threads_on_any_path(no_programs, capsys):
    processes = [python(FIT_SHIFTED, 100 * number) for number in range(4)]
    outputs = [process.communicate() for process in processes]
    assert [round(float(out)) for out, _ in outputs] == [0, 100, 200, 300]
    assert sum("Compiling" in err for _, err in outputs) == 1

    def other_data(number):
        data = DATA.rename(columns={"y": "height"}).assign(height=DATA.y + 100 * number)
        return fit_line(data, "height ~ x + z * f", progress=True).predict()["mean"].mean()

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        means = list(threads.map(other_data, range(8)))
    np.testing.assert_allclose(means, DATA.y.mean() + 100 * np.arange(8), atol=0.1)
    assert "Compiling" not in capsys.readouterr().err

    (program,) = cache.entries("programs")
    (program / "model").write_bytes(b"cut short")
    assert len(fit_line(progress=True).summary()) == 3
    assert "Compiling" in capsys.readouterr().err
    assert not list((no_programs / "tmp é").iterdir())


def test_many_fits_leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process, sizes = psutil.Process(), []
    for seed in range(200):
        fit_line(seed=seed, chains=1, draws=200, adapt_delta=0.8)
        sizes.append((process.memory_info().rss / 1e6, process.num_fds()))
    assert not list(tmp_path.iterdir())
    assert np.all(np.subtract(sizes[-1], sizes[50]) < (20, 3))


def child_named(process, name):
    while process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            try:
                if any(name in word for word in child.cmdline()):
                    return child
            except psutil.Error:
                continue
        time.sleep(0.02)
    raise AssertionError(process.communicate())


LONG_FIT = """
import signal, formulastan as fs
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
fs.fit("y ~ x", {"x": [1, 2, 3, 4.5], "y": [1.1, 3, 2, 5]}, warmup=10**9)
"""


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["python alone", "its group"])
def test_an_interrupt_ends_the_chains(kill, tmp_path):
    process = python(LONG_FIT, start_new_session=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    chain = child_named(process, "num_warmup")
    kill(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert not chain.is_running()
    assert not list(tmp_path.iterdir())


def test_a_chain_that_dies_is_reported():
    process = python(LONG_FIT)
    child_named(process, "num_warmup").kill()
    assert "was ended by signal 9" in process.communicate(timeout=30)[1]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_is_not_taken_for_a_finished_one(sent, no_programs):
    process = python(LONG_FIT, start_new_session=True)
    compiler = child_named(process, "-include")
    (os.kill if sent == signal.SIGINT else os.killpg)(process.pid, sent)
    process.communicate(timeout=30)
    assert not compiler.is_running() or compiler.status() == psutil.STATUS_ZOMBIE
    assert not any(map(cache.is_complete, cache.entries("programs")))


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
    model._spec.rows.values["y"] = np.zeros(3)
    with pytest.raises(fs.EngineError, match="name=height"):
        model.fit(optimize=False, progress=False)


def fake_cmdstan(folder, version="2.38.0"):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


def test_the_users_own_cmdstan_comes_first(no_toolchain, monkeypatch):
    assert users_own() is None
    fake_cmdstan(no_toolchain / ".cmdstan" / "cmdstan-2.9.0", "2.9.0")
    assert users_own() is None
    for variable, value, inside in [
        ("HOME", no_toolchain, ".cmdstan/cmdstan-2.38.0"),
        ("CONDA_PREFIX", no_toolchain / "conda", "bin/cmdstan"),
        ("CMDSTAN", no_toolchain / "own", "."),
    ]:
        monkeypatch.setenv(variable, str(value))
        assert fake_cmdstan(value / inside) == find_toolchain(QUIET).cmdstan
    monkeypatch.setenv("CMDSTAN", str(fake_cmdstan(no_toolchain / "old", "2.20.0")))
    with pytest.raises(fs.EngineError, match="2.20.0.*too old"):
        fit_line()
    monkeypatch.setenv("CMDSTAN", str(no_toolchain / "nowhere"))
    with pytest.raises(fs.EngineError, match="not a built CmdStan"):
        fit_line()


def test_installing_can_be_forbidden(no_toolchain, monkeypatch):
    monkeypatch.setenv("FORMULASTAN_NO_INSTALL", "1")
    with pytest.raises(fs.EngineError, match="FORMULASTAN_NO_INSTALL.*formulastan install"):
        fit_line()


def test_an_unreachable_channel_says_what_to_do(no_toolchain, monkeypatch, capsys):
    unfinished = fake_cmdstan(no_toolchain / "cache/toolchain/cmdstan-2.39/bin/cmdstan")
    monkeypatch.setenv("FORMULASTAN_CHANNEL", (no_toolchain / "no-channel").as_uri())
    with pytest.raises(fs.EngineError, match="If you are offline"):
        fit_line()
    assert "Installing CmdStan 2.39" in capsys.readouterr().err
    assert not unfinished.exists()


def test_the_cache_is_private_and_bounded(no_toolchain, monkeypatch):
    monkeypatch.setitem(cache.MOST_ENTRIES, "programs", 3)
    for name in "abcad":
        cache.entry("programs", name, lambda folder: (folder / "model").write_text("x"))
        time.sleep(0.02)
    assert [folder.name for folder in cache.entries("programs")] == list("cad")
    assert cache.root().stat().st_mode & 0o777 == 0o700
    cache.root().chmod(0o777)
    with pytest.raises(fs.EngineError, match="Other users"):
        fit_line()
    shutil.rmtree(cache.root())
    cache.root().touch()
    with pytest.raises(fs.EngineError, match="cannot be written.*FORMULASTAN_CACHE"):
        fit_line()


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
