"""Leave-one-out cross-validation, and the ranking of models by it."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import DataError, FormulaStanWarning, OptionError, counted, listing
from formulastan.families.response import CENSORING
from formulastan.posterior.convergence import halves, plain_ess
from formulastan.posterior.draws import Posterior
from formulastan.posterior.labelled import row_coordinate
from formulastan.posterior.prediction import Forecast
from formulastan.posterior.psis import leave_one_out
from formulastan.posterior.summary import marked
from formulastan.spec.model_spec import ModelSpec

FEWEST_DRAWS = 100


def relative_ess(posterior: Posterior) -> float:
    if posterior.count < 8 * posterior.chains:
        return 1.0
    draws = posterior.by_chain(posterior.labelled()[1][:200])
    return float(np.clip(np.mean(plain_ess(halves(draws))) / posterior.count, 0.1, None))


def check_independent_rows(spec: ModelSpec) -> None:
    if spec.autoregression:
        raise OptionError(
            f"With {spec.autoregression.call}, the rows depend on each other and cannot be left "
            "out one by one. Fit the earlier times, and pass the later ones to prediction_error()."
        )


def loo(posterior: Posterior) -> Any:
    check_independent_rows(posterior.spec)
    if posterior.count < FEWEST_DRAWS:
        raise OptionError(f"loo() needs at least {FEWEST_DRAWS} draws. Refit with more.")
    efficiency, forecast = relative_ess(posterior), Forecast.of(posterior, None, observed=True)
    parts = forecast.map(lambda chunk: leave_one_out(chunk.log_likelihood(), efficiency))
    elpd, k, in_sample = np.hstack(list(parts))
    result = elpd_result(posterior, elpd, in_sample)
    if np.any(posterior.spec.values.get("weights", 1) > 1):
        warnings.warn(
            "Leave-one-out leaves out each row with all of its weight. If the weights count "
            "observations, fit one row for each to leave them out one at a time.",
            FormulaStanWarning,
            stacklevel=3,
        )
    result.pareto_k = result.elpd_i.copy(data=k)
    result.good_k = min(1 - 1 / np.log10(posterior.count), 0.7)
    result.warning = bool(np.any(k > result.good_k))
    if result.warning:
        rows = forecast.index[k > result.good_k]
        warnings.warn(
            f"Leave-one-out is unreliable for {counted(len(rows), 'influential row')} (index "
            f"{listing(rows)}), whose Pareto k is above {result.good_k:.2f}. Check with kfold().",
            FormulaStanWarning,
            stacklevel=3,
        )
    return result


def elpd_result(posterior: Posterior, elpd: Array, in_sample: Array, folds: int = 0) -> Any:
    import xarray as xr
    from arviz_stats import utils

    # ArviZ 1 has a class for each kind of result; 0.8 has one class, with the kind as a field.
    name, kind = ("ELPDDataLOOKFold", "loo_kfold") if folds else ("ELPDDataLOO", "loo")
    own: dict[str, Any] = {"n_folds": folds} if folds else {}
    own |= {} if hasattr(utils, name) else {"kind": kind}
    rows = {"row": row_coordinate(posterior.spec.table.frame.index)}
    result = getattr(utils, name, utils.ELPDData)(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(len(elpd) * elpd.var(ddof=min(1, len(elpd) - 1)))),
        p=float((in_sample - elpd).sum()),
        n_samples=posterior.count,
        n_data_points=len(elpd),
        scale="log",
        warning=False,
        good_k=np.nan,
        elpd_i=xr.DataArray(elpd, rows, "row"),
        **own,
    )
    if posterior.is_approximate:
        message = f"This rests on approximate ({posterior.algorithm}) draws."
        warnings.warn(message, FormulaStanWarning, stacklevel=4)
    return result


def check_comparable(specs: Mapping[str, ModelSpec]) -> None:
    (first, ours), *others = specs.items()
    for name, theirs in others:
        pair = f"{first!r} and {name!r}"
        if not ours.table.frame.index.equals(theirs.table.frame.index):
            raise DataError(
                f"{pair} were fitted to different rows ({len(ours.table):,} and "
                f"{len(theirs.table):,}). Fit both to the same rows, "
                "dropping incomplete ones first."
            )
        if not np.array_equal(observations(ours), observations(theirs)):
            raise DataError(
                f"{pair} model different responses ({ours.response.node} and "
                f"{theirs.response.node}), or weight or censor them differently, so their "
                'densities cannot be compared. For log(y), fit y with family="lognormal".'
            )
        if (differs := is_probability(ours) != is_probability(theirs)).any():
            raise DataError(
                f"Of {pair}, one gives probabilities and the other densities in "
                f"{counted(int(differs.sum()), 'row')}, so the winner would depend on the "
                "response's unit. Use two discrete families, two continuous ones, or two with "
                "extra zeros."
            )


def observations(spec: ModelSpec) -> Array:
    """What a row's likelihood is the probability of, however a family numbers its categories."""
    values = spec.values
    y = values["y"]
    if spec.family.is_one_of_categories or spec.family.support.is_binary:
        y = pd.factorize(spec.response.read(spec.table))[0]
    weights = values.get("weights", np.ones(len(y)))
    kinds = spec.response.censoring_kinds(spec.table)
    ends = np.where(kinds == CENSORING["interval"], values.get("censored_upper", 0), 0)
    return np.column_stack([y, weights, kinds, ends])


def is_probability(spec: ModelSpec) -> Array:
    """Whether each row's likelihood is a probability, and not a density with the units of 1 / y."""
    support, y = spec.family.support, spec.values["y"]
    if support.is_discrete or y.ndim > 1 or spec.family.is_circular:
        return np.full(len(y), support.is_discrete)
    is_atom = (support.has_lower & (y == support.lower)) | (
        support.has_upper & (y == support.upper)
    )
    return np.asarray(is_atom | spec.values.get("censored", False))


def ranking(results: Mapping[str, Any], posteriors: Mapping[str, Posterior]) -> pd.DataFrame:
    from arviz_stats import compare

    # ArviZ 1 rounds unless it is told not to; 0.8 has no such option.
    can_round = "round_to" in inspect.signature(compare).parameters
    options: dict[str, Any] = {"round_to": "none"} if can_round else {}
    table: pd.DataFrame = compare(dict(results), **options)
    approximate = [posterior for posterior in posteriors.values() if posterior.is_approximate]
    return marked(table, approximate[0]) if approximate else table
