"""How time and memory grow with the job: `python -m benchmarks.scale [NAME...]`.

Each measurement runs in a process of its own, on simulated data.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import formulastan as fs
from benchmarks.peers import WORKERS, worker_command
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


def after_the_fit(tool: str, rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        grouped(rows, 50).to_csv(path := Path(folder) / "data.csv", index=False)
        command = [worker_command(tool)[0], str(WORKERS / "predict_and_loo.py"), tool, str(path)]
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        return {"exit status": result.returncode, "error": result.stderr[-500:]}
    return dict(json.loads(result.stdout.splitlines()[-1]))


MEASUREMENTS: dict[str, Callable[[], Any]] = {
    "importing": importing,
    "building": building,
    "compiling": compiling,
    "million-rows": million_rows,
    **{f"gradients-{n}": lambda n=n: gradients(n) for n in (10_000, 100_000)},
    **{
        f"{tool}-{n}": lambda tool=tool, n=n: after_the_fit(tool, n)
        for n in (1000, 100_000)
        for tool in ("formulastan", "bambi")
    },
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(MEASUREMENTS)
    if len(names) == 1:
        print(names[0], MEASUREMENTS[names[0]](), flush=True)
    else:
        for name in names:
            subprocess.run([sys.executable, "-m", "benchmarks.scale", name], check=True)
