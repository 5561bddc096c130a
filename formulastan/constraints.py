"""The values that a parameter can take. Each constraint maps them to the whole real line, draws
them from their priors, and says how Stan holds them.

Arrays have a row for each element and a column for each point.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import special

from formulastan.arrays import Array
from formulastan.errors import PriorError
from formulastan.priors.distributions import REAL
from formulastan.priors.prior import Prior

MOST_ATTEMPTS = 5000
QUANTILES = 4000  # of each threshold's prior, to integrate over their order


class Vector:
    """Numbers that each lie within their own prior's bounds. The transforms are Stan's."""

    name: ClassVar[str] = "vector"  # of its template
    stan: ClassVar[str] = "vector{bounds}[{size}]"
    plain_stan: ClassVar[str] = "vector[{size}]"  # where Stan need not check it
    is_scalar: ClassVar[bool] = False
    has_joint_prior: ClassVar[bool] = False
    is_elementwise: ClassVar[bool] = True  # whether each element is free of the others

    def __init__(self, priors: Sequence[Prior], count: int) -> None:
        self.priors, self.count = priors, count
        bounds = np.array([prior.bounds for prior in priors] or [REAL])
        self.lower, self.upper = np.broadcast_to(bounds, (count, 2)).T[:, :, None]

    @cached_property
    def is_free(self) -> Array:
        """For each unconstrained coordinate, whether it is the value itself."""
        return np.asarray(np.isinf(self.lower) & np.isinf(self.upper))[:, 0]

    @np.errstate(all="ignore")
    def constrained(self, free: Array) -> Array:
        both = self.lower + (self.upper - self.lower) * special.expit(free)
        return self.by_case(free, self.lower + np.exp(free), self.upper - np.exp(free), both)

    @np.errstate(all="ignore")
    def unconstrained(self, values: Array) -> Array:
        above, below = np.log(values - self.lower), np.log(self.upper - values)
        return self.by_case(values, above, below, above - below)

    def log_jacobian(self, free: Array) -> Array:
        """By coordinate. Under a joint prior, it includes that prior's log kernel."""
        both = np.log(self.upper - self.lower) + special.log_expit(free) + special.log_expit(-free)
        return self.by_case(0, free, free, both)

    def slopes(self, free: Array) -> Array:
        """The matrix of the values' derivatives by the coordinates, at one point."""
        signs = np.where(np.isinf(self.lower) & np.isfinite(self.upper), -1, 1)
        return np.diag((signs * np.exp(self.log_jacobian(free[:, None])))[:, 0])

    def by_case(self, neither: Any, lower: Array, upper: Array, both: Array) -> Array:
        has_upper = np.isfinite(self.upper)
        return np.where(
            np.isfinite(self.lower),
            np.where(has_upper, both, lower),
            np.where(has_upper, upper, neither),
        )

    @property
    def log_constant(self) -> float:
        """Added to the log kernels and Jacobians, it gives a density that integrates to 1."""
        constants = {prior: prior.log_constant for prior in set(self.priors)}
        return sum(constants[prior] for prior in self.priors)

    def joint_log_kernel(self, values: Array) -> Array:
        raise NotImplementedError

    def draw(self, shift: Array, rng: np.random.Generator) -> Array:
        """`shift` has a column for each draw, and is added to what the priors give."""
        return shift + [prior.quantile(rng.random(shift.shape[1])) for prior in self.priors]

    def holds(self, values: Array) -> bool:
        """Whether they could occur under some prior."""
        lower, upper = np.array([prior.domain for prior in self.priors] or [REAL]).T[:, :, None]
        return bool(np.all((lower <= values) & (values <= upper)))

    def for_stan(self, values: Array) -> Array:
        """In the shape of its Stan variable, and then the points."""
        return values

    def from_stan(self, values: Array) -> Array:
        return values


class Real(Vector):
    name, stan, plain_stan, is_scalar = "real", "real{bounds}", "real", True

    def for_stan(self, values: Array) -> Array:
        return np.asarray(values[0])


class Effects(Vector):
    """Numbers with no prior of their own, whose distribution is part of the model."""


class Ordered(Vector):
    """Its coordinates are the first element and the logs of the gaps."""

    name, stan, is_elementwise = "ordered", "ordered[{size}]", False

    @cached_property
    def is_free(self) -> Array:
        return np.arange(self.count) == 0

    def constrained(self, free: Array) -> Array:
        return np.cumsum(np.concatenate([free[:1], np.exp(free[1:])]), axis=0)

    def unconstrained(self, values: Array) -> Array:
        return np.concatenate([values[:1], np.log(np.diff(values, axis=0))])

    def log_jacobian(self, free: Array) -> Array:
        return np.where(self.is_free[:, None], 0, free)

    def slopes(self, free: Array) -> Array:
        return np.cumsum(super().slopes(free), axis=0)

    @property
    def has_one_prior(self) -> bool:
        return (
            len({(each.distribution, each.arguments, each.at_means) for each in self.priors}) == 1
        )

    @property
    def log_constant(self) -> float:
        return super().log_constant - self.log_share_in_order()

    def log_share_in_order(self) -> float:
        """The probability that independent draws from the priors are increasing."""
        if self.has_one_prior:
            return -float(special.gammaln(self.count + 1))
        if len({prior.at_means for prior in self.priors}) > 1:
            raise PriorError("Some thresholds have your priors and some ours. Give them all one.")
        shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
        points, below = self.priors[0].quantile(shares), shares
        for prior in self.priors[1:]:
            own = prior.quantile(shares)
            density = np.interp(own, points, below, left=0) / QUANTILES
            points, below = own, np.cumsum(density) - density / 2
        return float(np.log(density.sum()))

    def draw(self, shift: Array, rng: np.random.Generator) -> Array:
        values = super().draw(shift, rng)
        if self.has_one_prior:
            return np.sort(values, axis=0)
        for _ in range(MOST_ATTEMPTS):
            if not (is_disordered := np.any(np.diff(values, axis=0) <= 0, axis=0)).any():
                return values
            values[:, is_disordered] = super().draw(shift, rng)[:, is_disordered]
        raise PriorError(
            "The thresholds' priors rarely put them in order. Give them all one prior."
        )

    def holds(self, values: Array) -> bool:
        return bool(np.all(np.diff(values, axis=0) > 0))


