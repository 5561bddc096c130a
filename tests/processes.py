"""What the tests of real processes share."""

import subprocess
import sys
import time

import psutil

import formulastan as fs
from formulastan.engines.progress import Progress
from tests.catalogue import DATA

QUIET = Progress(False)


def fit_line(data=DATA, formula="y ~ x", **options):
    return fs.fit(formula, data, **{"seed": 1, "progress": False, "engine": "cmdstan"} | options)


def fake_cmdstan(folder, version="2.38.0"):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "stanc").touch()
    (folder / "makefile").write_text(f"CMDSTAN_VERSION := {version}\n")
    return folder


def python(script, *arguments, **options):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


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


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
