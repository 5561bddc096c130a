"""Draws as xarray objects, for ArviZ. xarray is slow to import, so it loads on first use."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.posterior.draws import Posterior

if TYPE_CHECKING:
    import xarray as xr

SAMPLE_DIMENSIONS = ("chain", "draw")
# ArviZ adds dimensions and columns of these names as it works.
ARVIZ_NAMES = ("sample", "variable", "summary", "label", "ci_bound")


def storable(text: str) -> str:
    """HDF5 ends a text at its first NUL, and takes only what UTF-8 can hold."""
    return text.replace("\0", "\N{SYMBOL FOR NULL}").encode(errors="backslashreplace").decode()


def variable_name(label: str) -> str:
    """xarray refuses a slash, and drops a variable that is named like a dimension."""
    name = storable(label).replace("/", "\N{DIVISION SLASH}")
    return f"`{name}`" if name in (*SAMPLE_DIMENSIONS, "row", "category", ".") else name


def sample_coordinates(posterior: Posterior) -> dict[str, Any]:
    return {
        "chain": np.arange(posterior.chains),
        "draw": np.arange(posterior.count // posterior.chains),
    }


def draws_first(posterior: Posterior, values: Array) -> Array:
    return np.moveaxis(posterior.by_chain(values), (-2, -1), (0, 1))


def row_coordinate(index: pd.Index) -> Array:
    return index.to_flat_index().to_numpy()


def rows_array(
    posterior: Posterior, values: Array, index: pd.Index, name: str | None = None
) -> xr.DataArray:
    """(rows, draws) or (categories, rows, draws) as chain, draw, row and category."""
    import xarray as xr

    coordinates = sample_coordinates(posterior) | {"row": row_coordinate(index)}
    values = draws_first(posterior, values)
    if values.ndim == 4:
        assert posterior.model.family.categories
        coordinates["category"] = list(posterior.model.family.categories.values)
        values = values.swapaxes(2, 3)
    name = name or str(posterior.model.response.node)
    return xr.DataArray(values, coordinates, list(coordinates), name, attributes(posterior))


def attributes(posterior: Posterior) -> dict[str, str]:
    return {"approximate": posterior.algorithm} if posterior.is_approximate else {}


def posterior_dataset(posterior: Posterior) -> xr.Dataset:
    import xarray as xr

    names = {variable_name(label) for each in posterior.draws for label in each.labels}
    variables, coordinates = {}, sample_coordinates(posterior)
    for parameter, values in posterior.draws.items():
        dimensions = list(SAMPLE_DIMENSIONS)
        if parameter.dimension:
            name = variable_name(parameter.dimension.name)
            dimensions.append(f"{name}_level" if name in names or name in ARVIZ_NAMES else name)
            levels = list(map(storable, parameter.dimension.labels))
            coordinates[dimensions[-1]] = np.array(levels, dtype=object)
        for label, draws in zip(parameter.labels, values, strict=True):
            variables[variable_name(label)] = (dimensions, draws_first(posterior, draws))
    about = {"inference_library": "formulastan", "formula": storable(posterior.spec.formula)}
    # With the coordinates last, saving would take time in the square of the variables' number.
    return xr.Dataset(coords=coordinates, attrs=about | attributes(posterior)).assign(variables)


def data_tree(posterior: Posterior) -> xr.DataTree:
    import xarray as xr

    return xr.DataTree.from_dict(datasets(posterior))


def datasets(posterior: Posterior) -> dict[str, xr.Dataset]:
    import xarray as xr

    spec = posterior.spec
    statistics = {
        name: (SAMPLE_DIMENSIONS, posterior.by_chain(values))
        for name, values in posterior.statistics.items()
    }
    observed = {}
    for model in spec.responses:
        y, dimensions = model.values["y"], ["row", "category"]
        dimensions = [variable_name(model.labelled(d)) if model.name else d for d in dimensions]
        observed[variable_name(str(model.response.node))] = (dimensions[: y.ndim], y)
    return {
        "posterior": posterior_dataset(posterior),
        "sample_stats": xr.Dataset(statistics, sample_coordinates(posterior)),
        "observed_data": xr.Dataset(observed),
    }
