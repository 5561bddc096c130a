"""Out-of-sample fit: leave-one-out, k-fold, held-out error, and the ranking of models."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import DataError, FormulaStanWarning, OptionError, counted, listing
from formulastan.families.likelihood import along_rows
from formulastan.posterior.convergence import halves, plain_ess
from formulastan.posterior.draws import Posterior
from formulastan.posterior.labelled import row_coordinate
from formulastan.posterior.prediction import Chunk, Forecast
from formulastan.posterior.psis import leave_one_out, log_mean_exp
from formulastan.posterior.summary import ESTIMATES, estimates, marked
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


def log_scores(forecast: Forecast) -> Array:
    """Each row's log predictive density."""
    return np.concatenate(list(forecast.map(lambda chunk: log_mean_exp(chunk.log_likelihood()))))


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
        if ours.family.support.is_discrete != theirs.family.support.is_discrete:
            raise DataError(
                f"Of {pair}, one gives probabilities and the other densities, which cannot be "
                "compared. Use two discrete families or two continuous ones."
            )


def observations(spec: ModelSpec) -> Array:
    """What a row's likelihood is the probability of, however a family numbers its categories."""
    values = spec.values
    y = values["y"]
    if spec.family.is_one_of_categories or spec.family.support.is_binary:
        y = pd.factorize(spec.response.read(spec.table))[0]
    weights = values.get("weights", np.ones(len(y)))
    return np.column_stack([y, weights, values.get("censored", np.zeros(len(y)))])


def ranking(results: Mapping[str, Any], posteriors: Mapping[str, Posterior]) -> pd.DataFrame:
    from arviz_stats import compare

    # ArviZ 1 rounds unless it is told not to; 0.8 has no such option.
    can_round = "round_to" in inspect.signature(compare).parameters
    options: dict[str, Any] = {"round_to": "none"} if can_round else {}
    table: pd.DataFrame = compare(dict(results), **options)
    approximate = [posterior for posterior in posteriors.values() if posterior.is_approximate]
    return marked(table, approximate[0]) if approximate else table


def r2(posterior: Posterior, prob: float) -> pd.DataFrame:
    """The variance of E[y], over that plus the residuals' variance (Gelman et al. 2019)."""
    spec = posterior.spec
    origin = Chunk(Forecast.of(posterior, None), slice(0, 1)).mean()  # keeps the sums small

    def sums(chunk: Chunk) -> Array:
        values, mean = chunk.rows.values, chunk.mean()
        y = along_rows(values["y"])
        if "censored" in values:  # a censored row's residual is unknown, so all are simulated
            y = chunk.response()
        parts = np.stack([mean - origin, spec.family.residual(y, mean)])
        weights = values.get("weights", np.ones(chunk.rows.count))
        return np.stack([weights @ parts, weights @ parts**2])

    total = np.sum(spec.values.get("weights", len(spec.table)))
    first, second = sum(Forecast.of(posterior, None, observed=True).map(sums), np.zeros(())) / total
    explained, unexplained = (second - first**2).reshape(2, -1, posterior.count).sum(axis=1)
    values = estimates(explained / (explained + unexplained), prob)
    return marked(pd.DataFrame([values], ["R2"], ESTIMATES), posterior)


def prediction_error(posterior: Posterior, data: Any, prob: float, seed: Any) -> "pd.Series[float]":
    forecast = Forecast.of(posterior, data, seed=seed, observed=True)
    family, values = posterior.spec.family, forecast.rows.values
    if not forecast.rows.count:
        raise DataError("The data have no rows to measure the error on.")
    y, table = values["y"], forecast.table("response", prob).to_numpy()
    is_known = ~values.get("censored", np.zeros(len(y), bool))
    weights = values.get("weights", np.ones(len(y))) * is_known

    def average(errors: Array) -> float:
        return float(weights @ errors.reshape(len(y), -1).mean(axis=1) / weights.sum())

    if family.is_one_of_categories:
        misses = table - (y[:, None] == np.arange(1, table.shape[1] + 1))
        errors = {
            "accuracy": average(table.argmax(axis=1) + 1 == y),
            "brier": average((misses**2).sum(1)),
        }
    else:
        mean, _, lower, upper = table.T.reshape(4, *y.shape)
        residuals = family.residual(y, mean)
        errors = {
            "rmse": average(residuals**2) ** 0.5,
            "mae": average(np.abs(residuals)),
            "coverage": average((lower <= y) & (y <= upper)),
        }
    name = f"approximate ({posterior.algorithm})" if posterior.is_approximate else None
    return pd.Series({"elpd": float(log_scores(forecast).sum()), **errors}, name=name)
