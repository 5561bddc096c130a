"""A tour of Stan's blocks, through three small models on simulated data."""

import numpy as np

import formulastan as fs

rng = np.random.default_rng(1)

# A mean and a spread: data, parameters, model and generated quantities.
heights = {"y": rng.normal(5, 2, 30)}
mean = fs.fit(
    "y ~ 1", heights, priors={"Intercept": "normal(0, 10)", "sigma": "exponential(0.1)"}, seed=1
)
print(mean.model.stan_code(), mean, sep="\n")

# A line adds transformed data and transformed parameters, which centre x.
x = rng.uniform(0, 10, 50)
points = {"x": x, "y": rng.normal(1 + 0.5 * x, 1)}
line = fs.fit("y ~ x", points, seed=1)
print(line.model.stan_code(), line, line.draws().head(), sep="\n")
line.plot_check().savefig("tour_check.png")
line.plot_intervals().savefig("tour_intervals.png")
line.plot_trace().savefig("tour_trace.png")

# A Poisson rate. The prior is on its log, and the prediction is the rate itself.
counts = {"y": rng.poisson(4, 25)}
poisson = fs.fit("y ~ 1", counts, "poisson", priors={"Intercept": "normal(1, 2)"}, seed=1)
rate = poisson.predict(kind="mean").iloc[0]
print(poisson.model.stan_code(), poisson, rate, sep="\n")
