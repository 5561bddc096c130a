"""Formula, data and priors to a `ModelSpec`, which is the model whichever way it is sampled."""
