"""Builds a model, and gives each curve whose `k` was left to us the basis that its data need."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from formulastan.approximation.base import Declined, Mode
from formulastan.approximation.evidence import Evidence, told_by_data
from formulastan.approximation.linear import problem_of
from formulastan.approximation.modes import approximate
from formulastan.cores import single_threaded_blas
from formulastan.posterior.misfit import misfits
from formulastan.spec.build import build_spec
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.options import Options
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
    curves = [curve for predictor in spec.predictors for curve in predictor.curves]
    if not any(curve.resolution.can_be_refined for curve in curves):
        return set()
    try:
        mode, _ = approximate(problem_of(spec, spec.rows))
    except Declined:  # then the same test after the fit has the last word
        return set()
    constants = {parameter: values[:, None] for parameter, values in mode.place.items()}
    coarse = [
        curve for curve, p in misfits(spec.responses[0], mode.etas, constants) if p < SUGGESTIVE
    ]

    def likeliest(curve: Curve) -> Mode:
        information, _, score = told_by_data(curve, mode)
        return Evidence.modes_of(curve, information, score)[0].place

    coarse += [c for c in curves if c not in coarse and c.is_too_coarse_for(partial(likeliest, c))]
    return {curve.resolution.key for curve in coarse if curve.resolution.can_be_refined}
