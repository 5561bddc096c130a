"""The mode with the most mass, and any others that have enough to matter."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from formulastan.cores import single_threaded_blas
from formulastan.stan.forms.approximation import Approximation
from formulastan.stan.forms.linear import Problem, problem_of, without_opaque_parts
from formulastan.stan.forms.newton import Newton
from formulastan.stan.forms.starts import Start, further_starts
from formulastan.stan.plan import LEAST_SHARE, Declined, Mode, ParameterPiece, Plan


@np.errstate(all="ignore")
def approximate(
    problem: Problem, further: Iterable[Start] = ()
) -> tuple[Approximation, tuple[Mode, ...]]:
    """Each mode's mass is Laplace's estimate of it."""
    modes: list[Approximation] = []
    unsettled, reasons = [], []
    for start in (Start(), *further):
        newton = Newton(problem, start)
        try:
            if found := newton.run(known=modes):
                modes.append(found)
        except Declined as reason:
            reasons.append(reason)
            unsettled.append(newton)
    if not modes:
        raise reasons[0]
    best, *others = sorted(modes, key=lambda mode: -np.nan_to_num(mode.log_mass, nan=-np.inf))
    rivals = [each.place for each in others if each.log_mass > best.log_mass + np.log(LEAST_SHARE)]
    # A search that gave up on ground higher than the best mode may have been near a better one.
    rivals += [each.place() for each in unsettled if each.height() > best.height + 1]
    return best, tuple(rivals)


@np.errstate(all="ignore")
@single_threaded_blas()
def begun_at_mode(plan: Plan) -> Plan:
    """For a plan that is not whitened: its chains also start in the best of several modes."""
    spec, rows = without_opaque_parts(plan.spec), plan.rows
    with contextlib.suppress(Declined):
        if starts := list(further_starts(spec, rows)):
            best, rivals = approximate(problem_of(spec, rows), starts)
            widths = best.coordinates.by_parameter(best.widths)
            pieces = {
                parameter: ParameterPiece(parameter, True, mode=(best.place[parameter], width))
                for parameter, width in widths.items()
            }
            is_whole = len(spec.terms) == len(plan.spec.terms)
            return replace(plan, pieces=plan.pieces | pieces, rivals=rivals if is_whole else ())
    return plan
