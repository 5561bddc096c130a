"""A block: group-level coefficients with one joint distribution.

Its spreads, correlations and effects are reported where the predictors are zero. If that is far
from the data, as year 0 is, the correlations there are all but -1 or 1, and the posterior has a
false mode in which the slopes do not vary. So a correlated block is sampled at the predictors'
means, and its default priors apply there.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from formulastan import triangles
from formulastan.arrays import Array, Encoded
from formulastan.constraints import (
    Correlation,
    Effects,
    Real,
    Vector,
    correlation_matrices,
    correlations_of,
)
from formulastan.design.grouping import Grouping
from formulastan.notation import Notation
from formulastan.parameters import (
    Dimension,
    Draws,
    Parameter,
    Size,
)
from formulastan.priors.distributions import POSITIVE
from formulastan.priors.prior import Prior
from formulastan.terms.base import ScaledEffects, Term
from formulastan.terms.groups.distributions import EffectDistribution

NO_PRIOR = replace(Prior.of("flat"), domain=POSITIVE)


@dataclass(frozen=True)
class Column:
    label: str
    prior: Prior
    typical_sd: float  # where it is sampled
    typical_sd_at_zero: float
    is_shifted: bool  # whether its coefficient at the predictors' means is not the reported one

    @property
    def has_prior_at_zero(self) -> bool:
        return self.is_shifted and not self.prior.at_means


def cholesky_factors(sd: Array, cor: Array | None) -> Array:
    if cor is None:
        return np.asarray(np.eye(len(sd))[:, :, None] * sd)
    factors = np.linalg.cholesky(correlation_matrices(cor, len(sd)) + 1e-14 * np.eye(len(sd)))
    return np.asarray(np.moveaxis(factors, 0, -1) * sd[:, None])


@dataclass(eq=False)
class GroupBlock(ScaledEffects):
    grouping: Grouping  # which has any covariance between its levels
    distribution: EffectDistribution
    size: Size
    stem: str
    may_correlate: bool
    is_linked: bool = False  # whether other predictors may add columns to it
    columns: list[Column] = field(default_factory=list)
    cor_prior: Prior | None = None
    # Times the reported effects, it gives the sampled ones.
    centering: Array = field(default_factory=lambda: np.zeros((0, 0)))
    template = "terms/group"

    @property
    def width(self) -> int:
        return len(self.columns)

    @cached_property
    def sd(self) -> Parameter:
        return Parameter(
            "sd",
            self.stem,
            Real if self.width == 1 else Vector,
            tuple(f"sd({column.label}|{self.grouping.label})" for column in self.columns),
            tuple(column.prior for column in self.columns),
            self.width,
            np.array([column.typical_sd / 2 for column in self.columns]),
        )

    @property
    def cor_labels(self) -> tuple[str, ...]:
        pairs = itertools.combinations(self.columns, 2)
        return tuple(f"cor({a.label},{b.label}|{self.grouping.label})" for a, b in pairs)

    @cached_property
    def cor(self) -> Parameter | None:
        if self.cor_prior is None:
            return None
        return Parameter(
            "L", self.stem, Correlation, self.cor_labels, (self.cor_prior,), self.width
        )

    @cached_property
    def effects(self) -> Parameter:
        labels = tuple(f"{column.label}|{self.grouping.label}" for column in self.columns)
        levels = Dimension(self.grouping.label, self.grouping.levels.labels)
        return Parameter("u", self.stem, Effects, labels, dimension=levels)

    @property
    def parameters(self) -> Sequence[Parameter]:
        spreads = [self.sd, *([self.cor] if self.cor else [])]
        return [*spreads, *self.distribution.parameters, self.effects]

    @property
    def is_centered(self) -> bool:
        return any(column.is_shifted for column in self.columns)

    @cached_property
    def uncentering(self) -> Array:
        return np.asarray(np.linalg.inv(self.centering))

    @property
    def has_priors_at_zero(self) -> bool:
        """Whether it is sampled at the predictors' means, but some prior is not."""
        return any(column.has_prior_at_zero for column in self.columns)

    @cached_property
    def sampled_sd(self) -> Parameter:
        if not self.is_centered:
            return self.sd
        priors = tuple(
            NO_PRIOR if each.has_prior_at_zero else replace(each.prior, at_means=False)
            for each in self.columns
        )
        return replace(self.sd, stem=f"{self.stem}_centered", priors=priors)

    @cached_property
    def sd_at_zero(self) -> Parameter:
        """The reported spreads, with the priors that `sampled_sd` does not have."""
        priors = (each.prior if each.has_prior_at_zero else NO_PRIOR for each in self.columns)
        return replace(self.sd, priors=tuple(priors))

    @cached_property
    def sampled_cor(self) -> Parameter | None:
        if self.cor is None or not self.is_centered:
            return self.cor
        return replace(self.cor, stem=f"{self.stem}_centered")

    @property
    def jacobian_powers(self) -> Array:
        """For priors at zero, the density gains each spread's (sampled / reported) to this power.

        Spreads and correlations give a covariance with the Jacobian prod(sd^width), and centring
        keeps both its volume and its determinant, on which an LKJ prior depends (eta - 1).
        """
        assert self.cor_prior
        eta = (*self.cor_prior.arguments, 1)[0]
        is_at_zero = [column.has_prior_at_zero for column in self.columns]
        return np.asarray((self.width + 2 * (eta - 1)) * np.array(is_at_zero))

    def log_prior(self, sd: Array, cor: Array) -> Array:
        """Of (width, points) sampled spreads, at one matrix of sampled correlations."""
        total = self.sampled_sd.log_kernels(sd).sum(axis=0)
        if self.has_priors_at_zero:
            roots = self.uncentering @ (sd.T[:, :, None] * np.linalg.cholesky(cor))
            reported = np.linalg.norm(roots, axis=2).T
            total += self.sd_at_zero.log_kernels(reported).sum(axis=0)
            total += self.jacobian_powers @ np.log(sd / reported)
        return np.asarray(total)

    def root(self, draws: Draws) -> Array:
        """The covariance's lower Cholesky factor, with the shape (width, width, draws)."""
        return cholesky_factors(draws[self.sd], draws[self.cor] if self.cor else None)

    def sampled_root(self, draws: Draws) -> Array:
        cor = draws[self.sampled_cor] if self.sampled_cor else None
        return cholesky_factors(draws[self.sampled_sd], cor)

    def centered(self, effects: Array) -> Array:
        return np.tensordot(self.centering, effects, 1) if self.is_centered else effects

    def uncentered(self, effects: Array) -> Array:
        """For any array whose first axis is the block's columns."""
        return np.tensordot(self.uncentering, effects, 1) if self.is_centered else effects

    def described_by(self, root: Array) -> Draws:
        """The spreads and correlations of the covariance root * root'."""
        assert self.cor
        sd = np.linalg.norm(root, axis=1)
        return {self.sd: sd, self.cor: correlations_of(root)}

    @property
    def to_priors(self) -> Array | None:
        """Times the reported effects, it gives those that the priors are about, if they differ."""
        at_means = np.array([[column.prior.at_means] for column in self.columns])
        return np.where(at_means, self.centering, np.eye(self.width)) if at_means.any() else None

    def where_priors_apply(self, draws: Draws) -> Draws:
        if (change := self.to_priors) is None:
            return {}
        return self.described_by(np.tensordot(change, self.root(draws), 1))

    def as_reported(self, drawn: Draws) -> Draws:
        """Its spreads, correlations and any effects, from draws of them where the priors apply."""
        if self.to_priors is None:
            return {}
        change = np.linalg.inv(self.to_priors)
        found = self.described_by(np.tensordot(change, self.root(drawn), 1))
        if self.effects in drawn:
            found[self.effects] = np.tensordot(change, drawn[self.effects], 1)
        return found

    def noise(self, shape: tuple[int, ...], draws: Draws, rng: np.random.Generator) -> Array:
        """`shape` begins with the block's width."""
        return rng.standard_normal(shape) * self.distribution.scales(shape[1:], draws, rng)

    def log_noise_density(self, noise: Array, draws: Draws) -> Array:
        return np.asarray(self.distribution.log_density(noise, draws).sum(axis=0))

    def effects_from(self, noise: Array, draws: Draws) -> Array:
        noise = noise if self.grouping.mixing is None else self.grouping.mixing @ noise
        return np.asarray(np.einsum("abs,bjs->ajs", self.root(draws), noise))

    def standardized(self, draws: Draws) -> Array:
        noise = triangles.solve_lower(self.root(draws)[:, :, None], draws[self.effects])
        mixing = self.grouping.mixing
        return noise if mixing is None else np.linalg.solve(mixing, noise)

    def log_scale(self, draws: Draws) -> Array:
        mixing = self.grouping.mixing
        between = 0 if mixing is None else self.width * triangles.log_determinant(mixing)
        return np.asarray(self.size.value * triangles.log_determinant(self.root(draws)) + between)

    def equations(self, write: Notation) -> list[str]:
        effects = [write.effect(label, "j") for label in self.effects.labels]
        sds = [write.parameter(self.sd, k) for k in range(self.width)]
        if self.grouping.mixing is not None:
            known = write.text(self.grouping.matrix_name)
            if self.cor is None:
                return [
                    write.follows(
                        write.effect(label, "all j"),
                        "multi_normal",
                        "0",
                        write.product(sd, sd, known),
                    )
                    for label, sd in zip(self.effects.labels, sds, strict=True)
                ]
            joint = ", ".join(write.effect(label, "all j") for label in self.effects.labels)
            own = write.call("covariance", *sds, write.parameter(self.cor, 0))
            return [
                write.follows(
                    f"({joint})", "multi_normal", "0", write.call("kronecker", own, known)
                )
            ]
        written = partial(self.distribution.written, write)
        if self.cor is None and (self.width == 1 or self.distribution.is_normal):
            return [written(u, sd, is_joint=False) for u, sd in zip(effects, sds, strict=True)]
        covariance = write.call(
            "covariance", *sds, write.parameter(self.cor, 0) if self.cor else write.text("identity")
        )
        return [written(f"({', '.join(effects)})", covariance, is_joint=True)]

    def count_unseen(self, encoded: dict[Term, Encoded]) -> int:
        index = next(rows["index"] for term, rows in encoded.items() if self in term.components)
        return max(0, int(index.max(initial=0)) + 1 - self.size.value)

    def unseen_effects(self, keys: Array, draws: Draws, seed: int) -> Array:
        """One joint draw for each new level, shared by its rows."""
        distinct, rows = np.unique(keys, return_inverse=True)
        shape = draws[self.sd].shape
        stream = list("".join(self.effects.labels).encode(errors="replace"))
        noise = [
            self.noise(shape, draws, np.random.default_rng([seed, key, *stream]))
            for key in distinct
        ]
        return np.asarray(np.einsum("abs,jbs->ajs", self.root(draws), noise)[:, rows])


def as_normal_mixture(blocks: Iterable[GroupBlock], draws: Draws) -> Iterator[tuple[Array, Draws]]:
    """Weights by draw, each with draws in which one level of each block may be taken for normal."""
    mixed = [block for block in dict.fromkeys(blocks) if not block.distribution.is_normal]
    for rule in itertools.product(*(block.distribution.mixture(draws) for block in mixed)):
        pairs = zip(mixed, rule, strict=True)
        scaled = {block.sd: draws[block.sd] * scale for block, (_, scale) in pairs}
        yield math.prod((weight for weight, _ in rule), start=np.ones(1)), draws | scaled
