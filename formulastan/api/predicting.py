"""A fit's predictions and effects."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.api.base import Fitted, GroupChoice, Labels
from formulastan.errors import check_options
from formulastan.posterior.effects import Question, answer
from formulastan.posterior.grids import Variables
from formulastan.posterior.labelled import rows_array
from formulastan.posterior.poststratification import Strata
from formulastan.posterior.prediction import Chunk, Forecast
from formulastan.posterior.quantities import Quantity

if TYPE_CHECKING:
    import xarray as xr


class Predicting(Fitted):
    def predict(
        self,
        data: Any = None,
        kind: str | None = None,
        *,
        prob: float = 0.95,
        groups: GroupChoice = True,
        seed: int | None = None,
        parameter: str | None = None,
        by: Labels = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Summarise the prediction for each row, or their averages.

        Args:
            data: By default, the fitted rows.
            kind: A new observation ("response"), E[y] ("mean") or the predictor ("link"). The
                default is "response" for rows, and "mean" for averages.
            prob: The intervals' probability.
            groups: What is done with the group effects.
            seed: For new observations and new groups.
            parameter: One of the family's or a non-linear formula's, to predict in place of y.
            by: Columns within whose levels the rows are averaged, draw by draw. `[]` is all rows.
            weights: A column, or a number for each row, to weight those averages by.
        """
        if by is None and weights is None:
            forecast = Forecast.of(self._predictive, data, groups, seed)
            return forecast.table(kind or "response", prob, parameter)
        options = (kind or "mean", parameter, by, weights, groups, seed)
        return Strata.of(self._predictive, data, *options).table(prob)

    def predict_draws(
        self,
        data: Any = None,
        kind: str | None = None,
        *,
        groups: GroupChoice = True,
        seed: int | None = None,
        parameter: str | None = None,
        by: Labels = None,
        weights: Any = None,
    ) -> "xr.DataArray":
        """The draws behind `predict`, by chain, draw and row."""
        if by is None and weights is None:
            forecast = Forecast.of(self._predictive, data, groups, seed)
            return draws_array(forecast, kind or "response", parameter)
        options = (kind or "mean", parameter, by, weights, groups, seed)
        return Strata.of(self._predictive, data, *options).array()

    def log_likelihood(self, data: Any = None, *, seed: int | None = None) -> "xr.DataArray":
        """Each row's log-likelihood, by chain, draw and row."""
        forecast = Forecast.of(self._predictive, data, seed=seed, observed=True)
        return rows_array(self._draws, forecast.gather(Chunk.log_likelihood), forecast.index)

    def effects(
        self,
        variables: Variables,
        kind: str = "prediction",
        *,
        at: Variables = None,
        by: Variables = None,
        groups: GroupChoice | None = None,
        over: Any = None,
        weights: Any = None,
        pairs: str = "reference",
        compare: str = "difference",
        scale: str = "response",
        parameter: str | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """How E[y] depends on predictors. `attrs["estimand"]` says what was estimated.

        Args:
            variables: A name, several, or a dict from names to the values to use.
            kind: "prediction" over a grid, with the other predictors at typical values; or an
                "average", "contrast" or "slope" over rows.
            at: Values at which to hold other predictors.
            by: Predictors by which to split the result.
            groups: By default, the groups that the call names have their own effects. The others
                have none in a prediction, and are averaged over in the other kinds.
            over: The rows to average over: the fitted ones, "balanced" for all combinations of
                the other factors, or a DataFrame. With it, a prediction is an average.
            weights: A column of those rows, or a number for each.
            pairs: Contrast each value with the "reference", with the one before ("sequential"),
                or with "all" before it.
            compare: "difference", "ratio", "odds_ratio" or "lift", of the averages.
            scale: "response" or "link".
            parameter: One of the family's or a non-linear formula's, in place of E[y].
            prob: The intervals' probability.
        """
        question = Question(
            variables, kind, at, by, groups, over, weights, pairs, compare, scale, parameter
        )
        return answer(self._predictive, question).table(prob)

    def effects_draws(
        self, variables: Variables, kind: str = "prediction", **options: Any
    ) -> "xr.DataArray":
        """The draws behind `effects`, by chain, draw and row, with its keys as coordinates."""
        check_options(options, list(Question.__dataclass_fields__))
        return answer(self._predictive, Question(variables, kind, **options)).array()


def draws_array(forecast: Forecast, kind: str, parameter: str | None = None) -> "xr.DataArray":
    family, values = forecast.posterior.spec.family, forecast.draws(kind, parameter)
    quantity = Quantity.of(forecast.posterior.spec, kind, parameter)
    if quantity.kind == "response" and family.is_one_of_categories and family.categories:
        values = pd.Index(family.categories.values).to_numpy()[values.astype(np.intp) - 1]
    elif quantity.kind == "response" and family.support.is_discrete:
        values = values.astype(np.int64) if values.max(initial=0) < 2**62 else values
    array = rows_array(forecast.posterior, values, forecast.index, quantity.name)
    return array.assign_attrs(estimand=forecast.estimand(quantity))
