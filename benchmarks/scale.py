"""How time and memory grow with the job: `python -m benchmarks.scale [NAME...]`.

Each measurement runs in a process of its own, on simulated data.
"""

import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import psutil

import formulastan as fs
from benchmarks.cases import TUNED
from formulastan.engines import cache
from formulastan.engines.build import Builder
from formulastan.engines.progress import Progress
from formulastan.engines.toolchain import find_toolchain


def seconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    action()
    return round(time.perf_counter() - start, 3)


def peak_megabytes(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss // 1000


def grouped(rows: int, groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=rows), rng.integers(groups, size=rows)
    eta = 0.5 * x + rng.normal(0, 0.7, groups)[g]
    return pd.DataFrame({"x": x, "g": g, "y": rng.normal(eta), "hit": rng.logistic(eta) > 0})


def importing() -> dict[str, float]:
    def cost(modules: str) -> float:
        command = [sys.executable, "-c", f"import {modules}"]
        return median(seconds(lambda: subprocess.run(command, check=True)) for _ in range(5))

    return {modules: cost(modules) for modules in ("formulastan", "pandas, formulae")}


def building() -> dict[str, float]:
    data = grouped(1_000_000, 50_000).astype({"g": str})
    took = seconds(lambda: fs.Model("y ~ x + (x|g)", data).stan_code())
    return {"seconds": took, "MB": peak_megabytes()}


def compiling() -> dict[str, float]:
    toolchain = find_toolchain(Progress(True))
    builder = Builder(toolchain, False, Progress(False))
    builder.headers()
    builder.main_object()
    cache.clear("programs")
    code = fs.Model("hit ~ x + (1|g)", grouped(100, 5)).stan_code()
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "model.stan").write_text(code)
        (gcc,) = toolchain.cmdstan.parent.glob("*-conda-*-g++")
        command = ["make", f"CXX={gcc}", f"{folder}/model"]
        options: Any = {
            "cwd": toolchain.cmdstan,
            "env": toolchain.environment(),
            "capture_output": True,
        }
        default = seconds(lambda: subprocess.run(command, check=True, **options))
    return {"ours": seconds(lambda: builder.executable(code)), "conda-forge's default": default}


def million_rows() -> dict[str, float]:
    rng = np.random.default_rng(1)
    x = rng.normal(size=(1_000_000, 20))
    y = x @ rng.normal(size=20) + rng.normal(size=len(x))
    data, design = pd.DataFrame(x).add_prefix("x").assign(y=y), np.c_[np.ones(len(x)), x]
    fs.fit("y ~ .", data[:100], progress=False)
    actions = {
        "100 rows": lambda: fs.fit("y ~ .", data[:100], progress=False),
        "1,000,000 rows": lambda: fs.fit("y ~ .", data, progress=False),
        "lstsq": lambda: np.linalg.lstsq(design, y),
    }
    return {name: median(seconds(action) for _ in range(3)) for name, action in actions.items()}


def many_levels() -> dict[str, float]:
    data = grouped(25_000, 5000)
    took = seconds(lambda: fs.fit("y ~ x + factor(g)", data, seed=1, progress=False))
    return {"seconds": took, "MB": peak_megabytes()}


def gradients(rows: int) -> dict[str, float]:
    """With one step in each iteration, the extra time of a longer warm-up is all gradients."""
    model = fs.Model("hit ~ x + (1|g)", grouped(rows, rows // 20))

    def run(warmup: int) -> float:
        options: Any = {"chains": 1, "cores": 1, "draws": 1, "max_treedepth": 1, "progress": False}
        return seconds(lambda: model.fit(warmup=warmup, **options))

    warnings.simplefilter("ignore", fs.FormulaStanWarning)  # one draw is no posterior
    run(1)
    extra = 4_000_000 // rows * 5
    milliseconds = 1000 * (run(200 + extra) - run(200)) / extra
    return {"ms per iteration": round(milliseconds, 3), "MB": peak_megabytes()}


FIRST_FIT = """
import sys, time, pandas, formulastan
formula, family, path, *factors = sys.argv[1:]
data = pandas.read_csv(path).astype(dict.fromkeys(factors, "category"))
start = time.perf_counter()
formulastan.fit(formula, data, family, engine="stanli")
print(time.perf_counter() - start)
"""


def first_fit_on_stanli() -> dict[str, dict[str, float]]:
    found = {}
    for case in TUNED[:3]:
        with tempfile.TemporaryDirectory() as folder:
            case.data().to_csv(path := f"{folder}/data.csv")
            arguments = [case.formula, case.family, path, *case.factors]
            runs = []
            for _ in range(5):
                start = time.perf_counter()
                call = subprocess.check_output([sys.executable, "-c", FIRST_FIT, *arguments])
                runs.append((float(call), time.perf_counter() - start))
        found[case.name] = dict(
            zip(["call", "process"], np.median(runs, 0).round(2).tolist(), strict=True)
        )
    return found


LONG_FIT = """
import signal, formulastan
signal.signal(signal.SIGINT, signal.default_int_handler)
formulastan.fit("y ~ x", {"x": [1, 2, 3, 4.5], "y": [1.1, 3, 2, 5]}, warmup=10**9)
"""


def interrupts() -> dict[str, float]:
    """From the signal until Python and all that it started have ended."""
    found = {}
    cache.clear("programs")
    for stage, word in {"compiling": "-include", "sampling": "method=sample"}.items():
        for kill in (os.kill, os.killpg):
            command = [sys.executable, "-c", LONG_FIT]
            python = psutil.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
            while not has_child(python, word):
                time.sleep(0.1)
            time.sleep(1)
            everyone = [python, *python.children(recursive=True)]
            kill(python.pid, signal.SIGINT)
            found[f"{stage}, {kill.__name__}"] = seconds(partial(psutil.wait_procs, everyone))
    return found


def has_child(process: psutil.Process, word: str) -> bool:
    try:
        return any(word in child.cmdline() for child in process.children(recursive=True))
    except psutil.Error:
        return False


MEASUREMENTS: dict[str, Callable[[], Any]] = {
    "importing": importing,
    "building": building,
    "compiling": compiling,
    "million-rows": million_rows,
    "many-levels": many_levels,
    **{f"gradients-{n}": lambda n=n: gradients(n) for n in (10_000, 100_000)},
    "stanli": first_fit_on_stanli,
    "interrupts": interrupts,
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(MEASUREMENTS)
    if len(names) == 1:
        print(names[0], MEASUREMENTS[names[0]](), flush=True)
    else:
        for name in names:
            subprocess.run([sys.executable, "-m", "benchmarks.scale", name], check=True)
