"""Times formulastan beside brms, rstanarm and Bambi: `python -m benchmarks`."""
