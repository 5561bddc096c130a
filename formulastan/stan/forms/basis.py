"""Standardised basis coefficients: as for group effects, but with a dense precision."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.stan.forms.approximation import Approximation
from formulastan.stan.forms.precision import positive_part
from formulastan.stan.plan import ComponentPiece, Declined, Plan
from formulastan.terms.penalized import Penalized


@dataclass(frozen=True, eq=False)
class StandardizedBasis(ComponentPiece):
    """score = pull - drag * raw - the sum of links[parameter] * those coefficients."""

    information: Array
    pull: Array
    drag: Array
    links: dict[Parameter, Array]

    @property
    def source(self) -> tuple[str, Any]:
        return "forms/basis", self


def standardize_bases(plan: Plan, approximation: Approximation) -> Plan:
    terms = [term for term in plan.spec.terms if isinstance(term, Penalized)]
    if not terms:
        raise Declined("the model has no penalised coefficients")
    pieces: dict[Any, Any] = {}
    for term in terms:
        own = approximation.coordinates.slices[term.coefficients]
        covariance, regression = approximation.precision.given_earlier(own)
        prior = np.diag(approximation.coordinates.penalties[own])
        information = positive_part((np.linalg.inv(covariance) - prior)[None])[0]
        information = (information + information.T) / 2
        coupling = (information + prior) @ regression
        pull = (information + prior) @ approximation.mode[own]
        pieces[term] = StandardizedBasis(
            term, information, *approximation.linear_score(pull, coupling)
        )
    form = (
        "Standardized basis weights: sampled as `z`, their deviation from what the rest predicts."
    )
    return plan.using(form, pieces)
