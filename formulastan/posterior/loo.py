"""Leave-one-out cross-validation of rows or of groups, by importance sampling."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array, Encoded
from formulastan.errors import FormulaStanWarning, OptionError, counted, listing
from formulastan.families.likelihood import along_rows
from formulastan.observations.rows import JointRows, Part
from formulastan.posterior.comparison import Scored
from formulastan.posterior.convergence import halves, plain_ess
from formulastan.posterior.draws import Posterior
from formulastan.posterior.integration import Integrand
from formulastan.posterior.labelled import row_coordinate, variable_name
from formulastan.posterior.prediction import Chunk
from formulastan.posterior.psis import leave_one_out, shape_error, smoothed_weights
from formulastan.posterior.units import MOST_EFFECTS, Units, labels_by, plain_levels
from formulastan.spec.model_spec import ModelSpec

FEWEST_DRAWS = 100
LARGEST_GOOD_K = 0.7

# Gives the elpd of these units, each from a fit without it, and whether all the fits were sound.
Refitter = Callable[[Units, Array], tuple[Array, bool]]


def relative_ess(posterior: Posterior) -> float:
    if posterior.count < 8 * posterior.chains:
        return 1.0
    draws = posterior.by_chain(posterior.labelled()[1][:200])
    return float(np.clip(np.mean(plain_ess(halves(draws))) / posterior.count, 0.1, None))


def check_whole_units(spec: ModelSpec, codes: Array) -> None:
    if not spec.keeps_units_whole(codes):
        raise OptionError(
            "With residuals in series, the rows depend on each other and cannot be left "
            "out one by one. Leave out whole series, with by= in loo() or kfold(). Or fit the "
            "earlier times, and pass the later ones to prediction_error()."
        )


def check_can_leave_out(posterior: Posterior, codes: Array) -> None:
    check_whole_units(posterior.spec, codes)
    if posterior.count < FEWEST_DRAWS:
        raise OptionError(f"Leave-one-out needs at least {FEWEST_DRAWS} draws. Refit with more.")


def loo(posterior: Posterior, by: Any = None, refit: Refitter | None = None) -> Any:
    """Of whole rows, or where the posterior is about one response, of that given the others."""
    spec, noun = posterior.spec, "row" if by is None else "group"
    codes, names = np.arange(len(spec.table)), spec.table.frame.index
    if by is not None:
        codes, names = pd.factorize(labels_by(posterior, by), sort=True)
        if len(names) < 2:
            raise OptionError("by puts all the rows in one group, which leaves none to fit.")
    check_can_leave_out(posterior, codes)
    units, efficiency = Units.of(spec, codes), relative_ess(posterior)
    units.check_size()
    scored, given = np.unique(codes[posterior.numbers]), rest_of(posterior, slice(None))
    elpd, k, in_sample = found = np.zeros((3, len(names)))
    for batch, values in units.map(
        posterior, lambda x: leave_one_out(x, efficiency), scored, given
    ):
        found[:, batch] = values
    good_k = min(1 - 1 / np.log10(posterior.count), LARGEST_GOOD_K)
    for levels in {each.name: each for each in plain_levels(spec) if by is None}.values():
        for rows, likelihood in given_their_groups(posterior, levels.index[:, 0], k > good_k):
            again = leave_one_out(likelihood, efficiency)[:2]
            found[:2, rows] = np.where(again[1] < k[rows], again, found[:2, rows])
    # k is itself an estimate, so a refit is also made where it may only seem good.
    margin = shape_error(good_k, posterior.count, efficiency) if refit else 0
    doubtful, are_refits_sound = np.flatnonzero(k > good_k - margin), True
    if refit and len(doubtful):
        elpd[doubtful], are_refits_sound = refit(units, doubtful)
        k[doubtful], doubtful = 0, doubtful[:0]
    places = {variable_name(by) if isinstance(by, str) else noun: row_coordinate(names[scored])}
    result = elpd_result(posterior, elpd[scored], in_sample[scored], codes, places)
    result.pareto_k, result.good_k = result.elpd_i.copy(data=k[scored]), good_k
    result.warning = bool(len(doubtful)) or not are_refits_sound
    if by is None and any(np.any(m.values.get("weights", 1) > 1) for m in spec.responses):
        warn(
            "Leave-one-out leaves out each row with all of its weight. If the weights count "
            "observations, fit one row for each to leave them out one at a time."
        )
    if len(doubtful):
        warn(
            f"Leave-one-out is unreliable for {counted(len(doubtful), f'influential {noun}')} "
            f"({'index ' * (by is None)}{listing(names[doubtful])}), whose Pareto k is above "
            f"{good_k:.2f}. Pass refit=True, which fits the model again without each of them."
        )
    if not are_refits_sound:
        warn("The sampling of a refit was unsound. Pass more draws or a higher adapt_delta.")
    return result


def rest_of(posterior: Posterior, part: Part) -> JointRows | None:
    """What those rows have besides the response that is asked about, if one is."""
    name = posterior.response
    return posterior.spec.rows.hiding(part, [name]) if name else None


def given_their_groups(
    posterior: Posterior, groups: Array, is_wanted: Array
) -> Iterator[tuple[Array, Array]]:
    """Rows, with their log-likelihoods given their groups' other rows in place of their effects."""
    if not is_wanted.any():
        return
    groups = np.unique(groups, return_inverse=True)[1]
    units = Units.of(posterior.spec, groups)
    can_gain = (np.bincount(groups) > 1) & (units.sizes <= MOST_EFFECTS)
    wanted = np.flatnonzero(is_wanted & can_gain[groups])
    wanted = wanted[np.argsort(groups[wanted], kind="stable")]
    turns = pd.Series(wanted).groupby(groups[wanted]).cumcount().to_numpy()
    for turn in np.unique(turns):  # each takes at most one row out of a group
        rows = wanted[turns == turn]
        given = rest_of(posterior, rows) or posterior.spec.rows.hiding(rows)
        for batch, likelihood in units.map(posterior, np.asarray, groups[rows], given):
            yield rows[np.searchsorted(groups[rows], batch)], likelihood


