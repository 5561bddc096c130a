"""The mode with the most mass, and any others that have enough to matter."""

from collections.abc import Iterable

import numpy as np

from formulastan.approximation.base import LEAST_SHARE, Declined, Mode
from formulastan.approximation.linear import Problem
from formulastan.approximation.newton import Newton
from formulastan.approximation.normal import Approximation
from formulastan.approximation.starts import Start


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
