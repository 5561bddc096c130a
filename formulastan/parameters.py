"""A parameter: the one source of its labels, its Stan declaration, its priors and dimensions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from formulastan.arrays import Array
from formulastan.constraints import Vector
from formulastan.priors.prior import Prior

ELEMENTS_AT_ONCE = 256  # so that thousands of levels need no temporary copies of all their draws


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

    slopes: Parameter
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

    def log_kernel(self, values: Array, part: slice) -> Array:
        """Of some of its members. `values` has a row for each of the parameter's elements."""
        arguments = [argument[part, None] for argument in self.arguments]
        law = self.priors[0].distribution
        return np.asarray(law.log_kernel(values[self.positions[part]], *arguments))


@dataclass(frozen=True, eq=False)
class Parameter:
    """Its draws have the shape (labels, draws), or (labels, dimension, draws)."""

    role: str
    stem: str
    kind: type[Vector]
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
        return self.kind.has_joint_prior

    @cached_property
    def constraint(self) -> Vector:
        return self.kind(self.priors, self.count)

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
        """Each element's own log prior, up to a constant, at (elements, points) values."""
        result = np.zeros(values.shape)
        for group in self.prior_groups if not self.has_joint_prior else ():
            for start in range(0, len(group.positions), ELEMENTS_AT_ONCE):
                part = slice(start, start + ELEMENTS_AT_ONCE)
                result[group.positions[part]] = group.log_kernel(values, part)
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

    def as_sampled(self, draws: Draws) -> Array:
        """Its draws at the predictors' means, if that is where it is sampled."""
        if self.centering is None:
            return draws[self]
        shift = self.centering.means @ draws[self.centering.slopes]
        return np.asarray(draws[self] - self.centering.sign * shift)

    def shift_from_priors(self, draws: Draws) -> Array:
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
        return np.where(self.constraint.is_free, self.step, 1.0)


Draws = dict[Parameter, Array]
