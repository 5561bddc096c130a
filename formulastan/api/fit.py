"""`Fit`: a model with its draws, and everything that can be asked of them."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from formulastan.api.changing import sorted_options
from formulastan.api.checking import Checking
from formulastan.api.plotting import Plotting
from formulastan.api.predicting import Predicting
from formulastan.errors import OptionError
from formulastan.files import write_whole
from formulastan.fitting.sampling import Run
from formulastan.posterior import labelled
from formulastan.posterior.diagnostics import Diagnostics
from formulastan.posterior.group_effects import group_effects
from formulastan.posterior.hypothesis import hypotheses
from formulastan.posterior.summary import summary
from formulastan.report.html import html_page
from formulastan.report.text import MOST_ROWS, fit_facts, page, readable, sway_notes

if TYPE_CHECKING:
    import xarray as xr

    from formulastan.api.model import Model


class Fit(Predicting, Checking, Plotting):
    """The result of fitting, from `fit`, `Model.fit` or `load`.

    In a prediction, `groups` is True for each row's own group effects, False for none,
    and "average" to integrate over them. A list keeps only those factors' effects, and a dict
    sets each factor. `seed=None` uses the fit's seed, so a call repeats.

    Among several responses, `response` names one. Without it, a table has them all.
    """

    def __init__(self, model: Model, run: Run, settings: dict[str, Any]) -> None:
        self.model = model
        self._run = run
        self._settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self.model, self._run, self._settings)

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
    def idata(self) -> xr.DataTree:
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
        """Estimate expressions of labels, and weigh statements such as "x > 0" and "x = 0"."""
        return hypotheses(self._draws, text, prob, has_own_priors=not self._run.edit)

    # Keeping

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, which `formulastan.load` and ArviZ open."""
        from formulastan import storage

        model = self.model
        storage.save(storage.Saved(model.formula, model._options, self._settings, self._run), path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page: the model, its estimates, checks and effects."""
        from formulastan.report.page import report_page

        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise OptionError(f"A report is a web page, so {path} must end in .html.")
        write_whole(path, "The report", report_page(self).encode(errors="backslashreplace"))

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Fit:
        """Refit with changes, and otherwise with this fit's options.

        Args:
            formula: A new one, or a change to this one, as in `"~ . - x + (1|g)"`.
            data: By default, the rows and columns that this fit used.
            **options: Those of `fit`. `priors` add to the earlier ones; None for a key removes it.
        """
        self._check_unedited("update")
        for_model, for_fit = sorted_options(self._settings | options)
        return self.model._changed(formula, data, for_model).fit(**for_fit)

    def _page(self) -> tuple[dict[str, str], pd.DataFrame, list[str]]:
        facts = fit_facts(self._draws, self.engine, bool(self._run.edit))
        notes = [*self._draws.spec.notes, *sway_notes(self.diagnostics.swayed)]
        return facts, readable(self.summary()), [*notes, str(self.diagnostics)]

    def _text(self, most_rows: int | None) -> str:
        return page(*self._page(), most_rows)

    def __repr__(self) -> str:
        return self._text(MOST_ROWS)

    def _repr_html_(self) -> str:
        return html_page(*self._page(), self.stan_code())
