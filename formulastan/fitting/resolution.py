"""Builds a model, and gives each curve whose `k` was left to us the basis that its data need."""

from collections.abc import Collection
from typing import Any

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.evidence import Evidence, told_by_data
from formulastan.approximation.linear import problem_of
from formulastan.approximation.modes import approximate
from formulastan.cores import single_threaded_blas
from formulastan.posterior.misfit import misfits
from formulastan.spec.build import build_spec
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.options import Options
from formulastan.terms.curves.gp import GaussianProcess
from formulastan.terms.penalized import REFINEMENTS, Curve

SUGGESTIVE = 0.02  # a basis that is finer than it need be costs only time


def resolved_spec(
    formula: str, data: Any, options: Options, not_kept: Collection[str] = ()
) -> ModelSpec:
    """A basis that a quick fit shows to be too coarse is made twice as fine, until none is."""
    refinements: dict[str, int] = {}
    while True:
        spec = build_spec(formula, data, options, {REFINEMENTS: dict(refinements)}, not_kept)
        if not (coarse := {key for each in spec.responses for key in too_coarse(spec.alone(each))}):
            return spec
        refinements |= {key: refinements.get(key, 0) + 1 for key in coarse}


@single_threaded_blas()
@np.errstate(all="ignore")
def too_coarse(spec: ModelSpec) -> set[str]:
    if not any(isinstance(term, Curve) and term.resolution.can_be_refined for term in spec.terms):
        return set()
    try:
        mode, _ = approximate(problem_of(spec, spec.rows))
    except Declined:  # then the same test after the fit has the last word
        return set()
    constants = {parameter: values[:, None] for parameter, values in mode.place.items()}
    coarse = [
        curve for curve, p in misfits(spec.responses[0], mode.etas, constants) if p < SUGGESTIVE
    ]
    for term in spec.terms:
        if isinstance(term, GaussianProcess) and term not in coarse:
            information, _, pull = told_by_data(term, mode)
            lengths = Evidence.modes_of(term, information, pull)[0].place
            coarse += [term] * term.needs_more_functions(lengths)
    return {curve.resolution.key for curve in coarse if curve.resolution.can_be_refined}
