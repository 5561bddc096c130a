"""Fits ten models of the grouse ticks in turn, and prints the seconds that each took."""

import importlib
import json
import sys
import time

import numpy as np
import pandas as pd

path, tool, *engine = sys.argv[1:]
library = importlib.import_module(tool)
data = pd.read_csv(path).astype(dict.fromkeys(["YEAR", "BROOD", "LOCATION"], "category"))
data = data.assign(log_ticks=np.log1p(data.TICKS), has_ticks=(data.TICKS > 0).astype(int))
slopes = "scale(HEIGHT) + YEAR"
sides = [slopes, f"{slopes} + (1|LOCATION)", f"{slopes} + (1|LOCATION) + (1|BROOD)"]
families = {"log_ticks": "gaussian", "has_ticks": "bernoulli", "TICKS": "poisson"}
models = [("log_ticks ~ scale(HEIGHT)", "gaussian")]
models += [(f"{y} ~ {side}", family) for y, family in families.items() for side in sides]

seconds = []
for formula, family in models:
    start = time.perf_counter()
    if tool == "bambi":
        model = library.Model(formula, data, family=family)
        model.fit(inference_method="nutpie", chains=4, cores=2, random_seed=1, progressbar=False)
    else:
        library.fit(formula, data, family, engine=engine[0], seed=1, progress=False)
    seconds.append(round(time.perf_counter() - start, 1))
print(json.dumps({"total": round(sum(seconds), 1), "each": seconds}))
