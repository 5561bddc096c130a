"""A fit's predictions and effects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan import limits
from formulastan.api.base import Fitted, GroupChoice, Labels
from formulastan.api.stacking import stacked_draws, stacked_keyed_draws, stacked_keys, stacked_rows
from formulastan.design.columns import as_frame
from formulastan.errors import OptionError, check_options
from formulastan.posterior.draws import Posterior
from formulastan.posterior.effects import Question, answer
from formulastan.posterior.grids import Variables
from formulastan.posterior.joint import log_likelihoods
from formulastan.posterior.labelled import rows_array
from formulastan.posterior.poststratification import Strata
from formulastan.posterior.prediction import Chunk, Prediction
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
        response: str | None = None,
        given: bool | str | Sequence[str] = False,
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
            response: One of several.
            given: Responses in `data` whose residuals correlate with that one's, to condition on.
                True is all of them.
        """
        tables = {}
        for name, posterior in self._asked(response, parameter).items():
            found = rows_or_strata(
                posterior, data, kind, groups, seed, parameter, by, weights, given
            )
            # Beside other responses, categories need the same five columns.
            is_stacked = name and posterior.model.family.is_one_of_categories and kind != "link"
            own = "mean" if is_stacked else kind or "response"
            tables[name] = (
                found.table(prob)
                if isinstance(found, Strata)
                else found.table(own, prob, parameter)
            )
        return stacked_rows(tables)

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
        response: str | None = None,
        given: bool | str | Sequence[str] = False,
    ) -> xr.DataArray:
        """The draws behind `predict`, by chain, draw and row, and among several by response."""
        if given is not False:  # each given the others would be no joint draw
            response = self._predictive.about(response).model.name
        arrays = {}
        for name, posterior in self._asked(response, parameter).items():
            found = rows_or_strata(
                posterior, data, kind, groups, seed, parameter, by, weights, given
            )
            if isinstance(found, Strata):
                arrays[name] = found.array()
            else:
                arrays[name] = draws_array(found, kind or "response", parameter)
        return stacked_draws(arrays)

    def log_likelihood(
        self, data: Any = None, *, seed: int | None = None, response: str | None = None
    ) -> xr.DataArray:
        """Each row's log-likelihood, by chain, draw and row: of all it has, or of `response`."""
        posterior = self._predictive.about(response)
        if response or not posterior.spec.has_several_responses:
            prediction = Prediction.of(posterior, data, seed=seed, observed=True)
            return rows_array(posterior, prediction.gather(Chunk.log_likelihood), prediction.index)
        rows = posterior.spec.encode(data, observed=True)
        limits.check_memory(rows.count * posterior.count, "The draws", "Pass fewer rows at a time.")
        values = np.vstack(list(log_likelihoods(posterior, rows, np.asarray, self._seed(seed))))
        index = (posterior.spec.table.frame if data is None else as_frame(data)).index
        return rows_array(posterior, values, index, "log_likelihood")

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
        response: str | None = None,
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
            response: One of several. By default, all that depend on the predictors named.
        """
        question = Question(
            variables, kind, at, by, groups, over, weights, pairs, compare, scale, parameter
        )
        asked = self._asked(response, parameter, question).items()
        return stacked_keys({name: answer(each, question).table(prob) for name, each in asked})

    def effects_draws(
        self,
        variables: Variables,
        kind: str = "prediction",
        *,
        response: str | None = None,
        **options: Any,
    ) -> xr.DataArray:
        """The draws behind `effects`, by chain, draw and row, with its keys as coordinates."""
        check_options(options, list(Question.__dataclass_fields__))
        question = Question(variables, kind, **options)
        asked = self._asked(response, question.parameter, question).items()
        return stacked_keyed_draws({name: answer(each, question).array() for name, each in asked})


def rows_or_strata(
    posterior: Posterior,
    data: Any,
    kind: str | None,
    groups: Any,
    seed: int | None,
    parameter: str | None,
    by: Any,
    weights: Any,
    given: Any,
) -> Prediction | Strata:
    is_averaged = by is not None or weights is not None
    if given is not False and (is_averaged or parameter or kind == "link"):
        raise OptionError("given is for each row's response or its mean. Drop it, or the others.")
    if is_averaged:
        return Strata.of(posterior, data, kind or "mean", parameter, by, weights, groups, seed)
    return Prediction.of(posterior, data, groups, seed).given_others(data, given)


def draws_array(prediction: Prediction, kind: str, parameter: str | None = None) -> xr.DataArray:
    family, values = prediction.posterior.model.family, prediction.draws(kind, parameter)
    quantity = Quantity.of(prediction.posterior.model, kind, parameter)
    if quantity.kind == "response" and family.is_one_of_categories and family.categories:
        values = pd.Index(family.categories.values).to_numpy()[values.astype(np.intp) - 1]
    elif quantity.kind == "response" and family.support.is_discrete:
        values = values.astype(np.int64) if values.max(initial=0) < 2**62 else values
    array = rows_array(prediction.posterior, values, prediction.index, quantity.name)
    return array.assign_attrs(estimand=prediction.estimand(quantity))
