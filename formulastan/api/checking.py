"""A fit's checks and scores, and the comparison of fits."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.api.base import Fitted
from formulastan.api.stacking import stacked_rows
from formulastan.errors import OptionError, check_choice, check_options
from formulastan.fitting import crossvalidation
from formulastan.fitting.settings import Settings
from formulastan.posterior import accuracy
from formulastan.posterior.comparison import Scored, check_comparable, ranking
from formulastan.posterior.evidence import log_evidence
from formulastan.posterior.for_arviz import full_tree
from formulastan.posterior.loo import loo
from formulastan.posterior.prediction import checked_seed
from formulastan.posterior.sensitivity import prior_sensitivity
from formulastan.posterior.variance_shares import icc

if TYPE_CHECKING:
    import xarray as xr


class Checking(Fitted):
    def loo(
        self, by: Any = None, *, refit: bool = False, response: str | None = None, **options: Any
    ) -> Any:
        """Leave-one-out cross-validation, as ArviZ's result: `.elpd`, `.se`, `.pareto_k`.

        Effects that only the rows left out have are integrated over.

        Args:
            by: A column, or a label for each fitted row, whose groups are left out whole.
            refit: Whether to refit without each row or group that has a high Pareto k.
            response: One of several, to leave out alone. By default whole rows are left out.
            **options: Those of `fit`, for the refits.
        """
        posterior = self._predictive.about(response)
        if not refit:
            check_options(options, ["by", "refit", "response"])
            return loo(posterior, by)
        self._check_unedited("loo(refit=True)")
        settings = Settings.of(self._settings | options)
        return loo(posterior, by, partial(crossvalidation.refitted, posterior, settings))

    def kfold(
        self,
        k: int = 10,
        by: Any = None,
        *,
        seed: int | None = None,
        response: str | None = None,
        **options: Any,
    ) -> Any:
        """Refit k times, leaving out rows, or whole groups of the column `by`.

        The folds depend on `seed` alone, so different fits share them. `options` are `fit`'s.
        """
        self._check_unedited("kfold")
        settings = Settings.of(self._settings | options)
        return crossvalidation.kfold(
            self._draws.about(response), k, by, checked_seed(seed, 0), settings
        )

    def log_evidence(self, *, seed: int | None = None) -> pd.Series[float]:
        """The log marginal likelihood by bridge sampling, and its Monte Carlo error `se`."""
        self._check_unedited("log_evidence")
        return pd.Series(log_evidence(self._draws, self._seed(seed)), ["log_evidence", "se"])

    def r2(self, *, prob: float = 0.95, response: str | None = None) -> pd.DataFrame:
        """The share of the response's variance that the model explains."""
        return stacked_rows({k: accuracy.r2(v, prob) for k, v in self._asked(response).items()})

    def icc(self, *, prob: float = 0.95, response: str | None = None) -> pd.DataFrame:
        """Each grouping factor's share of the variance, on the link's scale."""
        asked = self._asked(response)
        grouped = {name: each for name, each in asked.items() if each.model.blocks} or asked
        return stacked_rows({name: icc(each, prob) for name, each in grouped.items()})

    def prediction_error(
        self, data: Any, *, prob: float = 0.95, seed: int | None = None, response: str | None = None
    ) -> pd.Series[float]:
        """How well held-out rows are predicted: their elpd, and errors that suit the family."""
        asked = self._asked(response).items()
        errors = {name: accuracy.prediction_error(each, data, prob, seed) for name, each in asked}
        return errors[""] if "" in errors else pd.concat(errors, names=["response", None])

    def prior_sensitivity(self) -> pd.DataFrame:
        """How much each parameter moves when the priors, or the data, are weighted up or down."""
        self._check_unedited("prior_sensitivity")
        return prior_sensitivity(self._draws)

    def to_arviz(
        self, *, response: str | None = None, column: str | None = None, seed: int | None = None
    ) -> xr.DataTree:
        """`idata`, with the log-likelihood, replicated responses, log priors and predictors.

        Of several responses, or a response's several columns, it has the first or the one named.
        """
        posterior = self._predictive.about(response or self._draws.spec.responses[0].name)
        return full_tree(posterior, self._seed(seed), column, not self._run.edit)


def compare(fits: Mapping[str, Any], method: str = "loo", **options: Any) -> pd.DataFrame:
    """Rank models of the same response, on the same rows, by cross-validation.

    Args:
        fits: By name: fits, or the results of their `loo` or `kfold`.
        method: "loo" or "kfold", for those that are fits.
        **options: That method's, such as `by`.
    """
    check_choice("method", method, ["loo", "kfold"])
    values = fits.values() if isinstance(fits, Mapping) else ()
    if len(values) < 2 or not all(isinstance(v, Checking) or hasattr(v, "elpd_i") for v in values):
        raise OptionError(
            'Give at least two fits by name, as in compare({"a": fit_a, "b": fit_b}).'
        )
    unscored = {name: each for name, each in fits.items() if isinstance(each, Checking)}
    about = {
        name: each._predictive.about(options.get("response")) for name, each in unscored.items()
    }
    check_comparable({name: Scored.of(each) for name, each in about.items()})
    results = {name: getattr(each, method)(**options) for name, each in unscored.items()}
    return ranking(dict(fits) | results)


def bayes_factor(a: Checking, b: Checking, *, seed: int | None = None) -> pd.Series[float]:
    """The log of the evidence for `a` over that for `b`, and its Monte Carlo error `se`."""
    if not isinstance(a, Checking) or not isinstance(b, Checking):
        raise OptionError("Give two fits, as in bayes_factor(fit_a, fit_b).")
    check_comparable({"a": Scored.of(a._predictive), "b": Scored.of(b._predictive)})
    ours, theirs = a.log_evidence(seed=seed), b.log_evidence(seed=seed)
    log_bf = ours["log_evidence"] - theirs["log_evidence"]
    return pd.Series({"log_bf": log_bf, "se": np.hypot(ours["se"], theirs["se"])})