def warn(message: str) -> None:
    warnings.warn(message, FormulaStanWarning, stacklevel=4)


def elpd_result(
    posterior: Posterior,
    elpd: Array,
    in_sample: Array,
    units: Array,
    coordinates: dict[str, Array],
    folds: int = 0,
) -> Any:
    """`units` numbers the sets of rows that were left out together, as rows or as groups."""
    import xarray as xr
    from arviz_stats import utils

    own: dict[str, Any] = {"n_folds": folds} if folds else {}
    result: Any = (utils.ELPDDataLOOKFold if folds else utils.ELPDDataLOO)(
        elpd=float(elpd.sum()),
        se=float(np.sqrt(len(elpd) * elpd.var(ddof=min(1, len(elpd) - 1)))),
        p=float((in_sample - elpd).sum()),
        n_samples=posterior.count,
        n_data_points=len(elpd),
        scale="log",
        warning=False,
        good_k=np.nan,
        elpd_i=xr.DataArray(elpd, coordinates, list(coordinates)),
        **own,
    )
    result.scored = Scored.of(posterior, units)
    if posterior.is_approximate:
        warn(f"This rests on approximate ({posterior.algorithm}) draws.")
    return result


def loo_pit(posterior: Posterior, seed: int) -> Array:
    """Each response's place in its leave-one-out predictive distribution, from 0 to 1.

    One that is discrete or censored covers a range of places, and gets a random one of them.
    """
    check_can_leave_out(posterior, np.arange(len(posterior.spec.table)))
    efficiency = relative_ess(posterior)

    def places(integrand: Integrand, chunk: Chunk) -> Array:
        weights = smoothed_weights(integrand.log_likelihood(), efficiency)
        return places_among(integrand.replicated(chunk), chunk.rows.values, weights)

    ends = Units.of(posterior.spec).of_rows(posterior, places, seed)
    return np.random.default_rng(seed).uniform(ends[..., 0], ends.max(axis=-1))


def places_among(replicated: Array, values: Encoded, weights: Array) -> Array:
    """Along a new last axis: the weight of the replications below each response, and up to it."""
    below, up_to = (f(replicated, along_rows(values["y"])) for f in (np.less, np.less_equal))
    if "censored" in values:
        rows = values["censored"]
        below[rows] = replicated[rows] <= values["censored_lower"][rows, None]
        up_to[rows] = replicated[rows] <= values["censored_upper"][rows, None]
    return np.stack([(weights * each).sum(axis=-1) for each in (below, up_to)], axis=-1)
