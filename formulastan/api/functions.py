"""The functions that give a `Fit` in one call: from a formula, from another fit, or from a file."""

import copy
import inspect
import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from formulastan.api.fit import Fit
from formulastan.api.model import Model, warn_of_notes
from formulastan.errors import (
    FormulaError,
    FormulaStanWarning,
    OptionError,
    UnusedPriorError,
    listing,
    suggestion,
)
from formulastan.fitting.resolution import resolved_spec
from formulastan.formula.changes import changed
from formulastan.formula.parser import parse_statements
from formulastan.spec.build import Options
from formulastan.spec.formulas import names_in

# What users of brms and Bambi are used to writing.
OTHER_TOOLS = {
    "iter": "draws, which does not count the warm-up",
    "tune": "warmup",
    "control": "adapt_delta and max_treedepth",
    "target_accept": "adapt_delta",
    "random_seed": "seed",
    "backend": "engine",
    "inference_method": "algorithm",
    "categorical": "factor(x) in the formula",
    **dict.fromkeys(["refresh", "silent", "progressbar"], "progress"),
}


def fit(formula: str, data: Any, family: str | None = None, **options: Any) -> Fit:
    """Build a `Model` and fit it. Takes the options of both `Model` and `Model.fit`."""
    for_model, for_fit = sorted_options(options)
    return Model(formula, data, family, **for_model).fit(**for_fit)


def sorted_options(options: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of `Model`, and those of `Model.fit`."""
    for_model, for_fit = (list(inspect.signature(each).parameters) for each in (Model, Model.fit))
    known = for_model[2:] + for_fit[1:]
    for name in options:
        if name not in known:
            hint = (
                f"Use {OTHER_TOOLS[name]}." if name in OTHER_TOOLS else suggestion(name, known, 30)
            )
            raise OptionError(f"{name} is not an option. {hint}")
    return [{k: v for k, v in options.items() if k in names} for names in (for_model, for_fit)]


def refit(earlier: Model, formula: str | None, data: Any, options: dict[str, Any]) -> Fit:
    for_model, for_fit = sorted_options(options)
    spec = earlier._spec
    columns = spec.names_in([node for term in spec.terms for node in term.nodes])
    formula = changed(earlier.formula, formula, columns) if formula else earlier.formula
    kept: dict[str, Any] = asdict(earlier._options)
    has_same_response = (
        parse_statements(formula)[0].left == parse_statements(earlier.formula)[0].left
    )
    if has_same_response and "family" not in for_model:  # other rows might suggest another
        for_model["family"] = earlier.family
    if for_model.get("family", kept["family"] and earlier.family) != earlier.family:
        kept |= {"link": None, "reference": None}
    if isinstance(kept["contrasts"], Mapping):
        dropped = names_in(earlier.formula) - names_in(formula)
        kept["contrasts"] = {k: v for k, v in kept["contrasts"].items() if k not in dropped}
    was_chosen = kept["family"] or "family" in options
    given = for_model.get("priors", {})
    inherited = {}
    if isinstance(given, Mapping):
        inherited = {key: text for key, text in (kept["priors"] or {}).items() if key not in given}
        for_model["priors"] = inherited | {k: text for k, text in given.items() if text is not None}
    frame = spec.table.frame if data is None else data
    while True:
        try:
            chosen = Options(**kept | for_model)
            new = resolved_spec(formula, frame, chosen, not_kept=names_in(earlier.formula))
        except UnusedPriorError as error:
            if error.key not in inherited:
                raise
            del for_model["priors"][error.key]
            message = f"The earlier prior for {error.key!r} has no parameter now, so it is dropped."
            warnings.warn(message, FormulaStanWarning, stacklevel=3)
        except FormulaError as error:
            if data is not None or "no column" not in str(error):
                raise
            hint = f"The fit kept only {listing(spec.table.frame, 20)}. For others, pass data."
            raise FormulaError(f"{error}\n{hint}") from None
        else:
            warn_of_notes(new)
            chosen = chosen if was_chosen else replace(chosen, family=None)
            return Model._restored(formula, copy.deepcopy(chosen), new).fit(**for_fit)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a file that `Fit.save` wrote. It needs no compiler."""
    from formulastan import storage

    saved = storage.load(path)
    model = Model._restored(saved.formula, saved.options, saved.run.posterior.spec)
    return Fit(model, saved.run, saved.settings)
