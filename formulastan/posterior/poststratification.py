"""Predictions that are averaged over rows within strata, draw by draw."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import OptionError, listing
from formulastan.posterior.averages import Averages
from formulastan.posterior.draws import Posterior
from formulastan.posterior.grids import Grids
from formulastan.posterior.labelled import rows_array
from formulastan.posterior.populations import Population
from formulastan.posterior.prediction import Chunk, Prediction, estimand, rows_table
from formulastan.posterior.quantities import Quantity
from formulastan.posterior.summary import check_prob

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Strata:
    prediction: Prediction
    quantity: Quantity
    average: Averages
    estimand: str

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        data: Any,
        kind: str,
        parameter: str | None,
        by: Any,
        weights: Any,
        groups: Any,
        seed: Any,
    ) -> Strata:
        model, grids = posterior.model, Grids(posterior.model)
        names = [by] if isinstance(by, str) else [] if by is None else by
        if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
            raise OptionError(f"by={by!r:.60} must name a column, or be a list of columns.")
        quantity = Quantity.of(model, kind, parameter, is_per_trial=True)
        if quantity.kind == "response" and model.family.is_one_of_categories:
            raise OptionError('Categories have no average. For their shares, pass kind="mean".')
        population = Population.given(grids, data, weights)
        names = list(dict.fromkeys(names))
        average = Averages.over(posterior, population.rows, population.weights, names, groups)
        if data is not None and quantity.kind != "response":
            data = population.per_trial(grids).rows
        prediction = Prediction.of(posterior, data, groups, seed)
        where = f"averaged{f' within each {listing(names)}' * bool(names)} over {population.words}"
        return cls(prediction, quantity, average, estimand(str(quantity), where, prediction.groups))

    @property
    def index(self) -> pd.Index:
        keys = self.average.keys
        return keys.set_index(list(keys)).index if keys.shape[1] else keys.index

    def draws(self) -> Array:
        return self.average.along(lambda chunk: chunk.drawn(self.quantity), self.prediction)

    def array(self) -> xr.DataArray:
        array = rows_array(self.prediction.posterior, self.draws(), self.index, self.quantity.name)
        return array.assign_attrs(estimand=self.estimand)

    def table(self, prob: float) -> pd.DataFrame:
        def both(chunk: Chunk) -> Array:
            drawn = chunk.drawn(self.quantity)
            return np.stack([drawn, chunk.expected(self.quantity, drawn)])

        check_prob(prob)
        if self.quantity.kind == "response" or self.prediction.has_unseen_groups:
            drawn, expected = self.average.along(both, self.prediction)
        else:
            drawn = expected = self.draws()
        values = self.quantity.estimates(drawn, expected, prob)
        return rows_table(
            self.prediction.posterior, self.quantity, values, self.index, self.estimand
        )
