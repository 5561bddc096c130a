"""Simple and multiple regression with flat priors, on simulated data."""

import numpy as np
import pandas as pd

import formulastan as fs

rng = np.random.default_rng(2)
flat = {"Intercept": "flat", "b": "flat", "sigma": "flat"}

few = pd.DataFrame({"x": rng.uniform(size=100)})
few["y"] = rng.normal(2 + 3 * few["x"], 0.5)
simple = fs.fit("y ~ x", few, priors=flat, seed=1)
print(simple)
simple.plot_effects("x").savefig("regression_line.png")

many = pd.DataFrame(rng.uniform(size=(1000, 5)), columns=["x1", "x2", "x3", "x4", "x5"])
many["y"] = rng.normal(many @ [1, 2, 4, -1, -3], 1.5)
multiple = fs.fit("y ~ x1 + x2 + x3 + x4 + x5", many, priors=flat, seed=1)
print(multiple)
multiple.plot_intervals().savefig("regression_intervals.png")
