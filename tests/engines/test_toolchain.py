"""Finding and installing CmdStan, and the cache that many processes share."""

import concurrent.futures
import errno
import fcntl
import os
import re
import shutil
import socket
import time

import numpy as np
import pytest

import formulastan as fs
from formulastan.engines import build, cache
from formulastan.engines.build import Builder
from formulastan.engines.toolchain import find_toolchain, users_own
from tests.catalogue import DATA
from tests.processes import QUIET, child_named, fake_cmdstan, fit_line, is_gone, python, wait_until

pytestmark = [
    pytest.mark.filterwarnings("ignore::formulastan.FormulaStanWarning"),
    pytest.mark.usefixtures("no_stray_processes"),
]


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


def test_folders_that_the_user_did_not_choose_are_no_obstacle(no_toolchain, monkeypatch):
    home = no_toolchain / ".cmdstan"
    old = fake_cmdstan(home / "cmdstan-2.30.0", "2.30.0")
    monkeypatch.setenv("CMDSTAN", str(old))  # as cmdstanpy.cmdstan_path() leaves it
    assert users_own() is None
    threaded = fake_cmdstan(home / "cmdstan-2.36.0-threads", "2.36.0")
    (home / "cmdstan-2.40.0").mkdir()
    assert users_own().cmdstan == threaded
    assert fake_cmdstan(home / "cmdstan-2.100.1", "2.100.1") == users_own().cmdstan
    monkeypatch.setenv("CMDSTAN", str(threaded))
    assert users_own().cmdstan == threaded


@pytest.mark.parametrize("refusal", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_disk_without_locks_still_builds_once(refusal, no_toolchain, monkeypatch):
    def flock(*_):
        raise OSError(refusal, os.strerror(refusal))

    def fill(folder):
        builds.append(folder)
        time.sleep(0.2)

    builds = []
    monkeypatch.setattr(fcntl, "flock", flock)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        folders = set(threads.map(lambda _: cache.entry("programs", "a", fill), range(4)))
    assert [*folders] == builds
    ended = python("")
    ended.wait()
    (cache.root() / "programs" / "b.holder").write_text(f"{ended.pid}\n{socket.gethostname()}\n")
    assert cache.is_complete(cache.entry("programs", "b", fill))


def test_another_compiler_gets_headers_of_its_own(no_programs, monkeypatch):
    toolchain, run = find_toolchain(QUIET), Builder.run
    usual = Builder(toolchain, False, QUIET).headers().name

    def upgraded(self, command, *others):
        return run(self, command, *others) + "upgraded" * ("--version" in command)

    monkeypatch.setattr(cache, "entry", lambda kind, name, fill: name)
    assert Builder(toolchain, False, QUIET).headers() == usual
    monkeypatch.setattr(Builder, "run", upgraded)
    assert Builder(toolchain, False, QUIET).headers() != usual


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


@pytest.mark.parametrize("missing", ["make", "no-such-c++"])
def test_a_missing_tool_is_named(missing, tmp_path, monkeypatch):
    (tmp_path / "cmdstan").symlink_to(cmdstan := find_toolchain(QUIET).cmdstan)
    (tmp_path / "bin").mkdir()
    if missing != "make":
        for tool in ("make", "uname", "sh"):
            found = shutil.which(tool) or cmdstan.parent / tool
            (tmp_path / "bin" / tool).symlink_to(found)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("CXX", missing)
    monkeypatch.setenv("CMDSTAN", str(tmp_path / "cmdstan"))
    monkeypatch.setenv("FORMULASTAN_CACHE", str(tmp_path / "cache"))
    with pytest.raises(fs.EngineError, match=f"{re.escape(missing)} was not found.*stanli"):
        fit_line()


def test_a_damaged_toolchain_is_named(no_toolchain):
    cache.entry("toolchain", "cmdstan-2.39", lambda folder: None)
    with pytest.raises(fs.EngineError, match="damaged.*cache --clear"):
        fit_line()


FIT_SHIFTED = """
import sys, formulastan as fs
shift = float(sys.argv[1])
y = [shift - 1, shift + 1.5, shift - 0.5] * 10
fit = fs.fit("y ~ x", {"x": [1, 2, 3, 4, 5, 6] * 5, "y": y})
print(fit.predict({"x": 3.5})["mean"].iloc[0])
"""


def what_eight_processes_say():
    processes = [python(FIT_SHIFTED, 100 * number) for number in range(8)]
    outputs = [process.communicate() for process in processes]
    assert [round(float(out or "nan"), 0) for out, _ in outputs] == list(range(0, 800, 100)), (
        outputs
    )
    return "".join(err for _, err in outputs)


@pytest.mark.slow
def test_eight_processes_share_one_build_and_a_damaged_one_is_redone(no_programs, capsys):
    said = what_eight_processes_say()
    assert said.count("Compiling") == said.count('engine="stanli"') == 1
    (program,) = cache.entries("programs")
    (program / "model").write_bytes(b"cut short")
    assert len(fit_line(progress=True).summary()) == 3
    assert "Compiling" in capsys.readouterr().err
    assert not list((no_programs / "tmp é").iterdir())


@pytest.mark.slow
def test_eight_threads_share_one_build_for_each_program(no_programs, capsys, monkeypatch):
    monkeypatch.setattr(build, "unsaid_advice", [build.SKIP_THE_WAIT])

    def mean(number):
        data = DATA.assign(**{f"y{number}": DATA.y + 100 * number})
        formula = f"y{number} ~ {['1', 'x', '1', 'x + z * f'][number % 4]}"
        return fit_line(data, formula, progress=True).predict()["mean"].mean()

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        means = list(threads.map(mean, range(8)))
    np.testing.assert_allclose(means, DATA.y.mean() + 100 * np.arange(8), atol=0.1)
    said = capsys.readouterr().err
    assert said.count("Compiling") == len(cache.entries("programs")) == 2
    assert said.count("To skip the wait") == 1


@pytest.mark.slow
def test_a_killed_install_is_redone_once_for_eight_processes(no_toolchain):
    process = python(FIT_SHIFTED, 0)
    installer = child_named(process, "download.py")
    wait_until(lambda: list(cache.root().glob("toolchain/*/bin/*")), 600)
    process.kill()
    wait_until(lambda: is_gone(installer), 5)
    assert not any(map(cache.is_complete, cache.entries("toolchain")))
    said = what_eight_processes_say()
    assert [said.count(step) for step in ("Installing", "Precompiling", "Compiling")] == [1, 1, 1]
    cache.clear(*cache.MOST_ENTRIES)
