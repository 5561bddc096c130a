"""One simulation: draw from the priors, simulate rows, fit, and place the truth among the draws."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import formulastan as fs
from calibration.cases import CASES, HELD_OUT, Case, prior_for, rows_for
from formulastan.fitting import sampling
from formulastan.posterior.prediction import Prediction
from formulastan.posterior.simulation import stated_draw
from formulastan.stan.render import Program, render

PROBABILITIES = (0.5, 0.95)
HELD_OUT_ROWS = {"seen": slice(0, HELD_OUT), "unseen": slice(HELD_OUT, None)}


@dataclass(frozen=True)
class Simulation:
    ranks: dict[str, float]  # from 0 to 1, by quantity
    coverage: dict[tuple[str, float], float]  # by the kind of held-out row and the probability
    has_atoms: bool  # then an interval holds at least its probability, and not exactly that
    is_sound: bool
    forms: list[str]


def simulate(name: str, number: int, engine: str) -> Simulation:
    case, rng = CASES[name], np.random.default_rng([number, *name.encode()])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fs.FormulaStanWarning)
        truth, model, held_out = drawn_world(case, rng)
        settings = {"cores": 1, "progress": False, "engine": engine} | case.settings
        with mock.patch.object(sampling, "render", without_line(case.dropped)):
            fit = model.fit(seed=new_seed(rng), **settings)
    pairs = {label: (truth[label], draws) for label, draws in fit.draws(groups=True).items()}
    pairs["log-likelihood"] = true_log_likelihood(fit, truth), fit.log_likelihood().sum("row")
    response = model._spec.responses[-1]
    family, support = response.family, response.family.support
    y = response.encode(held_out, observed=True).values["y"].reshape(len(held_out), -1)[:, 0]
    predicted = Prediction.of(fit._draws.about(response.name), held_out).draws("response")
    predicted = predicted[0] if family.is_multivariate else predicted
    pairs |= {f"{kind} row": (y[at][0], predicted[at][0]) for kind, at in HELD_OUT_ROWS.items()}
    return Simulation(
        {quantity: rank(*pair, rng) for quantity, pair in pairs.items()},
        {} if family.is_one_of_categories else coverage(fit, response.name, held_out, y),
        support.is_discrete or (support.has_lower and support.lower == 0),
        fit.diagnostics.ok,
        re.findall(r"(?m)^// - (.*)", fit.stan_code()),
    )


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def model_of(case: Case, rows: pd.DataFrame, priors: dict[str, str]) -> fs.Model:
    return fs.Model(case.formula, rows[: case.rows], case.family, priors=priors, **case.options)


def drawn_world(case: Case, rng: np.random.Generator) -> tuple[Any, fs.Model, pd.DataFrame]:
    """The truth, a model of data drawn from it, and held-out rows drawn from it too."""
    rows = rows_for(case, rng)
    keys = model_of(case, rows, case.priors).priors.query("default")["key"]
    priors = {
        key: prior_for(key) for key in keys if not re.fullmatch(case.defaults, key)
    } | case.priors
    while True:
        seed = new_seed(rng)
        source = model_of(case, rows, priors)
        if case.predictors:
            rows = case.predictors(rows, source.prior_draws(1, seed=seed).iloc[0], rng)
            source = model_of(case, rows, priors)
        truth = source.prior_draws(1, groups=True, seed=seed).iloc[0]
        whole = source.simulate(truth, rows, seed=new_seed(rng))
        # Unlike new rows, the fitted ones have the true values of me() that are in `truth`.
        fitted = whole if case.is_serial else source.simulate(truth, seed=new_seed(rng))
        # Passing over a data set for what it shows, whatever the truth, keeps the ranks uniform.
        if "rank" not in fitted or fitted["rank"][: case.rows].nunique() == 3:
            model = model_of(case, case.observe(fitted) if case.observe else fitted, priors)
            return truth, model, whole[case.rows :]


def without_line(pattern: str | None) -> Any:
    def rendered(*arguments: Any, **options: Any) -> Program:
        program = render(*arguments, **options)
        return replace(program, code=re.sub(pattern, "", program.code)) if pattern else program

    return rendered


def true_log_likelihood(fit: fs.Fit, truth: Any) -> float:
    spec = fit.model._spec
    draws = stated_draw(spec, truth, 0).draws
    etas = spec.linear_predictors(spec.rows, draws, 0)
    return float(spec.log_density(spec.rows, etas, draws, 1).sum())


def rank(truth: float, draws: Any, rng: np.random.Generator) -> float:
    """Uniform on (0, 1) if the truth is one more draw; ties are broken at random."""
    values = np.ravel(draws)
    below, tied = np.sum(values < truth), np.sum(values == truth)
    return float((below + rng.random() * (tied + 1)) / (len(values) + 1))


def coverage(
    fit: fs.Fit, response: str, held_out: pd.DataFrame, y: Any
) -> dict[tuple[str, float], float]:
    found = {}
    for probability in PROBABILITIES:
        table = fit.predict(held_out, prob=probability, response=response or None)
        lower, upper = table[["lower", "upper"]].to_numpy()[:: len(table) // len(y)].T
        is_inside = (lower <= y) & (y <= upper)
        found |= {(kind, probability): is_inside[at].mean() for kind, at in HELD_OUT_ROWS.items()}
    return found
