"""A fit with all the groups that ArviZ's functions read."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.design.columns import type_name
from formulastan.design.dates import in_zone
from formulastan.design.levels import labels_of
from formulastan.errors import OptionError, check_choice
from formulastan.posterior import labelled
from formulastan.posterior.draws import Posterior
from formulastan.posterior.integration import Integrand
from formulastan.posterior.labelled import SAMPLE_DIMENSIONS, variable_name
from formulastan.posterior.prediction import Chunk
from formulastan.posterior.sensitivity import log_priors
from formulastan.posterior.units import Units

if TYPE_CHECKING:
    import xarray as xr


def full_tree(
    posterior: Posterior, seed: int, column: str | None, has_own_priors: bool
) -> xr.DataTree:
    """As in `loo`, an effect that only one row has is part of that row's noise.

    ArviZ wants one response for each log-likelihood, so it gets one, with the whole row's.
    """
    import xarray as xr

    model, units = posterior.model, Units.of(posterior.spec)
    frame, name, y = model.table.frame, str(model.response.node), model.values["y"]
    index = frame.index if frame.index.is_unique else pd.RangeIndex(len(frame))
    rows = {"row": labelled.row_coordinate(index)}
    chosen: int | slice = slice(None)
    if model.family.is_multivariate and model.family.categories:
        names = model.family.categories.labels
        check_choice("column", name := column or names[0], names)
        chosen = names.index(name)
    elif column is not None:
        raise OptionError("column picks one of a response's several columns. Drop it.")
    is_discrete, variable = model.family.support.is_discrete, variable_name(name)

    def whole(values: Array) -> Array:
        return np.minimum(values, 2**62).astype(np.int64) if is_discrete else values

    def by_row(
        compute: Callable[[Integrand, Chunk], Array], convert: Any = np.asarray
    ) -> xr.Dataset:
        values = convert(units.of_rows(posterior, compute, seed))
        return labelled.rows_array(posterior, values, index, variable).to_dataset()

    columns = {variable_name(c): ("row", plain(frame[c])) for c in frame if c != name}
    groups = labelled.datasets(posterior) | {
        "observed_data": xr.Dataset({variable: ("row", whole(y.T[chosen]))}, rows),
        "constant_data": xr.Dataset(columns, rows),
        "log_likelihood": by_row(lambda each, _: each.log_likelihood()),
        "posterior_predictive": by_row(lambda each, chunk: each.replicated(chunk)[chosen], whole),
    }
    if has_own_priors:
        samples = labelled.sample_coordinates(posterior)
        groups["log_prior"] = xr.Dataset(prior_variables(posterior), samples)
    return xr.DataTree.from_dict(groups).copy(deep=True)


def prior_variables(posterior: Posterior) -> dict[str, tuple[tuple[str, str], Array]]:
    """Each up to a constant. A joint prior goes under the first label that it covers."""
    moved, variables = posterior.spec.where_priors_apply(posterior.draws), {}
    for parameter in (each for each in moved if each.priors):
        densities = log_priors(parameter, moved)[1]
        densities = densities.sum(axis=0)[None] if parameter.dimension else densities
        for label, density in zip(parameter.labels, densities, strict=False):
            variables[variable_name(label)] = (SAMPLE_DIMENSIONS, posterior.by_chain(density))
    return variables


def plain(column: pd.Series) -> Array:
    """What netCDF can hold."""
    if type_name(column) == "dates":
        return np.asarray(in_zone(column, None))
    is_text = type_name(column) in ("text", "categories")
    return np.array(labels_of(column), object) if is_text else np.asarray(column)
