"""An estimand's draws, part by part, and the table or array that is made of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.arrays import Array
from formulastan.posterior.averages import crossed_keys
from formulastan.posterior.draws import Posterior
from formulastan.posterior.labelled import SAMPLE_DIMENSIONS, rows_array, variable_name
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.summary import PREDICTED, check_prob, is_decided_by_few, marked

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Part:
    """Some rows of a table: what each is about, and its draws."""

    keys: pd.DataFrame
    draws: Array  # (rows, draws) or (categories, rows, draws)
    expected: Array | None = None  # the same without the noise of new groups, if there is any


@dataclass(frozen=True)
class Answer:
    posterior: Posterior
    quantity: Quantity
    estimand: str
    parts: Iterable[Part]
    no_effect: float | None = None  # the value that means no change, if it is a comparison
    is_relative: bool = False  # whether it was divided by another estimate

    def estimates(self, part: Part, prob: float) -> Array:
        expected = part.draws if part.expected is None else part.expected
        found = self.quantity.estimates(part.draws, expected, prob)
        if self.is_relative:
            found[is_decided_by_few(part.draws), :2] = np.nan
        if self.no_effect is None:
            return found
        positive = (part.draws > self.no_effect).mean(axis=-1)
        return np.insert(found, -1, np.where(np.isnan(found[..., -1]), np.nan, positive), axis=-1)

    def table(self, prob: float) -> pd.DataFrame:
        check_prob(prob)
        columns = [*PREDICTED[:-1], *["p_positive"] * (self.no_effect is not None), PREDICTED[-1]]
        keys, values = self.joined((p.keys, self.estimates(p, prob)) for p in self.parts)
        keys = keys.rename(columns={name: f"`{name}`" for name in columns})
        table = pd.concat([keys, pd.DataFrame(values, columns=columns)], axis=1)
        table.attrs["estimand"] = self.estimand
        return marked(table, self.posterior, self.quantity.name)

    def array(self) -> xr.DataArray:
        keys, values = self.joined((part.keys, part.draws) for part in self.parts)
        array = rows_array(self.posterior, values, keys.index, self.quantity.name)
        names = {n: variable_name(n) if n in (*SAMPLE_DIMENSIONS, "row") else n for n in keys}
        coordinates = {names[name]: ("row", keys[name].to_numpy()) for name in keys}
        return array.assign_coords(coordinates).assign_attrs(estimand=self.estimand)

    def joined(self, parts: Iterable[tuple[pd.DataFrame, Array]]) -> tuple[pd.DataFrame, Array]:
        """A row for each row of keys, and for each category if there are any."""
        all_keys, all_values, size = [], [], 0
        for keys, values in parts:
            limits.check_memory(size := size + values.size, "These draws", "Ask for fewer rows.")
            all_keys.append(keys)
            all_values.append(values)
        keys, values = pd.concat(all_keys, ignore_index=True), np.concatenate(all_values, axis=-2)
        if values.ndim == 2:
            return keys, values
        assert self.posterior.model.family.categories
        categories = pd.DataFrame({"category": self.posterior.model.family.categories.values})
        keys = crossed_keys(keys.rename(columns={"category": "`category`"}), categories)
        return keys, values.swapaxes(0, 1).reshape(len(keys), -1)


def keyed(about: pd.DataFrame | Mapping[str, Any], keys: pd.DataFrame) -> pd.DataFrame:
    """Each row of `about` with each row of the keys, which give way where their names clash."""
    about = about if isinstance(about, pd.DataFrame) else pd.DataFrame([about])
    return crossed_keys(about, keys.rename(columns={name: f"`{name}`" for name in about}))
