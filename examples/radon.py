"""Radon in Minnesota homes: pooled, unpooled and partially pooled (Gelman and Hill 2007)."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import formulastan as fs

radon = pd.read_csv(Path(__file__).parent / "data" / "radon.csv")

# Counties with no first-floor reading say nothing about their own unpooled slope.
warnings.filterwarnings("ignore", ".*zero in every row")

models = {
    "pooled": ("log_radon ~ floor", {}),
    "unpooled": (
        "log_radon ~ 0 + county + county:floor",
        {"b": "normal(0, 100)", "sigma": "cauchy(0, 5)"},
    ),
    "partially pooled": (
        "log_radon ~ floor + (floor||county)",
        {"sd": "cauchy(0, 5)", "sigma": "cauchy(0, 5)"},
    ),
    "correlated": ("log_radon ~ floor + (floor|county)", {}),
}
fits = {
    name: fs.fit(formula, radon, priors=priors, seed=1)
    for name, (formula, priors) in models.items()
}
print(fits["correlated"])

# Hold out a fifth of the houses, but never a county's first: the unpooled model needs each one.
rng = np.random.default_rng(1)
is_held_out = radon.duplicated("county") & (rng.random(len(radon)) < 0.2)
errors = pd.DataFrame(
    {
        name: fit.update(data=radon[~is_held_out]).prediction_error(radon[is_held_out])
        for name, fit in fits.items()
    }
).T
print(errors)

counties = {"county": ["CASS", "CROWWING", "FREEBORN"]}
for name in ("unpooled", "partially pooled"):
    figure = fits[name].plot_effects("floor", panels=counties)
    figure.suptitle(name.capitalize())
    figure.axes[0].set_ylim(-1, 4)  # CASS's unpooled band is its prior, hundreds wide
    figure.savefig(f"radon_{name.replace(' ', '_')}.png", dpi=130)
fits["correlated"].plot_groups("county").savefig("radon_counties.png")
