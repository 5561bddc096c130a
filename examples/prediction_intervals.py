"""Prediction intervals for new x, and how they fan out far from the data."""

from pathlib import Path

import numpy as np
import pandas as pd

import formulastan as fs

data = pd.read_csv(Path(__file__).parent / "data" / "line.csv")
priors = {"Intercept": "normal(0, 100)", "b": "normal(0, 100)", "sigma": "inv_gamma(0.001, 0.001)"}
new = pd.DataFrame({"x": range(10, 100, 10)})

fit = fs.fit("y ~ x", data, priors=priors, seed=1)
intervals = fit.predict(new).set_index(new["x"])
print(fit, intervals, sep="\n")
fit.plot_predictions(new, style="violins").savefig("intervals.png")

# With x spread a tenth as widely, the slope is ten times less certain.
rng = np.random.default_rng(314)
x = rng.normal(50, 1, 1000)
narrow = fit.update(data={"x": x, "y": rng.normal(10 + 0.8 * x, 7)})
fanned = narrow.predict(new).set_index(new["x"])
print(fanned)
narrow.plot_predictions(new, style="violins").savefig("intervals_narrow.png")
