"""Each row's log-likelihood and its derivatives, by differencing, so any family will do.

The inputs are the predictors, then the family's own parameters on their unconstrained scales.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from formulastan.approximation.linear import Problem
from formulastan.arrays import Array
from formulastan.parameters import Draws

NUMBERS_PER_CHUNK = 1 << 17


def constants_at(problem: Problem, free: list[Array]) -> Draws:
    """From a (1, points) array for each of their elements, on its unconstrained scale."""
    values, start = {}, 0
    for parameter in problem.constants:
        end = start + len(parameter.labels)
        values[parameter] = parameter.constraint.constrained(np.vstack(free[start:end]))
        start = end
    return values


def log_densities(
    problem: Problem, inputs: list[Array], shifts: Array, effect_sds: Array | None
) -> Array:
    """For (rows or 1, points) inputs, plus (inputs, points) shifts.

    `effect_sds` is each predictor's uncertainty from group effects. Averaging over it keeps the
    spread from being underestimated where groups have few rows.
    """
    count, points = len(problem.predictors), shifts.shape[1]
    result = np.empty((problem.count, points))
    free = [each + shift for each, shift in zip(inputs[count:], shifts[count:], strict=True)]
    copies = 1 if effect_sds is None else 2
    values = {key: np.tile(each, copies) for key, each in constants_at(problem, free).items()}
    height = max(1, NUMBERS_PER_CHUNK // (points * len(inputs)))
    for first in range(0, problem.count, height):
        part = slice(first, first + height)
        etas = [inputs[number][part] + shifts[number] for number in range(count)]
        if effect_sds is None:
            result[part] = problem.log_density(part, etas, values)
            continue
        etas = [
            np.hstack([eta - b[part, None], eta + b[part, None]])
            for eta, b in zip(etas, effect_sds, strict=True)
        ]
        both = problem.log_density(part, etas, values)
        result[part] = (both[:, :points] + both[:, points:]) / 2
    return result


@dataclass(frozen=True)
class RowDerivatives:
    total: float
    gradient: Array  # (inputs, rows)
    curvature: Array  # (inputs, inputs, rows): minus the second derivatives

    @classmethod
    def at(
        cls, problem: Problem, inputs: list[Array], steps: Array, effect_sds: Array | None
    ) -> RowDerivatives:
        count = len(inputs)
        pairs = list(itertools.combinations(range(count), 2)) if problem.is_smooth else []
        single = np.diag(steps)
        moves = np.column_stack([single, *(single[a] + single[b] for a, b in pairs)])
        values = log_densities(problem, inputs, np.c_[moves, -moves, np.zeros(count)], effect_sds).T
        forward, backward = np.split(values[:-1], 2)
        gradient = (forward[:count] - backward[:count]) / (2 * steps[:, None])
        if not problem.is_smooth:  # then the information is the variance of the score
            unweighted = gradient / np.maximum(problem.weights, 1e-300)
            return cls(values[-1].sum(), gradient, gradient[:, None] * unweighted)
        drop = 2 * values[-1] - forward - backward
        curvature = np.zeros((count, count, problem.count))
        curvature[range(count), range(count)] = drop[:count] / steps[:, None] ** 2
        for (a, b), both in zip(pairs, drop[count:], strict=True):
            curvature[a, b] = curvature[b, a] = (both - drop[a] - drop[b]) / (
                2 * steps[a] * steps[b]
            )
        return cls(values[-1].sum(), gradient, curvature)

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.total) and np.isfinite(self.curvature.sum()))

    def made_positive(self) -> RowDerivatives:
        """For where the log-likelihood is not concave."""
        diagonal = np.abs(self.curvature) * np.eye(len(self.gradient))[:, :, None]
        return RowDerivatives(self.total, self.gradient, diagonal)

    def scales(self) -> Array:
        """The change in each input that alters a typical row's log-likelihood by about one."""
        return np.asarray(np.abs(np.einsum("aan->an", self.curvature)).mean(axis=1) ** -0.5)
