"""Where the chains of a plan that is not whitened begin."""

import contextlib
from dataclasses import replace

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import problem_of
from formulastan.approximation.modes import approximate
from formulastan.approximation.starts import further_starts
from formulastan.cores import single_threaded_blas
from formulastan.stan.plan import ParameterPiece, Plan


@np.errstate(all="ignore")
@single_threaded_blas()
def begun_at_mode(plan: Plan) -> Plan:
    """For a plan that is not whitened: its chains also start in the best of several modes."""
    spec, rows = plan.spec.with_independent_rows(), plan.rows
    with contextlib.suppress(Declined):
        if starts := list(further_starts(spec, rows)):
            best, rivals = approximate(problem_of(spec, rows), starts)
            widths = best.coordinates.by_parameter(best.widths)
            pieces = {
                parameter: ParameterPiece(parameter, True, mode=(best.place[parameter], width))
                for parameter, width in widths.items()
            }
            return replace(plan, pieces=plan.pieces | pieces, rivals=rivals)
    return plan
