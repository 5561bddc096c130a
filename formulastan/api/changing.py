"""Sorts the options of a fit, and works out a model from changes to an earlier one."""

import copy
import warnings
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from formulastan.errors import (
    FormulaError,
    FormulaStanWarning,
    OptionError,
    UnusedPriorError,
    listing,
    suggestion,
)
from formulastan.fitting.resolution import resolved_spec
from formulastan.fitting.settings import Settings
from formulastan.formula.changes import changed
from formulastan.formula.parser import parse_statements
from formulastan.spec.formulas import names_in
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.options import Options
from formulastan.spec.statements import main_statements, response_name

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


def sorted_options(options: dict[str, Any]) -> list[dict[str, Any]]:
    """Those of `Model`, and those of `Model.fit`."""
    for_model, for_fit = ([field.name for field in fields(each)] for each in (Options, Settings))
    for_fit.append("stan_code")
    for name in options:
        if name not in for_model + for_fit:
            known = suggestion(name, for_model + for_fit, 30)
            hint = f"Use {OTHER_TOOLS[name]}." if name in OTHER_TOOLS else known
            raise OptionError(f"{name} is not an option. {hint}")
    return [{k: v for k, v in options.items() if k in names} for names in (for_model, for_fit)]


def kept_families(earlier: str, formula: str, spec: ModelSpec) -> dict[str, str]:
    """Those of the responses that stay as they were, for which other rows might suggest others."""
    lefts = [main.left for each in parse_statements(formula) for main in main_statements(each)]
    before = [main.left for each in parse_statements(earlier) for main in main_statements(each)]
    staying = {node for left in lefts if left in before for node in left.walk()}
    return {
        response_name(model.response.node): model.family.name
        for model in spec.responses
        if model.response.node in staying
    }


def changed_model(
    earlier: str,
    options: Options,
    spec: ModelSpec,
    formula: str | None,
    data: Any,
    given: dict[str, Any],
) -> tuple[str, Options, ModelSpec]:
    """`given` are the options of `Model` that change."""
    columns = [n for m in spec.responses for t in m.terms for n in m.names_in(t.nodes)]
    formula = changed(earlier, formula, list(dict.fromkeys(columns))) if formula else earlier
    kept: dict[str, Any] = asdict(options)
    was_chosen = bool(kept["family"]) or "family" in given
    if given.get("family", spec.family_names) != spec.family_names:
        kept |= {"link": None, "reference": None}
    families = kept_families(earlier, formula, spec)
    if "family" not in given and (families or isinstance(kept["family"], Mapping)):
        kept["family"] = kept["family"] if isinstance(kept["family"], str) else families
    if isinstance(kept["contrasts"], Mapping):
        dropped = names_in(earlier) - names_in(formula)
        kept["contrasts"] = {k: v for k, v in kept["contrasts"].items() if k not in dropped}
    priors, inherited = given.get("priors", {}), {}
    if isinstance(priors, Mapping):
        inherited = {key: text for key, text in (kept["priors"] or {}).items() if key not in priors}
        given["priors"] = inherited | {k: text for k, text in priors.items() if text is not None}
    frame = spec.table.frame if data is None else data
    while True:
        try:
            chosen = Options(**kept | given)
            new = resolved_spec(formula, frame, chosen, not_kept=names_in(earlier))
        except UnusedPriorError as error:
            if error.key not in inherited:
                raise
            del given["priors"][error.key]
            message = f"The earlier prior for {error.key!r} has no parameter now, so it is dropped."
            warnings.warn(message, FormulaStanWarning, stacklevel=4)
        except FormulaError as error:
            if data is not None or "no column" not in str(error):
                raise
            hint = f"The fit kept only {listing(spec.table.frame, 20)}. For others, pass data."
            raise FormulaError(f"{error}\n{hint}") from None
        else:
            chosen = replace(chosen, family=new.family_names if was_chosen else None)
            return formula, copy.deepcopy(chosen), new
