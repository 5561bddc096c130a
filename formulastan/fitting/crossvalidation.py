"""K-fold cross-validation. Every refit keeps the whole model's columns, levels and priors."""

import warnings
from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.engines.progress import Progress
from formulastan.engines.run import on_workers
from formulastan.errors import FormulaStanWarning, OptionError, listing
from formulastan.fitting.sampling import sample
from formulastan.fitting.settings import Settings
from formulastan.posterior.accuracy import log_scores
from formulastan.posterior.comparison import check_independent_rows, elpd_result
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Forecast
from formulastan.spec.model_spec import ModelSpec


def folds_of(spec: ModelSpec, k: Any, by: Any, seed: int) -> Array:
    check_independent_rows(spec)
    units = np.arange(len(spec.table))
    if by is not None:
        if isinstance(by, str) and by not in spec.table.frame:
            raise OptionError(
                f"by={by!r} is no column that the model uses: {listing(spec.table.frame, 12)}. "
                "For another column, pass its values, one for each fitted row."
            )
        labels = spec.table.frame[by] if isinstance(by, str) else pd.Series(by)
        if len(labels) != len(units) or labels.isna().any():
            raise OptionError(f"by needs a label for each of the {len(units):,} fitted rows.")
        units = pd.factorize(labels)[0]
    count = int(units.max()) + 1
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 2 <= k <= count:
        what = "rows" if by is None else "groups"
        raise OptionError(f"k={k!r} must be a whole number from 2 to the {count:,} {what}.")
    return np.asarray((np.random.default_rng(seed).permutation(count) % k)[units])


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
    quiet = replace(settings.decided(), progress=False, executor=None)
    tasks = [(spec, mask, quiet) for mask in masks]
    results = on_workers(executor, score_fold, tasks) if executor else starmap(score_fold, tasks)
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
