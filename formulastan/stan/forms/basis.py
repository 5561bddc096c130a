"""Standardised basis coefficients: as for group effects, but with a dense precision.

Factorising that costs the cube of its size in every step. So it covers only the weights that the
data can inform, which in a Gaussian process are the low frequencies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulastan.approximation.base import LEAST_SHARE
from formulastan.approximation.evidence import Evidence, told_by_data
from formulastan.approximation.normal import Approximation
from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.stan.plan import ComponentPiece, ParameterPiece, Plan

LEAST_STRENGTH = 10  # the data's precision for a weight, over its prior's
FEW = 20  # so many cost next to nothing


@dataclass(frozen=True, eq=False)
class StandardizedBasis(ComponentPiece):
    """A basis whose weights are sampled on the scale of their conditional posterior.

    Their conditional score is `score - score_slope * raw`, less each link times its coefficients.
    """

    informed: Array  # the weights that the other arrays have a row for
    information: Array
    score: Array
    score_slope: Array
    links: dict[Parameter, Array]

    @property
    def source(self) -> tuple[str, Any]:
        return "forms/basis", self


def standardize_bases(plan: Plan, approximation: Approximation) -> Plan:
    terms = [term for predictor in plan.spec.predictors for term in predictor.penalized]
    if not terms:
        return plan
    pieces: dict[Any, Any] = {}
    rivals = plan.rivals
    for term in terms:
        information, coupling, score = told_by_data(term, approximation)
        informed = np.arange(len(score))
        if all(each.constraint.is_scalar for each in term.parameters if each.priors):
            evidence, *others = Evidence.modes_of(term, information, score)
            least = evidence.log_mass + np.log(LEAST_SHARE)
            rivals += tuple(
                other.place
                for other in others
                if other.log_mass > least and evidence.is_far_from(other)
            )
            strength = np.diag(information) * evidence.largest_scales() ** 2
            informed = np.flatnonzero(strength >= min(LEAST_STRENGTH, np.sort(strength)[-FEW:][0]))
            for each, variance in zip(
                evidence.coordinates.parameters, evidence.variances, strict=True
            ):
                pieces[each] = ParameterPiece(
                    each, True, variance=variance, mode=(evidence.place[each], np.sqrt([variance]))
                )
        linear = approximation.linear_score(score[informed], coupling[informed])
        pieces[term] = StandardizedBasis(term, informed, information[informed], *linear)
    form = (
        "Standardized basis weights: sampled as `z`, their deviation from what the rest predicts."
    )
    return plan.using(form, pieces, is_curved=True, rivals=rivals)
