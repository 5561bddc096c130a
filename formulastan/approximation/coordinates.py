"""The population-level and family parameters as one unconstrained vector, with its prior."""

from collections.abc import Mapping, Sequence

import numpy as np

from formulastan.arrays import Array
from formulastan.parameters import Parameter


class Coordinates:
    """Vectors are columns, so that many can be handled at once."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = sorted(
            parameters, key=lambda each: (not each.priors, not each.constraint.is_scalar)
        )
        ends = np.cumsum([parameter.count for parameter in self.parameters], dtype=int)
        self.slices = {
            parameter: slice(end - parameter.count, end)
            for parameter, end in zip(self.parameters, ends, strict=True)
        }
        self.size = int(ends[-1]) if parameters else 0
        self.is_free = self.joined([p.constraint.is_free for p in self.parameters]).astype(bool)
        self.steps = self.joined([parameter.free_step for parameter in self.parameters])
        self.constrained_parameters = [p for p in self.parameters if not p.constraint.is_free.all()]
        # Penalised coefficients come last. They are not whitened, and have a running normal prior.
        self.whitened = [parameter for parameter in self.parameters if parameter.priors]
        self.whitened_size = sum(parameter.count for parameter in self.whitened)
        self.penalties = (np.arange(self.size) >= self.whitened_size) / self.steps**2
        self.prior_weight = 1.0  # less, to see where the data alone would lead
        # A prior applies to `to_prior @ values`: the intercept's may be on its value at zero.
        self.to_prior = np.eye(self.size)
        for parameter, own in self.slices.items():
            if centering := parameter.centering:
                is_shifted = np.array([not prior.at_means for prior in parameter.priors])
                shift = np.outer(is_shifted, centering.sign * centering.means)
                self.to_prior[own, self.slices[centering.slopes]] = shift

    @staticmethod
    def joined(parts: Sequence[Array]) -> Array:
        return np.concatenate([np.zeros(0), *parts])

    def positions(self, parameters: Sequence[Parameter]) -> Array:
        return self.joined([np.r_[self.slices[each]] for each in parameters]).astype(np.intp)

    def start(self, given: Mapping[Parameter, Array] | None = None) -> Array:
        """Each parameter's own start stands in for a value that is not given, or not allowed."""

        def free(values: Mapping[Parameter, Array]) -> Array:
            columns = ((p, values.get(p, p.start)[:, None]) for p in self.parameters)
            return self.joined([p.constraint.unconstrained(column)[:, 0] for p, column in columns])

        chosen = free(given or {})
        return np.where(np.isfinite(chosen), chosen, free({}))

    def by_parameter(self, vector: Array) -> dict[Parameter, Array]:
        return {parameter: vector[self.slices[parameter]] for parameter in self.whitened}

    def values(self, free: Array) -> Array:
        values = free.copy()
        for parameter in self.constrained_parameters:
            own = self.slices[parameter]
            values[own] = parameter.constraint.constrained(free[own])
        return values

    def slopes(self, free: Array) -> Array:
        """The matrix of the values' derivatives by the coordinates, at one point."""
        derivatives = np.eye(self.size)
        for parameter in self.constrained_parameters:
            own = self.slices[parameter]
            derivatives[own, own] = parameter.constraint.slopes(free[own])
        return derivatives

    def log_jacobians(self, free: Array) -> Array:
        result = np.zeros_like(free)
        for parameter in self.constrained_parameters:
            own = self.slices[parameter]
            result[own] = parameter.constraint.log_jacobian(free[own])
        return result

    def log_kernels(self, points: Array) -> Array:
        result = -self.penalties[:, None] * points**2 / 2
        for parameter, own in self.slices.items():
            result[own] += self.prior_weight * parameter.log_kernels(points[own])
        return result

    def log_prior(self, free: Array) -> Array:
        kernels = self.log_kernels(self.to_prior @ self.values(free))
        return np.asarray((kernels + self.log_jacobians(free)).sum(axis=0))

    def prior_derivatives(self, free: Array, widths: Array) -> tuple[Array, Array]:
        """The gradient and a positive curvature, as they are over about `widths` of `free`."""
        chain = self.to_prior @ self.slopes(free)
        step = np.abs(chain) @ np.where(self.is_free, widths, np.minimum(widths, 0.1)) / 10
        around = np.array([-1.0, 0.0, 1.0])
        points = self.to_prior @ self.values(free[:, None]) + step[:, None] * around
        below, at, above = self.log_kernels(points).T
        slope = (above - below) / (2 * step)
        curvature = (2 * at - above - below) / step**2
        curvature = np.where(curvature > 1e-6 * slope**2, curvature, slope**2 / 4)
        jacobian_slope = self.log_jacobians(free[:, None] + 1e-4 * around) @ around / 2e-4
        # At a mode, a log transform adds exactly 1 to the curvature.
        bend = np.diag(1.0 - self.is_free)
        return chain.T @ slope + jacobian_slope, (chain.T * curvature) @ chain + bend
