"""Builds the `ModelSpec`. Every error in the formula, data or priors is raised here."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.constraints import Ordered, Real, Vector
from formulastan.design.columns import as_frame
from formulastan.design.contrasts import ContrastBook
from formulastan.design.evaluate import numeric_column
from formulastan.design.matrices import read_matrices
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.errors import OptionError, PriorError, listing, suggestion
from formulastan.families.base import Family, FamilyParameter, Sample
from formulastan.families.choice import family_for, family_named
from formulastan.families.links import LINKS, Link
from formulastan.formula.algebra import Expansion
from formulastan.observations.autoregression import NEEDS, split_autoregression
from formulastan.parameters import Centering, Parameter, Size
from formulastan.priors.book import PriorBook
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.spec.checks import check_flat_priors, check_labels, check_rows
from formulastan.spec.defaults import (
    PLAIN_SCALES,
    as_recorded,
    location_anchor,
    mean_offset,
    parameter_anchor,
    response_sample,
    row_counts,
)
from formulastan.spec.formulas import Formulas, read_formulas
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.nonlinear import NonLinear
from formulastan.terms.base import SPECIFIC, Context
from formulastan.terms.predictor import Predictor, build_predictor, calls_of
from formulastan.terms.slopes import Slopes
from formulastan.terms.specific import split_specific

CLASSES = {"Intercept", "b", "sd", "cor", "threshold"}


@dataclass(frozen=True)
class Options:
    """What the user chose besides the formula and the data."""

    family: str | None = None
    link: str | Mapping[str, str] | None = None
    priors: Mapping[str, str] | None = None
    reference: Any = None
    dropna: bool = False
    data2: Mapping[str, Any] | None = None
    contrasts: str | Mapping[str, Any] | None = None


@dataclass(frozen=True)
class ReservedNames:
    """Tells whether a column's name would pass for a parameter's label or a class."""

    names: frozenset[str]
    prefixes: tuple[str, ...]

    def __call__(self, name: str) -> bool:
        return name in self.names or name.startswith(self.prefixes)


def build_spec(
    formula: str,
    data: Any,
    options: Options,
    learned: dict[str, Any] | None = None,
    not_kept: Collection[str] = (),
) -> ModelSpec:
    frame = as_frame(data)
    formulas = read_formulas(formula, list(frame.columns), not_kept)
    table = Table.for_training(frame, formulas.columns, options.dropna, learned or {})
    links = {"mu": options.link} if not isinstance(options.link, Mapping) else dict(options.link)
    family = choose_family(formulas, table, options, links.pop("mu", None))
    values = formulas.response.encode(family, table, observed=True)
    is_plain = table.learned.setdefault(PLAIN_SCALES, False)
    seen = as_recorded(values) if is_plain else values
    sample = response_sample(family, seen)
    own = {
        parameter.name: parameter
        for parameter in family.parameters_for(sample)
        if parameter.name != "sigma" or formulas.response.has_own_sigma
    }
    check_left_sides(formulas, family, own, links)
    further = [name for name in formulas.expansions if name != "mu"]
    reserved = ReservedNames(frozenset(CLASSES | set(own)), tuple(f"{name}_" for name in further))
    book = PriorBook(options.priors, table.learned.setdefault("default priors", {}))
    weights = row_counts(seen)
    count = len(table) if weights is None or is_plain else weights.sum()
    matrices, contrasts = read_matrices(options.data2), ContrastBook(options.contrasts)
    context = Context(table, book, weights, count, reserved, matrices, contrasts)

    predictors: list[Predictor] = []
    autoregression = None
    for target, expansion in formulas.expansions.items():
        offset = total_offset(expansion, table)
        if target == "mu":
            anchored = replace(context, anchor=location_anchor(family, seen, offset))
            expansion, autoregression = split_autoregression(expansion, anchored)
            predictors += location_predictors(formulas, expansion, family, anchored)
            continue
        context.priors.refuse(
            target, f"It has a formula: use '{target}_Intercept' or '{target}_b'."
        )
        if target in own:
            link = chosen_link(links.get(target), own[target].links, target)
            anchor = parameter_anchor(own[target], link, sample, mean_offset(offset, seen))
            inner = replace(context, target=target, anchor=anchor)
        else:
            link, inner = LINKS["identity"], replace(context, target=target, needs_priors=True)
        predictors.append(build_predictor(expansion, inner, link))

    constants: dict[str, Parameter | float] = {
        name: constant_for(parameter, formulas, sample, context.priors)
        for name, parameter in own.items()
        if name not in formulas.expansions
    }
    if family.thresholds:
        constants["threshold"] = thresholds_for(family, values["y"], predictors, context)
    nonlinear = None
    if formulas.nonlinear_parameters:
        nonlinear = NonLinear(formulas.main, formulas.nonlinear_parameters, table)
        nonlinear.check()
        values |= nonlinear.encode(table)
    if autoregression:
        y = values["y"]
        if family.as_normal(y) is not y or len(predictors) > 1 or formulas.response.terms:
            raise autoregression.call.error(NEEDS)
        values |= autoregression.encode(table)
    spec = ModelSpec(
        formulas.text,
        family,
        formulas.response,
        tuple(predictors),
        constants,
        nonlinear,
        autoregression,
        table,
        values,
        len(frame) - len(table),
    )
    check_rows(spec)
    check_labels(spec)
    contrasts.finish()
    context.priors.finish()
    check_flat_priors(spec)
    return spec


def choose_family(formulas: Formulas, table: Table, options: Options, link: Any) -> Family:
    response = formulas.response
    raw = response.read(table)
    if options.family is None:
        kind = family_for(raw, str(response.node), response.has_trials, formulas.text)
    else:
        kind = family_named(options.family)
    family = kind(chosen_link(link, kind.links, f"the {kind.name} family"))
    response.check(family)
    family.learn(raw, Site(response.node, table), options.reference)
    if formulas.nonlinear_parameters and family.predicted_categories:
        raise formulas.main.error(f"The {family.name} family cannot have a non-linear formula.")
    return family


def chosen_link(name: Any, allowed: Any, owner: str) -> Link:
    if name is not None and name not in allowed:
        raise OptionError(
            f"link={name!r} does not suit {owner}. Choose from {listing(allowed, 9)}."
        )
    return LINKS[name or allowed[0]]


def check_left_sides(
    formulas: Formulas, family: Family, own: Mapping[str, FamilyParameter], links: Mapping[str, Any]
) -> None:
    for name, node in formulas.left_sides.items():
        if name in own and name in formulas.nonlinear_parameters:
            raise node.error(f"{name} is a parameter of the {family.name} family. Rename this one.")
        if name == "sigma" and not formulas.response.has_own_sigma:
            raise node.error("With se(), there is no sigma unless you write se(s, sigma = TRUE).")
        if name not in own and name not in formulas.nonlinear_parameters:
            raise node.error(
                f"{name} is no parameter of the {family.name} family, and no name in the first "
                f"formula that the data lack. {suggestion(name, own)}"
            )
    for name in links:
        if name not in own or name not in formulas.expansions:
            raise OptionError(f"link names {name!r}, which is no family parameter with a formula.")


def total_offset(expansion: Expansion, table: Table) -> Array | float:
    calls = calls_of("offset", expansion)
    return sum((numeric_column(call.bind("x")["x"], table) for call in calls), 0.0)


def location_predictors(
    formulas: Formulas, expansion: Expansion, family: Family, context: Context
) -> list[Predictor]:
    if not family.has_intercept and not expansion.intercept:
        raise formulas.main.error(
            f"The {family.name} family has thresholds in place of an intercept. Drop the 0 or -1."
        )
    expansion, specific = split_specific(expansion, family, context)
    categories: list[str | None] = [*family.predicted_categories] or [None]
    return [
        build_predictor(
            expansion, replace(context, category=category), family.link, not family.has_intercept
        )
        for category in categories
    ] + specific


def constant_for(
    parameter: FamilyParameter, formulas: Formulas, y: Sample, book: PriorBook
) -> Parameter | float:
    name, (lower, upper) = parameter.name, parameter.domain
    if name in formulas.fixed:
        if not lower < formulas.fixed[name] < upper:
            raise formulas.left_sides[name].error(f"{name} must lie between {lower} and {upper}.")
        book.refuse(name, "The formula fixes its value.")
        return formulas.fixed[name]
    guess = parameter.guess(y)
    prior = book.choose([name], [], parameter.prior(guess), parameter.domain)
    return Parameter(name, "", Real, (name,), (prior,), guess=guess)


def thresholds_for(
    family: Family, y: Array, predictors: list[Predictor], context: Context
) -> Parameter:
    predictor = predictors[0]
    slopes = None if family.has_intercept or predictor.target != "mu" else predictor.first(Slopes)
    guess = family.threshold_guesses(y, context.weights)
    labels = tuple(f"threshold[{name}]" for name in family.thresholds)
    specific = [each.first(Slopes).distance for each in predictors if each.target == SPECIFIC]
    width = WIDTH * np.hypot(1, sum(term.leverage for term in predictor.terms) + sum(specific[:1]))
    default = heavy_tailed(width, at_means=slopes is not None)
    priors = tuple(context.priors.choose([label], ["threshold"], default) for label in labels)
    for prior in priors:
        if np.isfinite(prior.bounds).any():
            raise PriorError(f"{prior} has bounds, and thresholds have none. Use normal(), say.")
    return Parameter(
        "threshold",
        "",
        Ordered if family.has_ordered_thresholds else Vector,
        labels,
        priors,
        Size("K", "threshold", len(labels), "thresholds"),
        guess,
        centering=Centering(slopes.b, slopes.means, 1) if slopes else None,
    )
