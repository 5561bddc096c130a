"""Fits one case with formulastan or Bambi at their defaults, once for each seed on stdin."""

import importlib
import json
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd

job = json.loads(Path(sys.argv[1]).read_text())
library = importlib.import_module(job["tool"])
data = pd.read_csv(job["data"]).astype(dict.fromkeys(job["factors"], "category"))
family, *others = job["families"]


def fit_formulastan(seed: int) -> Any:
    responses = [formula.split()[0] for formula in job["formula"].split(";")]
    families = dict(zip(responses, job["families"], strict=True)) if others else family
    return library.fit(
        job["formula"], data, families, priors=job["priors"], seed=seed, progress=False
    )


def fit_bambi(seed: int) -> Any:
    name = {"negbinomial": "negativebinomial", "student": "t"}.get(family, family)
    model = library.Model(library.Formula(*job["formula"].split(";")), data, family=name)
    return model.fit(
        inference_method="nutpie", chains=4, cores=job["cores"], random_seed=seed, progressbar=False
    )


def answer(**figures: object) -> None:
    print("\nRESULT", json.dumps(figures), flush=True)


def flattened(statistic: Any) -> Any:
    return np.concatenate([values.to_numpy().ravel() for values in statistic.data_vars.values()])


if job["tool"] == "formulastan":
    importlib.import_module("formulastan.engines.cache").clear("programs")
else:
    if "censored" in data:
        data["status"] = np.where(data["censored"], "right", "none")
    if family == "cumulative":
        response = job["formula"].split()[0]
        data[response] = pd.Categorical(data[response], ordered=True)

for line in sys.stdin:
    start = time.perf_counter()
    result = {"formulastan": fit_formulastan, "bambi": fit_bambi}[job["tool"]](int(line))
    answer(seconds=time.perf_counter() - start)
    idata = getattr(result, "idata", result)
    posterior = idata["posterior"].to_dataset()
    answer(
        ess=float(np.nanmin(flattened(arviz_stats.ess(posterior, method="bulk")))),
        r_hat=float(np.nanmax(flattened(arviz_stats.rhat(posterior)))),
        divergences=int(idata["sample_stats"]["diverging"].sum()),
        version=version(job["tool"]),
    )
