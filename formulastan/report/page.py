"""One HTML page that holds all of a fit, and loads nothing from elsewhere."""

import base64
import io
import platform
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from formulastan.errors import FormulaStanError, FormulaStanWarning, listing
from formulastan.posterior.grids import Grids
from formulastan.report.html import highlighted
from formulastan.report.text import readable
from formulastan.spec.response_model import ResponseModel
from formulastan.template_files import TEMPLATES

if TYPE_CHECKING:
    from formulastan import Fit

LIBRARIES = ("formulastan", "cmdstanpy", "numpy", "scipy", "pandas", "arviz-stats")
MOST_PREDICTORS = 12
MOST_FACTORS = 4
MOST_LEVELS = 30
MOST_ROWS_AVERAGED = 5000
MOST_ROWS_TO_LEAVE_OUT = 20_000
DOTS_PER_INCH = 144


@dataclass
class Section:
    title: str
    items: list[tuple[str, Any]] = field(default_factory=list)  # by the template's kinds

    def add(self, about: str, make: Callable[[], Any]) -> None:
        """A result, after its warnings; or why this fit has none."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FormulaStanWarning)
            try:
                result = make()
            except FormulaStanError as error:
                self.items.append(("note", f"Not shown: {about}. {error}"))
                return
        ours = (str(each.message) for each in caught if each.category is FormulaStanWarning)
        self.items += [("note", message) for message in dict.fromkeys(ours)]
        if isinstance(result, Figure):
            self.items.append(("figure", picture(result) | {"about": about}))
        else:
            table = readable(result).rename_axis(columns=None)
            self.items.append(("table", (result.attrs.get("estimand", about), table)))


def picture(figure: Figure) -> dict[str, Any]:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DOTS_PER_INCH)
    plt.close(figure)
    return {"png": base64.b64encode(content.getvalue()).decode(), "inches": figure.get_figwidth()}


def report_page(fit: Fit) -> str:
    facts, summary, closing = fit._page()
    equations, priors = str(fit.model.equations()), fit.model.priors
    sections = [
        Section("Model", [("text", equations)]),
        Section("Priors", [("table", ("", priors[["prior", "default", "note"]]))]),
        Section("Estimates", [("table", ("Means, with equal-tailed 95% intervals.", summary))]),
        sampling := Section("Diagnostics", [("note", str(fit.diagnostics))]),
        checks := Section("Checks"),
        effects := Section("Effects"),
    ]
    sampling.add("each chain's draws", fit.plot_trace)
    checks.add("the response beside its replications", fit.plot_check)
    if len(fit._draws.spec.table) <= MOST_ROWS_TO_LEAVE_OUT:
        checks.add("the calibration of leave-one-out predictions", partial(fit.plot_check, "pit"))
        checks.add("Leave-one-out cross-validation", lambda: loo_table(fit.loo()))
    for model in fit._draws.spec.responses:
        for about, make in effects_of(fit, model, effects):
            effects.add(about, partial(make, response=model.name or None))
    for label in list(dict.fromkeys(b.grouping.label for b in fit._draws.spec.blocks))[
        :MOST_FACTORS
    ]:
        effects.add(f"the effects of {label}", partial(fit.plot_groups, label))
    versions = {name: version(name) for name in LIBRARIES} | {"Python": platform.python_version()}
    loader = jinja2.FileSystemLoader(TEMPLATES)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html.jinja").render(
        facts=facts,
        closing=closing,
        is_sound=fit.diagnostics.ok,
        sections=[section for section in sections if section.items],
        program=highlighted(fit.stan_code()),
        textbook=None if fit._run.edit else highlighted(fit.model.stan_code()),
        versions=versions,
    )


def loo_table(result: Any) -> pd.DataFrame:
    scores = {"elpd": result.elpd, "se": result.se, "p": result.p}
    return pd.DataFrame([scores | {"largest Pareto k": float(result.pareto_k.max())}])


def effects_of(
    fit: Fit, model: ResponseModel, section: Section
) -> Iterator[tuple[str, Callable[..., Any]]]:
    grids, nodes = Grids(model), [node for term in model.terms for node in term.predictor_nodes]
    names = model.names_in([*(model.nonlinear.covariates if model.nonlinear else ()), *nodes])
    over = None
    if len(grids.frame) > MOST_ROWS_AVERAGED:
        over = grids.frame.sample(
            MOST_ROWS_AVERAGED, weights=grids.weights, replace=True, random_state=0
        )
        note = f"The given rows are {MOST_ROWS_AVERAGED:,} of the fitted ones, drawn at random."
        section.items.append(("note", note))
    for name in names[:MOST_PREDICTORS]:
        if grids.is_factor(name) and len(grids.levels(name)) > MOST_LEVELS:
            section.items.append(("note", f"Not shown: {name}, with over {MOST_LEVELS} levels."))
            continue
        kind = "contrast" if grids.has_few_values(name) else "slope"
        weights = None if over is None else [1] * len(over)
        yield f"the effect of {name}", partial(fit.plot_effects, name)
        yield f"the {kind} of {name}", partial(fit.effects, name, kind, over=over, weights=weights)
    if len(names) > MOST_PREDICTORS:
        section.items.append(("note", f"Not shown: {listing(names[MOST_PREDICTORS:], 20)}."))
    if "se" in model.values:
        yield "the observed and pooled effects", fit.plot_forest
