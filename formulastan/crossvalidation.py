"""K-fold cross-validation. Every refit keeps the whole model's columns, levels and priors."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.engines.progress import Progress
from formulastan.errors import FormulaStanWarning, listing
from formulastan.posterior.comparison import elpd_result, folds_of, log_scores
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Forecast
from formulastan.sampling import Settings, sample
from formulastan.spec.model_spec import ModelSpec


def score_fold(spec: ModelSpec, is_held_out: Array, settings: Settings) -> tuple[Array, bool]:
    """A group with no rows left keeps its effect, which is then a draw from the population."""
    run = sample(spec, spec.rows.take(np.flatnonzero(~is_held_out)), settings)
    held_out = spec.rows.take(np.flatnonzero(is_held_out))
    return log_scores(
        Forecast(run.posterior, held_out, True, run.posterior.seed)
    ), run.diagnostics.ok


def kfold(posterior: Posterior, k: int, by: Any, seed: int, settings: Settings) -> Any:
    spec, executor = posterior.spec, settings.executor
    folds = folds_of(spec, k, by, seed)
    masks = [folds == fold for fold in range(k)]
    quiet = replace(settings, progress=False, executor=None)
    results = (executor.map if executor else map)(score_fold, [spec] * k, masks, [quiet] * k)
    elpd, troubled = np.empty(len(folds)), []
    with Progress(settings.progress).bar("Refitting", k, unit="fold") as bar:
        for fold, (scores, is_sound) in enumerate(results):
            elpd[masks[fold]] = scores
            troubled += [] if is_sound else [fold + 1]
            bar.update(1)
    in_sample = log_scores(Forecast.of(posterior, None, observed=True))
    result = elpd_result(posterior, elpd, in_sample, k)
    result.warning = bool(troubled)
    result.elpd_i = result.elpd_i.assign_coords(fold=("row", folds + 1))
    if troubled:
        warnings.warn(
            f"The sampling was unsound in fold {listing(troubled)}. "
            "Pass more draws or a higher adapt_delta.",
            FormulaStanWarning,
            stacklevel=3,
        )
    return result
