"""`Model`: a formula with its data and priors, before any sampling."""

import copy
import os
import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulastan.api.changing import changed_model
from formulastan.api.fit import Fit
from formulastan.api.predicting import draws_array
from formulastan.api.stacking import stacked_draws
from formulastan.engines.job import stan_json
from formulastan.errors import (
    FormulaStanWarning,
    OptionError,
)
from formulastan.fitting.edited import sample_edited
from formulastan.fitting.resolution import resolved_spec
from formulastan.fitting.sampling import check_size, plan_for, sample
from formulastan.fitting.settings import Settings
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Prediction
from formulastan.posterior.simulation import prior_draws, simulated, stated_draw
from formulastan.report.equations import Equations, equations
from formulastan.report.html import html_page
from formulastan.report.text import model_facts, page, priors_table
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.options import Options
from formulastan.stan.render import Program, render

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def own_copy(option: Any) -> Any:
    return dict(option) if isinstance(option, Mapping) else option


def warn_of_notes(spec: ModelSpec) -> None:
    for note in spec.notes:
        warnings.warn(note, FormulaStanWarning, stacklevel=3)


class Model:
    """A model, checked and ready to fit. Building one needs no compiler.

    Args:
        formula: As in R and brms: `"y ~ x + (x | g); sigma ~ x"`.
        data: A pandas DataFrame, a Polars or Arrow table, or a dict of columns.
        family: The response's distribution, or a dict by response. By default the data decide.
        link: The link of mu, or a dict of links by parameter.
        priors: Distributions in Stan's notation, by label, term or class.
        reference: The baseline of a categorical response.
        dropna: Whether to leave out rows with missing values instead of refusing them.
        data2: Labelled matrices that the formula names, as in `gr(g, cov = A)`.
        contrasts: The factors' coding, such as "sum"; or a dict of codings or matrices by factor.
        rescor: Whether several responses' residuals correlate. By default, only in `mvbind`.
    """

    def __init__(
        self,
        formula: str,
        data: Any,
        family: str | Mapping[str, str] | None = None,
        *,
        link: str | Mapping[str, str] | None = None,
        priors: Mapping[str, str] | None = None,
        reference: Any = None,
        dropna: bool = False,
        data2: Mapping[str, pd.DataFrame] | None = None,
        contrasts: str | Mapping[str, str | pd.DataFrame] | None = None,
        rescor: bool | None = None,
    ) -> None:
        self.formula = formula
        given = map(own_copy, (family, link, priors, reference, dropna, data2, contrasts, rescor))
        self._options = copy.deepcopy(Options(*given))
        self._spec = resolved_spec(formula, data, self._options)
        warn_of_notes(self._spec)

    @classmethod
    def _restored(cls, formula: str, options: Options, spec: ModelSpec) -> Model:
        model = cls.__new__(cls)
        model.formula, model._options, model._spec = formula, options, spec
        return model

    def _changed(self, formula: str | None, data: Any, options: dict[str, Any]) -> Model:
        new = changed_model(self.formula, self._options, self._spec, formula, data, options)
        warn_of_notes(new[-1])
        return Model._restored(*new)

    @property
    def family(self) -> str | dict[str, str]:
        """The name of the family in use, or of each response's."""
        return self._spec.family_names

    @property
    def priors(self) -> pd.DataFrame:
        """Every prior in force, by label, with its key and whether it is a default."""
        return priors_table(self._spec)

    @property
    def design(self) -> pd.DataFrame:
        """The population-level design matrix of the main formula, or of each response's."""
        spec, columns = self._spec, {}
        for model in spec.responses:
            for main in model.locations[:1]:
                own = {"Intercept": np.ones(len(model.table))} if main.intercept else {}
                if slopes := main.slopes:
                    own |= zip(
                        slopes.coding.columns,
                        slopes.matrix(model.rows.terms[slopes]).T,
                        strict=True,
                    )
                for label, values in own.items():
                    columns[model.labelled(label)] = spec.rows.padded(model.name, values, np.nan)
        return pd.DataFrame(columns, spec.table.frame.index)

    def fit(
        self,
        *,
        draws: int = 1000,
        warmup: int | None = None,
        chains: int = 4,
        cores: int | None = None,
        seed: int | None = None,
        adapt_delta: float | None = None,
        max_treedepth: int | None = None,
        optimize: bool = True,
        algorithm: str = "nuts",
        engine: str | None = None,
        progress: bool = True,
        executor: Executor | None = None,
        stan_code: str | None = None,
    ) -> Fit:
        """Sample the posterior. An option left at None is chosen for the model.

        Args:
            draws: Kept draws in each chain.
            warmup: Tuning iterations in each chain.
            chains: Independent chains.
            cores: How many may be used at once; by default, all.
            seed: The same seed gives the same draws.
            adapt_delta: Nearer 1, the steps are smaller and diverge less.
            max_treedepth: Limits each iteration to 2^max_treedepth steps.
            optimize: Run the fast program, or else the textbook one.
            algorithm: "nuts", or for a quick approximate look "pathfinder" or "laplace".
            engine: "cmdstan", or "stanli", which needs no compiler. By default
                `FORMULASTAN_ENGINE`, or else CmdStan wherever it can be found or installed.
            progress: Whether to show progress on standard error.
            executor: Runs the chains, perhaps on other machines.
            stan_code: An edited copy of `stan_code()`, to run in its place.
        """
        settings = Settings(
            draws,
            warmup,
            chains,
            cores,
            seed,
            adapt_delta,
            max_treedepth,
            optimize,
            algorithm,
            engine,
            progress,
            executor,
        )
        if stan_code is None:
            run = sample(self._spec, self._spec.rows, settings)
        else:
            run = sample_edited(self._spec, stan_code, settings)
        if not run.diagnostics.ok:
            warnings.warn(str(run.diagnostics), FormulaStanWarning, stacklevel=2)
        return Fit(self, run, settings.repeatable)

    def _program(self, optimize: bool, new_data: Any = None) -> Program:
        spec = self._spec
        plan = plan_for(spec, spec.rows, Settings(optimize=optimize))
        if optimize and new_data is not None:
            raise OptionError("Only the textbook program predicts. Drop optimize=True.")
        return render(plan, spec.encode(new_data, spec.has_responses(new_data)))

    def stan_code(self, optimize: bool = False) -> str:
        """The textbook Stan program, or with `optimize=True` the fast one."""
        return self._program(optimize).code

    def stan_data(self, new_data: Any = None, optimize: bool = False) -> dict[str, Any]:
        """The program's data. The textbook one predicts `new_data`, or else the training rows."""
        data = self._program(optimize, new_data).data
        return {
            name: np.array(v) if np.ndim(v) else np.asarray(v).item() for name, v in data.items()
        }

    def export(self, folder: str | os.PathLike[str]) -> Path:
        """Write the textbook program as model.stan and its data as data.json, ready for CmdStan."""
        program, path = self._program(optimize=False), Path(folder)
        source = path / "model.stan"
        try:
            if source.exists() and source.read_bytes() != program.code.encode():
                raise OptionError(
                    f"{source} holds another program. Remove it, or choose a new folder."
                )
            path.mkdir(parents=True, exist_ok=True)
            source.write_bytes(program.code.encode())
            (path / "data.json").write_bytes(stan_json(program.data))
        except OSError as error:
            raise OptionError(f"{path} cannot be written: {error.strerror}.") from None
        return path

    def equations(self) -> Equations:
        """The model and its priors in mathematical notation; `.latex` has it as LaTeX."""
        return equations(self._spec)

    def _prior(self, draws: int, seed: int | None) -> Posterior:
        settings = Settings(draws=draws, chains=1, seed=seed)
        check_size(self._spec, settings)
        return prior_draws(self._spec, draws, settings.chosen_seed)

    def prior_draws(
        self, draws: int = 1000, *, groups: bool = False, seed: int | None = None
    ) -> pd.DataFrame:
        """Draws from the priors, with a column for each label."""
        return self._prior(draws, seed).frame(groups)

    def prior_predict(
        self,
        data: Any = None,
        kind: str = "response",
        *,
        draws: int = 1000,
        groups: bool | str = True,
        seed: int | None = None,
        response: str | None = None,
    ) -> xr.DataArray:
        """What the priors alone predict, in the shape of `Fit.predict_draws`."""
        each = self._prior(draws, seed).by_response(response).items()
        return stacked_draws(
            {k: draws_array(Prediction.of(v, data, groups), kind) for k, v in each}
        )

    def plot_check(
        self,
        kind: str | None = None,
        *,
        stat: Any = None,
        by: Any = None,
        seed: int | None = None,
        response: str | None = None,
    ) -> Figure:
        """The response beside what the priors alone predict, as in `Fit.plot_check`."""
        from formulastan.report.check_plots import MOST_REPLICATIONS, plot_check

        if kind == "pit":
            raise OptionError('kind="pit" leaves rows out of a fit. Call it on the fit.')
        prior = self._prior(MOST_REPLICATIONS, seed)
        return plot_check(prior.about(response), kind, stat, by, prior.seed, "from the priors")

    def simulate(
        self, parameters: Mapping[str, float], data: Any = None, *, seed: int | None = None
    ) -> pd.DataFrame:
        """`data` with a response drawn at these parameter values, given by label."""
        return simulated(stated_draw(self._spec, parameters, Settings(seed=seed).chosen_seed), data)

    def __repr__(self) -> str:
        return page(model_facts(self._spec), self.priors, self._spec.notes)

    def _repr_html_(self) -> str:
        return html_page(model_facts(self._spec), self.priors, self._spec.notes, self.stan_code())
