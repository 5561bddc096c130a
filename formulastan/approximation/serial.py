"""A normal response in series, as the independent rows that its innovations are.

At a given correlation the innovations are linear in the coefficients and effects, so the usual
search applies. The correlation is set where that search finds the most mass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from formulastan.approximation.base import Declined
from formulastan.approximation.linear import Linear, Problem, problem_of
from formulastan.approximation.newton import Newton
from formulastan.approximation.starts import Start
from formulastan.arrays import Array
from formulastan.observations.base import IndependentRows
from formulastan.observations.rows import JointRows, Rows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel

# On the correlation's unconstrained scale.
GRID = np.array([-8, -3, -1, 0.5, 2, 3.5, 5.5, 10])
TOLERANCE = 0.03
CURVATURE_STEP = 0.4
WIDEST = 1.5


@dataclass(frozen=True)
class Serial:
    problem: Problem
    correlation: Parameter
    mode: Array
    width: Array  # on the unconstrained scale


def innovations(problem: Problem, model: ResponseModel, rows: Rows, values: Draws) -> Problem:
    """From the problem in which the rows are taken to be independent."""
    change = model.observations.to_innovations(model, rows, values)
    (linear,), sigma = problem.predictors, model.constants["sigma"]
    y, log_slopes = change @ rows.values["y"][:, None], np.log(change.diagonal())[:, None]

    def log_density(part: slice, etas: Sequence[Array], constants: Draws) -> Array:
        spread = constants[sigma] if isinstance(sigma, Parameter) else sigma
        squares = ((y[part] - etas[0]) / spread) ** 2
        return np.asarray(log_slopes[part] - np.log(spread) - squares / 2)

    return replace(
        problem,
        predictors=[Linear(linear.parameters, change @ linear.matrix, change @ linear.offset)],
        effects=[replace(each, columns=change @ each.columns) for each in problem.effects],
        log_density=log_density,
    )


@np.errstate(all="ignore")
def serial_problem(spec: ModelSpec, model: ResponseModel, all_rows: JointRows) -> Serial:
    observations, rows = model.observations, all_rows.own[model.name]
    if not observations.has_innovations or model.nonlinear:
        raise Declined("the rows are not independent")
    alone = replace(spec, responses=(replace(model, observations=IndependentRows()),))
    plain, (parameter,) = problem_of(alone, all_rows), observations.parameters
    _, first, units = np.unique(observations.units(rows), return_index=True, return_inverse=True)
    for effects in plain.effects:
        if any(np.any(each != each[first[units]]) for each in (effects.index, effects.shares)):
            raise Declined("a series runs through several groups")

    def value_at(free: float) -> Array:
        return parameter.constraint.constrained(np.array([[free]]))

    starts: dict[float, Start] = {}  # each search begins where the nearest one ended

    def depth(free: float) -> float:
        value, jacobian = value_at(free), parameter.constraint.log_jacobian(np.array([[free]]))
        start = starts[min(starts, key=lambda other: abs(other - free))] if starts else Start()
        best = Newton(innovations(plain, model, rows, {parameter: value}), start).run(known=())
        assert best is not None
        pairs = zip(best.effects, best.spreads, strict=True)
        starts[free] = Start(best.place, {effects.block: spread.sd for effects, spread in pairs})
        return -float(best.log_mass + (parameter.log_kernels(value) + jacobian).sum())

    nearest = 1 + int(np.argmin([depth(free) for free in GRID[1:-1]]))
    found = scipy.optimize.minimize_scalar(
        depth, bounds=GRID[[nearest - 1, nearest + 1]], options={"xatol": TOLERANCE}
    )
    rise = depth(found.x - CURVATURE_STEP) + depth(found.x + CURVATURE_STEP) - 2 * found.fun
    width = np.fmin(CURVATURE_STEP / np.sqrt([rise]), WIDEST)
    mode = value_at(found.x)
    return Serial(innovations(plain, model, rows, {parameter: mode}), parameter, mode[0], width)
