"""Times each public call of formulastan, or Bambi's counterpart: `TOOL DATA FORMULA [CALL...]`."""

import contextlib
import importlib
import json
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

tool, path, formula, *only = sys.argv[1:]
data = pd.read_csv(path)
unseen = data.assign(g="new " + data.g)
folder = Path(path).parent
Calls = Iterator[tuple[str, Callable[[], Any]]]
warnings.simplefilter("ignore")


def megabytes() -> float:
    own = psutil.Process()
    total = own.memory_info().rss
    for child in own.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += child.memory_info().rss
    return total / 1e6


def measured(action: Callable[[], Any]) -> dict[str, float]:
    """The memory is what the call adds at its peak, with its child processes."""
    sizes, done = [megabytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.03):
            sizes.append(megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    result = action()
    seconds = time.perf_counter() - start
    sizes.append(megabytes())
    done.set()
    watcher.join()
    del result
    return {"seconds": seconds, "megabytes": max(sizes) - sizes[0]}


def started(*arguments: object) -> Callable[[], Any]:
    command = [sys.executable, *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def drawn(plot: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: plot().savefig(folder / "plot.png")


def formulastan_calls(fs: Any) -> Calls:
    quiet = {"seed": 1, "progress": False}
    model = fs.Model(formula, data)
    fit, other = model.fit(**quiet), fs.fit("y ~ x", data, **quiet)
    truth = fit.summary()["mean"]
    fs.fit("count ~ x * f", data[:100], "negbinomial", **quiet)  # compiled beforehand
    fit.save(saved := folder / "fit.nc")
    other.save(folder / "other.nc")
    yield "`Model`", lambda: fs.Model(formula, data)
    yield "`design`, `priors`, `equations`", lambda: (model.design, model.priors, model.equations())
    yield "`stan_code`", model.stan_code
    yield "`stan_code`, fast", lambda: model.stan_code(optimize=True)
    yield "`stan_data`", model.stan_data
    yield "`export`", lambda: model.export(folder / "export")
    yield "`prior_draws`", model.prior_draws
    yield "`prior_predict`", model.prior_predict
    yield "`simulate`", lambda: model.simulate(truth)
    yield "`fit`", lambda: model.fit(**quiet)
    for option, value in [
        ("engine", "stanli"),
        *(("algorithm", a) for a in ("laplace", "pathfinder")),
    ]:
        yield f"`fit`, {value}", lambda chosen={option: value}: model.fit(**quiet, **chosen)
    yield "`fit`, counts", lambda: fs.fit("count ~ x * f", data, "negbinomial", **quiet)
    yield "`update`", lambda: fit.update(priors={"b": "normal(0, 2)"})
    yield "`print`, and as HTML", lambda: (str(fit), fit._repr_html_())
    yield "`summary`", fit.summary
    yield "`summary`, groups", lambda: fit.summary(groups=True)
    yield "`draws`, groups", lambda: fit.draws(groups=True)
    yield "`idata`", lambda: fit.idata
    yield "`group_effects`", lambda: fit.group_effects("g")
    yield "`hypothesis`", lambda: fit.hypothesis("x > 0")
    yield "`predict`", lambda: fit.predict(data)
    yield "`predict`, mean", lambda: fit.predict(data, "mean")
    yield "`predict`, link", lambda: fit.predict(data, "link")
    yield "`predict`, unseen groups", lambda: fit.predict(unseen)
    yield "`predict`, no groups", lambda: fit.predict(data, groups=False)
    yield "`predict`, average", lambda: fit.predict(data, groups="average")
    yield "`predict_draws`", lambda: fit.predict_draws(data)
    yield "`log_likelihood`", fit.log_likelihood
    yield "`effects`", lambda: fit.effects("x")
    yield "`effects`, contrast", lambda: fit.effects("f", "contrast")
    yield "`effects`, slope", lambda: fit.effects("x", "slope")
    yield "`effects`, balanced", lambda: fit.effects("f", over="balanced")
    yield "`predict`, by groups", lambda: fit.predict(data, by="g")
    yield "`loo`", fit.loo
    yield "`loo`, by groups", lambda: fit.loo("g")
    yield "`log_evidence`", fit.log_evidence
    yield "`hypothesis`, of a point", lambda: fit.hypothesis("x = 0.4")
    yield "`icc`", fit.icc
    if len(data) <= 10_000:  # it keeps two arrays of rows by draws
        yield "`to_arviz`", fit.to_arviz
    yield "`compare`", lambda: fs.compare({"a": fit, "b": other})
    yield "`kfold`, 5", lambda: fit.kfold(5)
    yield "`r2`", fit.r2
    yield "`prediction_error`", lambda: fit.prediction_error(data)
    yield "`prior_sensitivity`", fit.prior_sensitivity
    for name in ("trace", "intervals", "pairs", "check"):
        yield f"`plot_{name}`", drawn(getattr(fit, f"plot_{name}"))
    yield "`plot_check`, pit", drawn(lambda: fit.plot_check("pit"))
    yield "`report`", lambda: fit.report(folder / "report.html")
    yield "`plot_groups`", drawn(lambda: fit.plot_groups("g"))
    yield "`plot_effects`", drawn(lambda: fit.plot_effects("x"))
    yield "`plot_predictions`", drawn(lambda: fit.plot_predictions(data[: len(data) // 20]))
    yield "`save`", lambda: fit.save(saved)
    yield "`load`", lambda: fs.load(saved)
    yield "pickling a fit", lambda: pickle.loads(pickle.dumps(fit))
    yield "`formulastan code`", started("-m", tool, "code", formula, path)
    yield "`formulastan fit`", started("-m", tool, "fit", formula, path, "--seed", 1)
    yield "`formulastan predict`", started("-m", tool, "predict", saved, path)
    yield "`formulastan effects`", started("-m", tool, "effects", saved, "f", "--kind", "contrast")
    yield "`formulastan compare`", started("-m", tool, "compare", saved, folder / "other.nc")
    yield "`formulastan report`", started("-m", tool, "report", saved)
    yield "`formulastan cache`", started("-m", tool, "cache")
    yield "`formulastan install`, done before", started("-m", tool, "install")


def bambi_calls(bambi: Any) -> Calls:
    import arviz as az
    import numpy as np
    import xarray as xr

    model = bambi.Model(formula, data)
    idata = model.fit(inference_method="nutpie", chains=4, tune=200, progressbar=False)
    idata.to_netcdf(saved := folder / "fit.nc")

    def predicted(kind: str, name: str, rows: pd.DataFrame = data) -> Any:
        tree = model.predict(idata, kind=kind, data=rows, inplace=False)
        return next(
            node[name]
            for node in tree.children.values()
            if name in node and "chain" in node[name].dims
        )

    def summarised(draws: Any) -> Any:
        values = draws.to_numpy()
        return values.mean((0, 1)), values.std((0, 1)), np.quantile(values, [0.025, 0.975], (0, 1))

    yield "`Model`", lambda: bambi.Model(formula, data).build()
    yield "`summary`", lambda: az.summary(idata, var_names=["Intercept", "x", "f", "x:f", "sigma"])
    yield "`summary`, groups", lambda: az.summary(idata)
    yield "`predict`", lambda: summarised(predicted("response", "y"))
    yield "`predict`, mean", lambda: summarised(predicted("response_params", "mu"))
    yield "`predict_draws`", lambda: predicted("response", "y")
    yield "`log_likelihood`", lambda: model.compute_log_likelihood(idata, inplace=False)
    yield "`effects`", lambda: bambi.interpret.predictions(model, idata, "x")
    yield "`loo`", lambda: az.loo(model.compute_log_likelihood(idata, inplace=False))
    yield "`save`", lambda: idata.to_netcdf(saved)
    yield "`load`", lambda: xr.load_datatree(saved)


for module in ("matplotlib.pyplot", "arviz_plots", "arviz_stats"):  # slow, but only once
    importlib.import_module(module)
calls = {"formulastan": formulastan_calls, "bambi": bambi_calls}[tool]
for name, action in [
    ("start-up", started("-c", f"import {tool}")),
    *calls(importlib.import_module(tool)),
]:
    if not only or any(word in name for word in only):
        print("\nRESULT", json.dumps({"name": name, **measured(action)}), flush=True)
