import os
import sys

# The tests run in parallel processes, which threads in BLAS would only slow down.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.pop("FORMULASTAN_ENGINE", None)

import contextlib
import tempfile

import cmdstanpy  # noqa: F401  (its temporary folder must not land in one that a test watches)
import psutil
import pytest
from hypothesis import settings

from formulastan.engines.build import Builder
from formulastan.engines.toolchain import find_toolchain
from formulastan.stan.forms import choose
from tests.processes import QUIET

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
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


@pytest.fixture(autouse=True)
def no_figures_left_open():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def two_threads_suffice(monkeypatch):
    """To be chosen over the vectorised likelihood."""
    monkeypatch.setattr(choose, "THREADS_TO_BEAT_VECTORS", 2)
