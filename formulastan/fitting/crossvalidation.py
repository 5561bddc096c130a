"""Cross-validation by refits, which keep the whole model's columns, levels and priors."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.engines.progress import Progress
from formulastan.engines.run import on_workers
from formulastan.errors import FormulaStanWarning, OptionError, listing
from formulastan.fitting.sampling import Run, sample
from formulastan.fitting.settings import Settings
from formulastan.observations.rows import JointRows, Part
from formulastan.posterior.draws import Posterior
from formulastan.posterior.joint import log_scores
from formulastan.posterior.labelled import row_coordinate
from formulastan.posterior.loo import check_whole_units, elpd_result, rest_of
from formulastan.posterior.psis import log_mean_exp
from formulastan.posterior.units import Units, labels_by
from formulastan.spec.model_spec import ModelSpec


def folds_of(units: Array, k: Any, by: Any, seed: int) -> Array:
    count = int(units.max()) + 1
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 2 <= k <= count:
        what = "rows" if by is None else "groups"
        raise OptionError(f"k={k!r} must be a whole number from 2 to the {count:,} {what}.")
    return np.asarray((np.random.default_rng(seed).permutation(count) % k)[units])


def fit_without(spec: ModelSpec, response: str, is_held_out: Array, settings: Settings) -> Run:
    """Without that response in those rows, or if none is named, without all that they have.

    A group with no rows left keeps its effect, which is then a draw from the population.
    """
    run = sample(spec, spec.rows.hiding(is_held_out, [response] if response else None), settings)
    return replace(run, posterior=run.posterior.about(response))


def score_fold(
    spec: ModelSpec, response: str, is_held_out: Array, settings: Settings
) -> tuple[Array, bool]:
    run = fit_without(spec, response, is_held_out, settings)
    return scored_alone(run.posterior, np.flatnonzero(is_held_out)), run.diagnostics.ok


def scored_alone(posterior: Posterior, part: Part) -> Array:
    """A row of a series that is held out has no earlier rows to go by."""
    spec = posterior.spec.unconditioned()
    rows = {model.name: model.encode(None, observed=True) for model in spec.responses}
    return log_scores(posterior, JointRows.among(len(spec.table), rows).take(part))


def score_unit(
    spec: ModelSpec, response: str, codes: Array, unit: int, settings: Settings
) -> tuple[Array, bool]:
    run = fit_without(spec, response, codes == unit, settings)
    given = rest_of(run.posterior, slice(None))
    ((_, score),) = Units.of(spec, codes).map(run.posterior, log_mean_exp, np.array([unit]), given)
    return score, run.diagnostics.ok


def refits(
    score: Callable[..., tuple[Array, bool]], tasks: Sequence[tuple[Any, ...]], settings: Settings
) -> Iterator[tuple[Array, bool]]:
    quiet, executor = replace(settings.decided(), progress=False, executor=None), settings.executor
    calls = [(*task, quiet) for task in tasks]
    with Progress(settings.progress).bar("Refitting", len(calls), unit="fit") as bar:
        for result in on_workers(executor, score, calls) if executor else starmap(score, calls):
            yield result
            bar.update(1)


def refitted(
    posterior: Posterior, settings: Settings, units: Units, chosen: Array
) -> tuple[Array, bool]:
    tasks = [(posterior.spec, posterior.response, units.codes, unit) for unit in chosen]
    scores, are_sound = zip(*refits(score_unit, tasks, settings), strict=True)
    return np.concatenate(scores), all(are_sound)


def kfold(posterior: Posterior, k: int, by: Any, seed: int, settings: Settings) -> Any:
    spec, scored = posterior.spec, posterior.numbers
    units = np.arange(len(spec.table)) if by is None else pd.factorize(labels_by(posterior, by))[0]
    check_whole_units(spec, units)
    folds = np.full(len(units), -1)
    folds[scored] = folds_of(pd.factorize(units[scored])[0], k, by, seed)
    tasks = [(spec, posterior.response, folds == fold) for fold in range(k)]
    elpd, troubled = np.empty(len(folds)), []
    for fold, (scores, is_sound) in enumerate(refits(score_fold, tasks, settings)):
        elpd[folds == fold] = scores
        troubled += [] if is_sound else [fold + 1]
    rows = {"row": row_coordinate(spec.table.frame.index[scored])}
    result = elpd_result(
        posterior, elpd[scored], scored_alone(posterior, slice(None)), units, rows, k
    )
    result.warning = bool(troubled)
    result.elpd_i = result.elpd_i.assign_coords(fold=("row", folds[scored] + 1))
    if troubled:
        warnings.warn(
            f"The sampling was unsound in fold {listing(troubled)}. "
            "Pass more draws or a higher adapt_delta.",
            FormulaStanWarning,
            stacklevel=3,
        )
    return result