class Joint(Vector):
    """Numbers with one prior among them, which has one concentration. A flat one has 1."""

    has_joint_prior, is_elementwise = True, False

    @property
    def concentration(self) -> float:
        return (*self.priors[0].arguments, 1)[0]

    def slopes(self, free: Array) -> Array:
        """Nothing needs the true ones: the prior is in `log_jacobian`, and no column multiplies."""
        return np.eye(len(free))


class Simplex(Joint):
    """Shares that sum to 1. Its coordinates are the logs of their ratios to the last."""

    name, stan = "simplex", "simplex[{size}]"

    @cached_property
    def is_free(self) -> Array:
        return np.zeros(self.count - 1, bool)

    def constrained(self, free: Array) -> Array:
        return np.asarray(special.softmax(np.vstack([free, 0 * free[:1]]), axis=0))

    def unconstrained(self, values: Array) -> Array:
        return np.log(values[:-1] / values[-1])

    def log_jacobian(self, free: Array) -> Array:
        logs = special.log_softmax(np.vstack([free, 0 * free[:1]]), axis=0)
        return np.asarray(self.concentration * (logs[:-1] + logs[-1] / len(free)))

    @property
    def log_constant(self) -> float:
        each = self.concentration
        return float(special.gammaln(self.count * each) - self.count * special.gammaln(each))

    def joint_log_kernel(self, values: Array) -> Array:
        return np.asarray((self.concentration - 1) * np.log(values).sum(axis=0))

    def draw(self, shift: Array, rng: np.random.Generator) -> Array:
        return rng.dirichlet(np.full(self.count, self.concentration), shift.shape[1]).T

    def holds(self, values: Array) -> bool:
        return bool(values.min() >= 0 and np.allclose(values.sum(axis=0), 1, 0, 1e-6))


class Correlation(Joint):
    """The entries above a correlation matrix's diagonal. Stan holds its Cholesky factor.

    Its coordinates are the atanh of the partial correlations. Under an LKJ prior those are
    independent, symmetric betas (Lewandowski, Kurowicka and Joe 2009).
    """

    name, stan = "correlation", "cholesky_factor_corr[{size}]"
    plain_stan = "matrix[{size}, {size}]"

    @property
    def size(self) -> int:
        return round((1 + (1 + 8 * self.count) ** 0.5) / 2)

    @property
    def shapes(self) -> Array:
        columns = np.tril_indices(self.size, -1)[1]
        return np.asarray(self.concentration + (self.size - 2 - columns[:, None]) / 2)

    @cached_property
    def is_free(self) -> Array:
        return np.zeros(self.count, bool)

    def constrained(self, free: Array) -> Array:
        return self.from_partial(np.tanh(free))

    def from_partial(self, partial: Array) -> Array:
        factor, values = np.zeros((self.size, self.size, partial.shape[-1])), iter(partial)
        for row in range(self.size):
            left = np.ones(partial.shape[-1])
            for column in range(row):
                factor[row, column] = next(values) * np.sqrt(left)
                left = np.maximum(left - factor[row, column] ** 2, 0)
            factor[row, row] = np.sqrt(left)
        return correlations_of(factor)

    def unconstrained(self, values: Array) -> Array:
        factors, below = self.for_stan(values), np.tril_indices(self.size, -1)
        left = np.sqrt(np.cumsum(factors[:, ::-1] ** 2, axis=1)[:, ::-1])
        return np.asarray(np.arctanh(factors[below] / left[below]))

    def log_jacobian(self, free: Array) -> Array:
        return np.asarray(
            self.shapes * (special.log_expit(2 * free) + special.log_expit(-2 * free))
        )

    @property
    def log_constant(self) -> float:
        return float(np.sum(np.log(2) - special.betaln(self.shapes, self.shapes)))

    def joint_log_kernel(self, values: Array) -> Array:
        matrices = correlation_matrices(values, self.size)
        return np.asarray((self.concentration - 1) * np.linalg.slogdet(matrices).logabsdet)

    def draw(self, shift: Array, rng: np.random.Generator) -> Array:
        return self.from_partial(2 * rng.beta(self.shapes, self.shapes, shift.shape) - 1)

    def holds(self, values: Array) -> bool:
        return bool(np.linalg.eigvalsh(correlation_matrices(values, self.size)).min() > 0)

    def for_stan(self, values: Array) -> Array:
        return np.moveaxis(np.linalg.cholesky(correlation_matrices(values, self.size)), 0, -1)

    def from_stan(self, values: Array) -> Array:
        return correlations_of(values)


def correlations_of(roots: Array) -> Array:
    """The entries above the diagonal, for (size, size, draws) roots of covariances."""
    rows = roots / np.linalg.norm(roots, axis=1, keepdims=True)
    return np.asarray(np.einsum("aks,bks->abs", rows, rows)[np.triu_indices(len(rows), 1)])


def correlation_matrices(entries: Array, size: int) -> Array:
    """(draws, size, size) matrices from their reported entries above the diagonal."""
    matrices = np.tile(np.eye(size), (entries.shape[-1], 1, 1))
    rows, columns = np.triu_indices(size, 1)
    matrices[:, rows, columns] = matrices[:, columns, rows] = entries.T
    return matrices
