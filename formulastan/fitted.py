"""`Fit`: a model with its draws, and everything that can be asked of them."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.errors import OptionError
from formulastan.fitting import crossvalidation
from formulastan.fitting.sampling import Run
from formulastan.fitting.settings import Settings
from formulastan.posterior import accuracy, comparison, effects, labelled
from formulastan.posterior.diagnostics import Diagnostics
from formulastan.posterior.draws import Posterior
from formulastan.posterior.grids import Variables
from formulastan.posterior.group_effects import group_effects
from formulastan.posterior.hypothesis import hypotheses
from formulastan.posterior.prediction import Chunk, Forecast, checked_seed
from formulastan.posterior.sensitivity import prior_sensitivity
from formulastan.posterior.summary import summary
from formulastan.report.html import html_page
from formulastan.report.text import MOST_ROWS, fit_facts, page, rounded, sway_notes

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

    from formulastan.model import Model

Labels = str | Sequence[str] | None
GroupChoice = bool | str | Sequence[str] | Mapping[str, bool | str]


class Fit:
    """The result of fitting, from `fit`, `Model.fit` or `load`.

    In a prediction, `groups` is True for each row's own group effects, False for none,
    and "average" to integrate over them. A list keeps only those factors' effects, and a dict
    sets each factor. `seed=None` uses the fit's seed, so a call repeats.
    """

    def __init__(self, model: "Model", run: Run, settings: dict[str, Any]) -> None:
        self.model = model
        self._run = run
        self._settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.model, self._run, self._settings)

    @property
    def _draws(self) -> Posterior:
        return self._run.posterior

    @property
    def _predictive(self) -> Posterior:
        """The draws, where the model's likelihood is still the one that they came from."""
        if self._run.edit == "model":
            raise OptionError(
                "This fit ran a Stan program that was edited beyond its priors, so the formula "
                "can no longer predict for it. Run the edited program's generated quantities "
                "with cmdstanpy and model.stan_data(new_data)."
            )
        return self._draws

    def _check_unedited(self, action: str) -> None:
        if self._run.edit:
            raise OptionError(f"{action} would ignore the edits to this fit's Stan program.")

    # What was fitted

    @property
    def diagnostics(self) -> Diagnostics:
        """How the sampling went."""
        return self._run.diagnostics

    @property
    def engine(self) -> str:
        """What ran the program: "cmdstan" or "stanli"."""
        return self._run.engine

    @cached_property
    def idata(self) -> "xr.DataTree":
        """The draws and the sampler's statistics, for ArviZ."""
        return labelled.data_tree(self._draws).copy(deep=True)

    def stan_code(self) -> str:
        """The program that ran, up to names and comments."""
        return self._run.code

    def summary(self, prob: float = 0.95, groups: bool = False) -> pd.DataFrame:
        """Each parameter's estimate and convergence; with `groups`, each group's effects too."""
        return summary(self._draws, prob, groups)

    def draws(self, groups: bool = False) -> pd.DataFrame:
        """All the draws, by chain and draw, with a column for each label."""
        return self._draws.frame(groups)

    def group_effects(self, group: str, *, total: bool = False, prob: float = 0.95) -> pd.DataFrame:
        """Each level's deviations, or with `total` those plus the population's coefficients."""
        return group_effects(self._predictive, group, total, prob)

    def hypothesis(self, text: str | Sequence[str], *, prob: float = 0.95) -> pd.DataFrame:
        """Estimate expressions of labels, and the probability of statements such as "x > 0"."""
        return hypotheses(self._draws, text, prob)

    # Prediction

    def predict(
        self,
        data: Any = None,
        kind: str = "response",
        *,
        prob: float = 0.95,
        groups: GroupChoice = True,
        seed: int | None = None,
    ) -> pd.DataFrame:
        """Summarise a new observation ("response"), E[y] ("mean") or the predictor ("link")."""
        return Forecast.of(self._predictive, data, groups, seed).table(kind, prob)

    def predict_draws(
        self,
        data: Any = None,
        kind: str = "response",
        *,
        groups: GroupChoice = True,
        seed: int | None = None,
    ) -> "xr.DataArray":
        """The draws behind `predict`, by chain, draw and row."""
        return draws_array(Forecast.of(self._predictive, data, groups, seed), kind)

    def log_likelihood(self, data: Any = None, *, seed: int | None = None) -> "xr.DataArray":
        """Each row's log-likelihood, by chain, draw and row."""
        forecast = Forecast.of(self._predictive, data, seed=seed, observed=True)
        return labelled.rows_array(
            self._draws, forecast.gather(Chunk.log_likelihood), forecast.index
        )

    def effects(
        self,
        variables: Variables,
        kind: str = "prediction",
        *,
        at: Variables = None,
        by: Variables = None,
        groups: GroupChoice | None = None,
        prob: float = 0.95,
    ) -> pd.DataFrame:
        """How E[y] depends on predictors.

        Args:
            variables: A name, several, or a dict from names to the values to use.
            kind: "prediction" over a grid, with the other predictors at typical values; or an
                "average", "contrast" or "slope" over the fitted rows.
            at: Values at which to hold other predictors.
            by: Predictors by which to split the result.
            groups: By default, the groups that the call names have their own effects. The others
                have none in a prediction, and are averaged over in the other kinds.
            prob: The intervals' probability.
        """
        return effects.effects(self._predictive, variables, kind, at, by, groups, prob)

    # Checking and comparing

    def loo(self) -> Any:
        """Leave-one-out cross-validation, as ArviZ's result: `.elpd`, `.se`, `.pareto_k`."""
        return comparison.loo(self._predictive)

    def kfold(self, k: int = 10, by: Any = None, *, seed: int | None = None, **options: Any) -> Any:
        """Refit k times, leaving out rows, or whole groups of the column `by`.

        The folds depend on `seed` alone, so different fits share them. `options` are `fit`'s.
        """
        self._check_unedited("kfold")
        settings = Settings.of(self._settings | options)
        return crossvalidation.kfold(self._draws, k, by, checked_seed(seed, 0), settings)

    def r2(self, *, prob: float = 0.95) -> pd.DataFrame:
        """The share of the response's variance that the model explains."""
        return accuracy.r2(self._predictive, prob)

    def prediction_error(
        self, data: Any, *, prob: float = 0.95, seed: int | None = None
    ) -> "pd.Series[float]":
        """How well held-out rows are predicted: their elpd, and errors that suit the family."""
        return accuracy.prediction_error(self._predictive, data, prob, seed)

    def prior_sensitivity(self) -> pd.DataFrame:
        """How much each parameter moves when the priors, or the data, are weighted up or down."""
        self._check_unedited("prior_sensitivity")
        return prior_sensitivity(self._draws)

    # Plots. matplotlib is slow to import, so it loads on first use.

    def plot_trace(self, labels: Labels = None) -> "Figure":
        """Each chain's density and path."""
        from formulastan.report.parameter_plots import plot_trace

        return plot_trace(self._draws, labels)

    def plot_intervals(self, labels: Labels = None, *, prob: float = 0.95) -> "Figure":
        """Each parameter's mean and intervals."""
        from formulastan.report.parameter_plots import plot_intervals

        return plot_intervals(self._draws, labels, prob)

    def plot_pairs(self, labels: Labels = None) -> "Figure":
        """The draws of each pair of parameters, with divergences marked."""
        from formulastan.report.parameter_plots import plot_pairs

        return plot_pairs(self._draws, labels)

    def plot_groups(self, group: str, *, prob: float = 0.95) -> "Figure":
        """A caterpillar plot of one factor's effects."""
        from formulastan.report.parameter_plots import plot_groups

        return plot_groups(self._predictive, group, prob)

    def plot_check(self, *, seed: int | None = None) -> "Figure":
        """The response beside the model's replications of it."""
        from formulastan.report.check_plots import plot_check

        return plot_check(self._predictive, seed)

    def plot_effects(
        self,
        x: Variables,
        *,
        by: Variables = None,
        panels: Variables = None,
        at: Variables = None,
        groups: GroupChoice | None = None,
        prob: float = 0.95,
        kind: str = "mean",
    ) -> "Figure":
        """E[y], or each category's probability, against `x`, with bands and over the data.

        With `kind="response"`, the bands are those of a new observation.
        """
        from formulastan.report.effect_plots import plot_effects

        return plot_effects(self._predictive, x, by, panels, at, groups, prob, kind)

    def plot_predictions(
        self,
        data: Any,
        x: str | None = None,
        kind: str = "response",
        *,
        style: str = "intervals",
        groups: GroupChoice = True,
        prob: float = 0.95,
        seed: int | None = None,
    ) -> "Figure":
        """New rows' predictions against the column `x`, as "intervals" or "violins"."""
        from formulastan.report.prediction_plots import plot_predictions

        return plot_predictions(self._predictive, data, x, kind, style, groups, prob, seed)

    # Keeping

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `formulastan.load` and ArviZ open."""
        from formulastan import storage

        model = self.model
        storage.save(storage.Saved(model.formula, model._options, self._settings, self._run), path)

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> "Fit":
        """Refit with changes, and otherwise with this fit's options.

        Args:
            formula: A new one, or a change to this one, as in `"~ . - x + (1|g)"`.
            data: By default, the rows and columns that this fit used.
            **options: Those of `fit`. `priors` add to the earlier ones; None for a key removes it.
        """
        from formulastan.functions import refit

        self._check_unedited("update")
        return refit(self.model, formula, data, self._settings | options)

    def _page(self) -> tuple[dict[str, str], pd.DataFrame, list[str]]:
        facts = fit_facts(self._draws, self.engine, bool(self._run.edit))
        notes = [*self._draws.spec.notes, *sway_notes(self.diagnostics.swayed)]
        return facts, rounded(self.summary()), [*notes, str(self.diagnostics)]

    def _text(self, most_rows: int | None) -> str:
        return page(*self._page(), most_rows)

    def __repr__(self) -> str:
        return self._text(MOST_ROWS)

    def _repr_html_(self) -> str:
        return html_page(*self._page(), self.stan_code())


def draws_array(forecast: Forecast, kind: str) -> "xr.DataArray":
    family, values = forecast.posterior.spec.family, forecast.draws(kind)
    if kind == "response" and family.is_one_of_categories and family.categories:
        values = pd.Index(family.categories.values).to_numpy()[values.astype(np.intp) - 1]
    elif kind == "response" and family.support.is_discrete and values.max(initial=0) < 2**62:
        values = values.astype(np.int64)
    return labelled.rows_array(forecast.posterior, values, forecast.index)


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits of the same response, on the same rows, by leave-one-out predictive fit."""
    if (
        not isinstance(fits, Mapping)
        or len(fits) < 2
        or not all(isinstance(f, Fit) for f in fits.values())
    ):
        raise OptionError(
            'Give at least two fits by name, as in compare({"a": fit_a, "b": fit_b}).'
        )
    posteriors = {name: each._predictive for name, each in fits.items()}
    comparison.check_comparable({name: each.spec for name, each in posteriors.items()})
    return comparison.ranking({name: each.loo() for name, each in fits.items()}, posteriors)
