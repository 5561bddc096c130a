"""Results for several responses, as one table or array."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.errors import OptionError

if TYPE_CHECKING:
    import xarray as xr

LEVEL = "response"


def with_estimands(result: Any, parts: Mapping[str, Any]) -> Any:
    sentences = dict.fromkeys(part.attrs.get("estimand", "") for part in parts.values())
    result.attrs = next(iter(parts.values())).attrs | {"estimand": " ".join(sentences).strip()}
    result.attrs = {key: value for key, value in result.attrs.items() if value}
    return result


def without_subject(table: pd.DataFrame, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The columns' title keeps only what it says of all the responses."""
    shared = set.intersection(*(set((t.columns.name or "").split(", ")) for t in tables.values()))
    return with_estimands(table.rename_axis(columns=", ".join(sorted(shared)) or None), tables)


def stacked_rows(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """With the response as the index's first level. A lone table stays as it is."""
    if "" in tables:
        return tables[""]
    has_categories = [table.index.names[-1] == "category" for table in tables.values()]
    parts = [
        table
        if has or not any(has_categories)
        else table.assign(category="").set_index("category", append=True)
        for table, has in zip(tables.values(), has_categories, strict=True)
    ]
    return without_subject(pd.concat(parts, keys=list(tables), names=[LEVEL]), tables)


def stacked_keys(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For tables whose keys are columns: with the response as the first."""
    if "" in tables:
        return tables[""]
    parts = [table.rename(columns={LEVEL: f"`{LEVEL}`"}) for table in tables.values()]
    table = pd.concat(parts, keys=list(tables), names=[LEVEL]).reset_index(0).reset_index(drop=True)
    estimates = parts[0].columns[parts[0].columns.get_loc("mean") :]
    return without_subject(table[[*table.columns.drop(estimates), *estimates]], tables)


def stacked_draws(arrays: Mapping[str, xr.DataArray]) -> xr.DataArray:
    """With a last dimension for the response, and NaN in the rows that lack one."""
    import xarray as xr

    if "" in arrays:
        return arrays[""]
    if any("category" in each.dims or each.dtype.kind not in "biuf" for each in arrays.values()):
        raise OptionError(
            f'Categories share no array. Name one response, as in response="{min(arrays)}".'
        )
    array = xr.concat(list(arrays.values()), pd.Index(arrays, name=LEVEL), join="outer")
    return with_estimands(array.transpose(..., LEVEL).rename(None), arrays)


def stacked_keyed_draws(arrays: Mapping[str, xr.DataArray]) -> xr.DataArray:
    """One below the other, as `stacked_keys` has their tables."""
    import xarray as xr

    if "" in arrays:
        return arrays[""]
    keys = [
        each.coords.to_dataset().drop_dims(["chain", "draw"]).to_dataframe()
        for each in arrays.values()
    ]
    table = pd.concat(keys, keys=list(arrays), names=[LEVEL]).reset_index(0).reset_index(drop=True)
    first = next(iter(arrays.values()))
    coordinates = {name: first[name] for name in ("chain", "draw")} | {"row": table.index}
    array = xr.DataArray(np.concatenate(list(arrays.values()), axis=-1), coordinates, first.dims)
    return with_estimands(
        array.assign_coords({k: ("row", v.to_numpy()) for k, v in table.items()}), arrays
    )
