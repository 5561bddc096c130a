"""Where the chains begin, in parameters that are not whitened."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import problem_of
from formulastan.approximation.modes import approximate
from formulastan.approximation.serial import Serial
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


def begun_at_correlations(plan: Plan, series: Iterable[Serial]) -> Plan:
    pieces = {
        each.correlation: ParameterPiece(
            each.correlation, True, variance=each.width[0] ** 2, mode=(each.mode, each.width)
        )
        for each in series
    }
    return replace(plan, pieces=plan.pieces | pieces)
