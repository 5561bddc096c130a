"""A parameter: the one source of its labels, its Stan declaration, its priors and dimensions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy import special

from formulastan.arrays import Array
from formulastan.priors.distributions import REAL
from formulastan.priors.prior import Prior

Kind = Literal["real", "vector", "ordered", "correlation", "simplex", "effects"]


@dataclass(frozen=True, eq=False)
class Size:
    """A length that Stan gets as data, so that one executable serves for any value of it."""

    role: str
    stem: str
    value: int
    meaning: str


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    labels: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Centering:
    """The reported value is the one at the predictors' means plus `sign * means @ slopes`."""

    slopes: "Parameter"
    means: Array
    sign: int


@dataclass(frozen=True)
class PriorGroup:
    """The elements of one parameter that share a distribution, and so a statement in Stan."""

    positions: Array
    priors: tuple[Prior, ...]

    @cached_property
    def arguments(self) -> list[Array]:
        return list(np.array([prior.arguments for prior in self.priors]).T)

    def log_kernel(self, values: Array) -> Array:
        arguments = [argument[:, None] for argument in self.arguments]
        return np.asarray(self.priors[0].distribution.log_kernel(values, *arguments))


@dataclass(frozen=True, eq=False)
class Parameter:
    """Its draws have the shape (labels, draws), or (labels, dimension, draws)."""

    role: str
    stem: str
    kind: Kind
    labels: tuple[str, ...]
    priors: tuple[Prior, ...] = ()  # one for each label; one in all for correlations or shares
    size: Size | int = 1
    guess: Any = 0.0  # a plausible value for each label
    step: Any = 1.0  # a modest change from it, where it has no bounds
    dimension: Dimension | None = None
    centering: Centering | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.labels), *([len(self.dimension.labels)] if self.dimension else []))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def has_joint_prior(self) -> bool:
        return self.kind in ("correlation", "simplex")

    @cached_property
    def bounds(self) -> "Bounds":
        lower, upper = np.array([prior.bounds for prior in self.priors] or [REAL] * self.count).T
        return Bounds(lower[:, None], upper[:, None], self.kind == "ordered")

    @cached_property
    def prior_groups(self) -> list[PriorGroup]:
        positions: dict[tuple[str, bool], list[int]] = {}
        for position, prior in enumerate(self.priors):
            if not prior.is_flat:
                positions.setdefault((prior.distribution.name, prior.at_means), []).append(position)
        return [
            PriorGroup(np.array(members), tuple(self.priors[member] for member in members))
            for _, members in sorted(positions.items())
        ]

    def log_kernels(self, values: Array) -> Array:
        """Each element's log prior, up to a constant, at (elements, points) values."""
        result = np.zeros(values.shape)
        for group in self.prior_groups:
            result[group.positions] = group.log_kernel(values[group.positions])
        return result

    @cached_property
    def start(self) -> Array:
        """The guess, or where the prior rules it out, a value that the prior allows."""
        values = np.array(np.broadcast_to(self.guess, self.count), dtype=float)
        for position, prior in enumerate(self.priors):
            lower, upper = prior.bounds
            if lower < values[position] < upper:
                continue
            if prior.is_flat and np.isinf(upper - lower):
                values[position] = lower + 1 if lower > -np.inf else min(upper - 1, 1)
            else:
                values[position] = prior.quantile(0.5)
        return values

    def as_sampled(self, draws: "Draws") -> Array:
        """Its draws at the predictors' means, if that is where it is sampled."""
        if self.centering is None:
            return draws[self]
        shift = self.centering.means @ draws[self.centering.slopes]
        return np.asarray(draws[self] - self.centering.sign * shift)

    def shift_from_priors(self, draws: "Draws") -> Array:
        """What its values gain between where their priors apply and where they are reported."""
        if self.centering is None:
            return np.zeros((self.count, 1))
        shift = self.centering.sign * self.centering.means @ draws[self.centering.slopes]
        return np.outer([prior.at_means for prior in self.priors], shift)

    @property
    def with_default_priors(self) -> list[str]:
        pairs = zip(self.labels, self.priors, strict=False)
        return [label for label, prior in pairs if prior.key is None]

    @property
    def with_improper_priors(self) -> list[str]:
        pairs = zip(self.labels, self.priors, strict=False)
        return [label for label, prior in pairs if not prior.is_proper and not self.has_joint_prior]

    @cached_property
    def free_step(self) -> Array:
        """A modest change on the unconstrained scale."""
        return np.where(self.bounds.is_free[:, 0], self.step, 1.0)


