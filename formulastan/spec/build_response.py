"""Builds the model of one response."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.constraints import Ordered, Real, Vector
from formulastan.design.evaluate import numeric_column
from formulastan.design.table import Table
from formulastan.design.values import Site
from formulastan.errors import OptionError, PriorError, listing, suggestion
from formulastan.families.base import Family, FamilyParameter, Sample
from formulastan.families.choice import family_for, family_named
from formulastan.families.links import LINKS, Link
from formulastan.formula.algebra import Expansion
from formulastan.formula.nodes import Call
from formulastan.observations.base import STRUCTURE_KINDS, IndependentRows, Observations
from formulastan.parameters import Centering, Parameter, Size
from formulastan.priors.book import PriorBook
from formulastan.priors.scales import WIDTH, heavy_tailed
from formulastan.spec.defaults import (
    PLAIN_SCALES,
    as_recorded,
    location_anchor,
    mean_offset,
    parameter_anchor,
    response_sample,
    row_counts,
)
from formulastan.spec.formulas import Formulas
from formulastan.spec.nonlinear import NonLinear
from formulastan.spec.options import Options
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Context, Role, Surroundings, Target
from formulastan.terms.predictor import Predictor, build_predictor, calls_of
from formulastan.terms.specific import check_no_specific, split_specific

CLASSES = {"Intercept", "b", "sd", "cor", "threshold"}


@dataclass(frozen=True)
class ReservedNames:
    """Tells whether a column's name would pass for a parameter's label or a class."""

    names: frozenset[str]
    prefixes: tuple[str, ...]

    def __call__(self, name: str) -> bool:
        return name in self.names or name.startswith(self.prefixes)


@dataclass(frozen=True)
class ResponseBuilder:
    name: str
    formulas: Formulas
    table: Table
    numbers: Array
    family: Family
    links: dict[str, Any]  # of the parameters other than mu

    @classmethod
    def of(
        cls, name: str, formulas: Formulas, table: Table, numbers: Array, options: Options
    ) -> ResponseBuilder:
        assert isinstance(options.link, dict)
        links = dict(options.link)
        family = choose_family(name, formulas, table, options, links.pop("mu", None))
        return cls(name, formulas, table, numbers, family, links)

    def build(
        self, around: Surroundings, book: PriorBook, together: Observations | None
    ) -> ResponseModel:
        """`together` is the observation model that it shares with other responses, if any."""
        formulas, table, family = self.formulas, self.table, self.family
        values = formulas.response.encode(family, table, observed=True)
        is_plain = table.learned.setdefault(PLAIN_SCALES, False)
        seen = as_recorded(values) if is_plain else values
        sample = response_sample(family, seen)
        own = {
            parameter.name: parameter
            for parameter in family.parameters_for(sample)
            if parameter.name != "sigma" or formulas.response.has_own_sigma
        }
        check_left_sides(formulas, family, own, self.links)
        owners = [*around.responses, *(name for name in formulas.expansions if name != "mu")]
        reserved = ReservedNames(frozenset(CLASSES | set(own)), tuple(f"{n}_" for n in owners))
        weights = row_counts(seen)
        count = len(table) if weights is None or is_plain else weights.sum()
        book = book.for_response(self.name)
        context = Context(table, book, weights, count, reserved, around, self.name)
        expansions, structure = split_structure(formulas.expansions, context)
        if together and structure:
            raise OptionError(
                "Residuals cannot correlate both within and between rows. Pass rescor=False."
            )
        predictors = [
            predictor
            for target, expansion in expansions.items()
            for predictor in self.predictors(
                target, expansion, own.get(target), seen, sample, context
            )
        ]
        constants: dict[str, Parameter | float] = {}
        for name in (name for name in own if name not in expansions):
            # A joint Student distribution has one nu.
            owner = replace(context, response="") if together and name == "nu" else context
            constant = constant_for(own[name], formulas, sample, owner)
            constants[name] = around.shared.setdefault(
                (FamilyParameter, owner.label(name)), constant
            )
        if family.thresholds:
            constants["threshold"] = thresholds_for(family, values["y"], predictors, context)
        nonlinear = None
        if formulas.nonlinear_parameters:
            nonlinear = NonLinear(formulas.main, formulas.nonlinear_parameters, table)
            nonlinear.check()
            values |= nonlinear.encode(table)
        observations = together or structure or IndependentRows()
        model = ResponseModel(
            self.name,
            family,
            formulas.response,
            tuple(predictors),
            constants,
            nonlinear,
            observations,
            table,
            values | observations.encode(table),
            self.numbers,
        )
        observations.check(model)
        return model

    def predictors(
        self,
        target: str,
        expansion: Expansion,
        parameter: FamilyParameter | None,
        seen: Encoded,
        sample: Sample,
        context: Context,
    ) -> list[Predictor]:
        offset = total_offset(expansion, self.table)
        if target == "mu":
            anchored = replace(context, anchor=location_anchor(self.family, seen, offset))
            return location_predictors(self.formulas, expansion, self.family, anchored)
        check_no_specific(expansion)
        label = context.label(target)
        context.priors.refuse(label, f"It has a formula: use '{label}_Intercept' or '{label}_b'.")
        if parameter is None:
            inner = replace(
                context, target=Target(Role.NONLINEAR_PARAMETER, target), needs_priors=True
            )
            return [build_predictor(expansion, inner, LINKS["identity"])]
        link = chosen_link(self.links.get(target), parameter.links, target)
        anchor = parameter_anchor(parameter, link, sample, mean_offset(offset, seen))
        inner = replace(context, target=Target(Role.FAMILY_PARAMETER, target), anchor=anchor)
        return [build_predictor(expansion, inner, link)]


def split_structure(
    expansions: dict[str, Expansion], context: Context
) -> tuple[dict[str, Expansion], Observations | None]:
    """The formulas without the term that gives the residuals a structure, and that structure."""
    found = [
        (target, node)
        for target, expansion in expansions.items()
        for term in expansion.terms
        for node in (each for part in term for each in part.walk())
        if isinstance(node, Call) and node.function in STRUCTURE_KINDS
    ]
    if not found:
        return expansions, None
    target, call = found[-1]
    if len(found) > 1 or target != "mu" or (call,) not in expansions["mu"].terms:
        raise call.error(
            f"{call.function}() belongs once in the main formula, as a term of its own."
        )
    rest = tuple(term for term in expansions["mu"].terms if term != (call,))
    main = replace(expansions["mu"], terms=rest)
    return expansions | {"mu": main}, STRUCTURE_KINDS[call.function](call, context)


def choose_family(
    name: str, formulas: Formulas, table: Table, options: Options, link: Any
) -> Family:
    response = formulas.response
    raw = response.read(table)
    if options.family is None:
        kind = family_for(raw, str(response.node), response.has_trials, name)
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
    check_no_specific(expansion)
    categories: list[str | None] = [*family.predicted_categories] or [None]
    return [
        build_predictor(
            expansion, replace(context, category=category), family.link, not family.has_intercept
        )
        for category in categories
    ] + specific


def constant_for(
    parameter: FamilyParameter, formulas: Formulas, y: Sample, context: Context
) -> Parameter | float:
    name, (lower, upper) = parameter.name, parameter.domain
    label, book = context.label(name), context.priors
    if name in formulas.fixed:
        if not lower < formulas.fixed[name] < upper:
            raise formulas.left_sides[name].error(f"{name} must lie between {lower} and {upper}.")
        book.refuse(label, "The formula fixes its value.")
        return formulas.fixed[name]
    guess = parameter.guess(y)
    prior = book.choose([label], [], parameter.prior(guess), parameter.domain)
    return Parameter(name, context.stem, Real, (label,), (prior,), guess=guess)


def thresholds_for(
    family: Family, y: Array, predictors: list[Predictor], context: Context
) -> Parameter:
    predictor = predictors[0]
    slopes = None if family.has_intercept or not predictor.is_location else predictor.slopes
    guess = family.threshold_guesses(y, context.weights)
    labels = tuple(context.label(f"threshold[{name}]") for name in family.thresholds)
    specific = [
        p.slopes.distance for p in predictors if p.slopes and p.target.role is Role.THRESHOLD_SHIFT
    ]
    width = WIDTH * np.hypot(1, sum(term.leverage for term in predictor.terms) + sum(specific[:1]))
    default = heavy_tailed(width, at_means=slopes is not None)
    priors = tuple(
        context.priors.choose([label], [context.label("threshold")], default) for label in labels
    )
    for prior in priors:
        if np.isfinite(prior.bounds).any():
            raise PriorError(f"{prior} has bounds, and thresholds have none. Use normal(), say.")
    return Parameter(
        "threshold",
        context.stem,
        Ordered if family.has_ordered_thresholds else Vector,
        labels,
        priors,
        Size("K", context.stem_with("threshold"), len(labels), "thresholds"),
        guess,
        centering=Centering(slopes.b, slopes.means, 1) if slopes else None,
    )
