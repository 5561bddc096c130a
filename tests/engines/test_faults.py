"""Interrupts, kills, failing chains and bad disks, with real processes."""

import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import formulastan as fs
from formulastan.engines import cache
from formulastan.engines.toolchain import find_toolchain
from tests.catalogue import DATA, make_data
from tests.helpers import ROOT, short_fit
from tests.processes import QUIET, child_named, fit_line, is_gone, python, wait_until

pytestmark = [
    pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning"),
    pytest.mark.usefixtures("no_stray_processes"),
]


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


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["python alone", "its group"])
def test_an_interrupt_ends_the_compiler(kill, no_programs):
    process = python(LONG_FIT, start_new_session=True)
    compiler = child_named(process, "-include")
    kill(process.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert is_gone(compiler)
    assert not cache.entries("programs")
    assert not list((no_programs / "tmp é").iterdir())


def test_an_interrupt_ends_stanli():
    process = python(LONG_FIT.replace("warmup=", "engine='stanli', warmup="))
    wait_until(lambda: sum(psutil.Process(process.pid).cpu_times()[:2]) > 5)
    process.send_signal(signal.SIGINT)
    assert "raise_interrupt" in process.communicate(timeout=30)[1]


def test_the_run_after_a_killed_build_recovers(no_programs):
    process = python(LONG_FIT)
    compiler = child_named(process, "-include")
    process.kill()  # Python alone, so the compiler goes on writing while the next run builds
    process.wait()
    (unfinished,) = cache.entries("programs")
    assert not cache.is_complete(unfinished)
    assert fit_line().diagnostics.ok
    wait_until(lambda: is_gone(compiler))
    assert cache.is_complete(unfinished)


@pytest.mark.slow
def test_a_read_only_cmdstan_with_no_main_program_for_threads(tmp_path):
    cmdstan = find_toolchain(QUIET).cmdstan
    sources = shutil.copytree(cmdstan / "src", tmp_path / "src")
    (sources / "cmdstan" / "main_threads.o").unlink()
    make_data(4001).to_csv(data := tmp_path / "data.csv")
    arguments = ["fit", "hit ~ x", data, "--chains", "1", "--cores", "2"]
    variables = {"CMDSTAN": cmdstan, "FORMULASTAN_CACHE": tmp_path, "STAN_NUM_THREADS": 1}
    result = with_mount(f"--bind -o ro {sources}", cmdstan / "src", *arguments, **variables)
    assert "Building CmdStan's main program" in result.stderr
    assert "The sampling looks sound" in result.stdout


KILLED_SAVE = """
import os, signal, sys, formulastan as fs
fit = fs.load(sys.argv[1]).update("y ~ 1")
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
fit.save(sys.argv[1])
"""


def test_a_killed_save_leaves_the_earlier_fit(tmp_path):
    fit, path = short_fit("y ~ x", DATA), tmp_path / "fit.nc"
    fit.save(path)
    assert python(KILLED_SAVE, path).wait() == -signal.SIGKILL
    assert fs.load(path).draws().equals(fit.draws())
    assert list(tmp_path.rglob("*.nc")) == [path]
    fit.update("y ~ 1").save(path)
    assert len(fs.load(path).summary()) == 2


@pytest.mark.parametrize("engine", ["cmdstan", "stanli"])
def test_a_chain_that_cannot_start_says_why(engine):
    negative_rate = {"link": "identity", "priors": {"Intercept": "uniform(-9, -8)"}}
    with pytest.raises(fs.EngineError, match="(?s)no starting point.*Rate parameter"):
        fit_line(DATA, "count ~ 1", family="poisson", engine=engine, **negative_rate)


def test_what_stanli_cannot_run_is_an_error():
    model = fs.Model("y ~ 1", DATA)
    edited = model.stan_code().replace(
        "model {", "model {\ntarget += inc_beta(2, 3, 1 / (1 + sigma));"
    )
    with pytest.raises(fs.EngineError, match="stanli cannot run.*inc_beta"):
        model.fit(stan_code=edited, engine="stanli")


def with_mount(mount, folder, *arguments, **variables):
    """The command line, with `folder` mounted in a namespace that no other process sees."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("This system allows no private mounts.")
    script = f'mount {mount} "$0" && exec "$@"'
    command = [
        *unshare,
        "sh",
        "-c",
        script,
        folder,
        sys.executable,
        "-m",
        "formulastan",
        *arguments,
    ]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    return result


SMALL_DISK = "-t tmpfs -o size=16k,mode=700 tmpfs"
LINE = ["fit", "y ~ x", ROOT / "examples" / "data" / "line.csv"]


def test_a_full_disk_while_sampling(tmp_path):
    result = with_mount(SMALL_DISK.replace("16k", "100k"), tmp_path, *LINE, TMPDIR=tmp_path)
    assert result.returncode == 1
    assert re.search(f"{tmp_path}.*(0 MB free|No space left).*TMPDIR", result.stderr)


def test_a_full_disk_while_building(no_programs):
    (programs := no_programs / "programs").mkdir()
    result = with_mount(SMALL_DISK, programs, *LINE)
    assert "cannot be written: No space left on device" in result.stderr


def test_a_full_disk_while_saving(tmp_path):
    result = with_mount(SMALL_DISK, tmp_path, *LINE, "--save", tmp_path / "fit.nc")
    assert "Intercept" in result.stdout
    assert "could not be saved" in result.stderr
    assert "No space left on device" in result.stderr


def test_a_read_only_cache_serves_what_it_has():
    fit_line()
    read_only = '--bind -o ro "$0"'
    assert with_mount(read_only, cache.root(), *LINE).returncode == 0
    never_built = with_mount(read_only, cache.root(), *LINE, "--prior", "sigma=frechet(2, 5)")
    assert "cannot be written: Read-only file system" in never_built.stderr