Draws = dict[Parameter, Array]


@dataclass(frozen=True)
class Bounds:
    """Stan's transforms between a parameter's values and an unconstrained scale."""

    lower: Array
    upper: Array
    is_ordered: bool = False

    @cached_property
    def is_free(self) -> Array:
        free: Array = np.isinf(self.lower) & np.isinf(self.upper)
        if self.is_ordered:
            free[1:] = False
        return free

    def constrained(self, free: Array) -> Array:
        if self.is_ordered:
            return np.cumsum(np.concatenate([free[:1], np.exp(free[1:])]), axis=0)
        with np.errstate(all="ignore"):
            both = self.lower + (self.upper - self.lower) * special.expit(free)
            return self.by_case(free, self.lower + np.exp(free), self.upper - np.exp(free), both)

    def unconstrained(self, values: Array) -> Array:
        if self.is_ordered:
            return np.concatenate([values[:1], np.log(np.diff(values, axis=0))])
        with np.errstate(all="ignore"):
            above, below = np.log(values - self.lower), np.log(self.upper - values)
            return self.by_case(values, above, below, above - below)

    def log_jacobian(self, free: Array) -> Array:
        if self.is_ordered:
            return np.where(self.is_free, 0, free)
        both = np.log(self.upper - self.lower) + special.log_expit(free) + special.log_expit(-free)
        return self.by_case(0, free, free, both)

    def by_case(self, neither: Any, lower: Array, upper: Array, both: Array) -> Array:
        has_upper = np.isfinite(self.upper)
        return np.where(
            np.isfinite(self.lower),
            np.where(has_upper, both, lower),
            np.where(has_upper, upper, neither),
        )


def correlations_of(roots: Array) -> Array:
    """The entries above the diagonal, for (size, size, draws) roots of covariances."""
    rows = roots / np.linalg.norm(roots, axis=1, keepdims=True)
    return np.asarray(np.einsum("aks,bks->abs", rows, rows)[np.triu_indices(len(rows), 1)])


def partial_shapes(size: int, eta: float) -> Array:
    """Under lkj(eta), the partial correlations are independent betas with these two equal shapes.

    See Lewandowski, Kurowicka and Joe (2009).
    """
    return np.asarray(eta + (size - 2 - np.tril_indices(size, -1)[1]) / 2)


def partial_correlations(entries: Array, size: int) -> Array:
    """Those below the diagonal, row by row, from the reported entries."""
    factors = np.linalg.cholesky(correlation_matrices(entries, size))
    left = np.sqrt(np.cumsum(factors[..., ::-1] ** 2, axis=-1)[..., ::-1])
    rows, columns = np.tril_indices(size, -1)
    return np.asarray(factors[:, rows, columns] / left[:, rows, columns]).T


def correlations_from_partial(partial: Array, size: int) -> Array:
    factor, values = np.zeros((size, size, partial.shape[-1])), iter(partial)
    for row in range(size):
        left = np.ones(partial.shape[-1])
        for column in range(row):
            factor[row, column] = next(values) * np.sqrt(left)
            left = np.maximum(left - factor[row, column] ** 2, 0)
        factor[row, row] = np.sqrt(left)
    return correlations_of(factor)


def correlation_matrices(entries: Array, size: int) -> Array:
    """(draws, size, size) matrices from their reported entries above the diagonal."""
    matrices = np.tile(np.eye(size), (entries.shape[-1], 1, 1))
    rows, columns = np.triu_indices(size, 1)
    matrices[:, rows, columns] = matrices[:, columns, rows] = entries.T
    return matrices
