"""A model's parameters on the whole real line, with their priors' normalised density there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array
from formulastan.parameters import (
    Draws,
    Parameter,
)
from formulastan.posterior.sensitivity import log_priors
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import ScaledEffects


@dataclass(frozen=True)
class Coordinates:
    """Each prior applies in coordinates of its own, such as the intercept at the means."""

    spec: ModelSpec
    effects: Sequence[ScaledEffects]  # those that are coordinates; the rest are integrated out
    standardized: Collection[ScaledEffects] = ()  # those of them that are divided by their spread

    @property
    def with_priors(self) -> list[Parameter]:
        return [parameter for parameter in self.spec.parameters if parameter.priors]

    def points(self, draws: Draws) -> list[Array]:
        """A block of (coordinates, draws) for each parameter."""
        moved = self.spec.where_priors_apply(draws)
        blocks = [
            each.constraint.unconstrained(log_priors(each, moved)[0]) for each in self.with_priors
        ]
        for part in self.effects:
            values = part.standardized(draws) if part in self.standardized else draws[part.effects]
            blocks.append(values.reshape(part.effects.count, -1))
        return blocks

    def draws_at(self, blocks: Sequence[Array]) -> tuple[Draws, Array]:
        """The parameters as they are reported, and the points' log prior density."""
        draws: Draws = {}
        density, free = np.zeros(blocks[0].shape[-1]), iter(blocks)
        for parameter in self.with_priors:
            constraint, own = parameter.constraint, next(free)
            values = constraint.constrained(own)
            draws[parameter] = values.reshape(*parameter.shape, -1)
            density += parameter.log_kernels(values).sum(axis=0) + constraint.log_constant
            density += constraint.log_jacobian(own).sum(axis=0)
        for block in self.spec.blocks:
            draws |= block.as_reported(draws)
        for part in self.effects:
            noise = draws[part.effects] = next(free).reshape(*part.effects.shape, -1)
            if part in self.standardized:
                draws[part.effects] = part.effects_from(noise, draws)
            else:
                noise, density = part.standardized(draws), density - part.log_scale(draws)
            density += part.log_noise_density(noise, draws)
        for parameter in (each for each in self.with_priors if each.centering):
            draws[parameter] = draws[parameter] + parameter.shift_from_priors(draws)
        return draws, density
