"""A model's parameters on the whole real line, with their priors' normalised density there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from formulastan.arrays import Array
from formulastan.errors import PriorError
from formulastan.parameters import (
    Draws,
    Parameter,
    correlations_from_partial,
    partial_correlations,
    partial_shapes,
)
from formulastan.posterior.sensitivity import log_priors
from formulastan.priors.prior import Prior
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import NormalEffects

QUANTILES = 4000  # of each threshold's prior, to integrate over their order


def unconstrained(parameter: Parameter, values: Array) -> Array:
    if parameter.kind == "correlation":
        assert isinstance(parameter.size, int)
        return np.asarray(2 * np.arctanh(partial_correlations(values, parameter.size)))
    if parameter.kind == "simplex":
        return np.log(values[:-1] / values[-1])
    return parameter.bounds.unconstrained(values)


def constrained(parameter: Parameter, free: Array) -> tuple[Array, Array]:
    """The values, and the log density of `free` under the prior."""
    concentration = (*parameter.priors[0].arguments, 1)[0]
    if parameter.kind == "correlation":
        assert isinstance(parameter.size, int)
        shapes = partial_shapes(parameter.size, concentration)[:, None]
        density = shapes * (special.log_expit(free) + special.log_expit(-free))
        values = correlations_from_partial(np.tanh(free / 2), parameter.size)
        return values, (density - special.betaln(shapes, shapes)).sum(axis=0)
    if parameter.kind == "simplex":
        logs = special.log_softmax(np.vstack([free, 0 * free[:1]]), axis=0)
        constant = special.gammaln(len(logs) * concentration)
        constant -= len(logs) * special.gammaln(concentration)
        return np.exp(logs), constant + concentration * logs.sum(axis=0)
    values = parameter.bounds.constrained(free)
    density = (parameter.log_kernels(values) + parameter.bounds.log_jacobian(free)).sum(axis=0)
    constants = {prior: prior.log_constant for prior in set(parameter.priors)}
    density += sum(constants[prior] for prior in parameter.priors)
    return values, density - (log_share_in_order(parameter) if parameter.kind == "ordered" else 0)


def log_share_in_order(parameter: Parameter) -> float:
    """The probability that independent draws from the thresholds' priors are increasing."""
    priors: Sequence[Prior] = parameter.priors
    if len({prior.at_means for prior in priors}) > 1:
        raise PriorError("Some thresholds have your priors and some ours. Give all of them one.")
    if len({(prior.distribution, prior.arguments) for prior in priors}) == 1:
        return -float(special.gammaln(len(priors) + 1))
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    points, below = priors[0].quantile(shares), shares
    for prior in priors[1:]:
        own = prior.quantile(shares)
        density = np.interp(own, points, below, left=0) / QUANTILES
        points, below = own, np.cumsum(density) - density / 2
    return float(np.log(density.sum()))


@dataclass(frozen=True)
class Coordinates:
    """Each prior applies in coordinates of its own, such as the intercept at the means."""

    spec: ModelSpec
    effects: Sequence[NormalEffects]  # those that are coordinates; the rest are integrated out
    standardized: Collection[NormalEffects] = ()  # those of them that are divided by their spread

    @property
    def with_priors(self) -> list[Parameter]:
        return [parameter for parameter in self.spec.parameters if parameter.priors]

    def points(self, draws: Draws) -> list[Array]:
        """A block of (coordinates, draws) for each parameter."""
        moved = self.spec.where_priors_apply(draws)
        blocks = [unconstrained(each, log_priors(each, moved)[0]) for each in self.with_priors]
        for part in self.effects:
            values = part.standardized(draws) if part in self.standardized else draws[part.effects]
            blocks.append(values.reshape(part.effects.count, -1))
        return blocks

    def draws_at(self, blocks: Sequence[Array]) -> tuple[Draws, Array]:
        """The parameters as they are reported, and the points' log prior density."""
        draws: Draws = {}
        density, free = np.zeros(blocks[0].shape[-1]), iter(blocks)
        for parameter in self.with_priors:
            values, own = constrained(parameter, next(free))
            draws[parameter], density = values.reshape(*parameter.shape, -1), density + own
        for block in self.spec.blocks:
            draws |= block.spreads_as_reported(draws)
        for part in self.effects:
            noise = draws[part.effects] = next(free).reshape(*part.effects.shape, -1)
            if part in self.standardized:
                draws[part.effects] = part.effects_from(noise, draws)
            else:
                noise, density = part.standardized(draws), density - part.log_scale(draws)
            density -= (noise**2 + np.log(2 * np.pi)).reshape(-1, len(density)).sum(axis=0) / 2
        for parameter in (each for each in self.with_priors if each.centering):
            draws[parameter] = draws[parameter] + parameter.shift_from_priors(draws)
        return draws, density
