"""Career choice by family income.

The 500 people are simulated here, from the estimates in Wang Minjie's *R for Data Science*.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax

import formulastan as fs

rng = np.random.default_rng(4)
income = rng.uniform(size=500)
scores = np.column_stack([-0.94 - 4.16 * income, -0.40 - 1.84 * income, 0 * income])
career = rng.multinomial(1, softmax(scores, axis=1)).argmax(axis=1) + 1
people = pd.DataFrame({"family_income": income, "career": career})

fit = fs.fit(
    "career ~ family_income",
    people,
    family="categorical",
    reference=3,
    priors={"Intercept": "normal(0, 5)", "b": "normal(0, 5)"},
    seed=1,
)
print(fit, fit.predict({"family_income": [0.1, 0.5, 0.9]}), sep="\n")
fit.plot_effects("family_income").savefig("career.png")
