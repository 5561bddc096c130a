"""Times prediction intervals and LOO after a fit of `y ~ x + (1|g)`: `TOOL DATA`."""

import importlib
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd

tool, path = sys.argv[1:]
library = importlib.import_module(tool)
data = pd.read_csv(path).astype({"g": "category"})
model = library.Model("y ~ x + (1|g)", data)


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def measured(action: Callable[[], Any]) -> dict[str, float]:
    before = peak = megabytes()
    start = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(action)
        while not wait([running], 0.01).done:
            peak = max(peak, megabytes())
        running.result()
    took = time.perf_counter() - start
    return {"seconds": round(took, 3), "peak MB": round(peak), "added MB": round(peak - before)}


if tool == "formulastan":
    fit = model.fit(seed=1, progress=False)
    actions = {"predict": lambda: fit.predict(data), "loo": fit.loo}
else:
    idata = model.fit(inference_method="nutpie", chains=4, random_seed=1, progressbar=False)

    def predict() -> None:
        predicted = model.predict(idata, kind="response", data=data, inplace=False)
        group = "predictions" if "predictions" in predicted.children else "posterior_predictive"
        draws = predicted[group]["y"].to_numpy()
        draws.mean(axis=(0, 1)), draws.std(axis=(0, 1)), np.quantile(draws, [0.025, 0.975], (0, 1))

    def loo() -> None:
        arviz_stats.loo(model.compute_log_likelihood(idata, inplace=False))

    actions = {"predict": predict, "loo": loo}

print(json.dumps({name: measured(action) for name, action in actions.items()}))
