"""The log evidence, by bridge sampling (Meng and Wong 1996) on the normalised density.

Half of the draws fit a normal proposal and the other half cross the bridge, and then the halves
change places. The effects of the largest grouping factor are integrated out first, where that is
accurate, which leaves a posterior of few dimensions.
"""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, optimize, special

from formulastan.arrays import Array
from formulastan.errors import FormulaStanWarning, OptionError, PriorError, listing
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.convergence import halves, plain_ess
from formulastan.posterior.coordinates import Coordinates
from formulastan.posterior.draws import Posterior
from formulastan.posterior.integration import HERMITE_NODES, is_normal
from formulastan.posterior.units import MOST_EFFECTS, Units, plain_levels
from formulastan.spec.model_spec import ModelSpec
from formulastan.terms.base import ScaledEffects

DRAWS_PER_DIMENSION = 10
FEWEST_DRAWS = 200
TRUSTED_ERROR = 0.2  # beyond it, the error's own estimate is too small


def check_proper(parameters: Collection[Parameter], what: str) -> None:
    """Also warns of default priors, on which evidence depends as estimates do not."""
    if improper := [label for each in parameters for label in each.with_improper_priors]:
        raise PriorError(
            f"{what} needs proper priors, and that of {listing(improper)} is flat. "
            "Give one that says what values are plausible."
        )
    if defaults := [label for each in parameters for label in each.with_default_priors]:
        warnings.warn(
            f"{what} depends on the width of the priors, and those of {listing(defaults)} are "
            "our defaults, which are wide and scaled to these data. Give your own to report it.",
            FormulaStanWarning,
            stacklevel=4,
        )


def integrable(spec: ModelSpec) -> tuple[Units, list[ScaledEffects]]:
    """The units whose effects are integrated out, and the blocks that those are."""
    plain = plain_levels(spec)
    is_gentle = all(
        model.family.is_smooth and not model.family.has_heavy_tails and not model.nonlinear
        for model in spec.responses
    )
    for levels in plain:
        blocks = [block for block in spec.blocks if block.grouping.label == levels.name]
        blocks = [block for block in blocks if any(each.owner is block for each in plain)]
        groups = np.max([each.index[:, 0] for each in plain if each.name == levels.name], axis=0)
        units = Units.of(spec, np.unique(groups, return_inverse=True)[1], blocks)
        most = MOST_EFFECTS if is_normal(spec, units.slots) else is_gentle * max(HERMITE_NODES)
        # A level with no rows belongs to no unit, and integrates to 1.
        if 0 < units.sizes.max() <= most:
            return units, list(blocks)
    return Units.of(spec, only=()), []


def most_normal(coordinates: Coordinates, draws: Draws) -> Coordinates:
    """Standardises each set of effects if a normal then fits the draws better."""

    def misfit(chosen: Coordinates) -> float:
        points = np.vstack(chosen.points(draws))
        volume = np.linalg.slogdet(np.atleast_2d(np.cov(points))).logabsdet / 2
        return float(volume + sum(part.log_scale(draws).mean() for part in chosen.standardized))

    for part in coordinates.effects:
        other = replace(coordinates, standardized=[*coordinates.standardized, part])
        coordinates = min(coordinates, other, key=misfit)
    return coordinates


@dataclass(frozen=True)
class JointDensity:
    coordinates: Coordinates
    units: Units
    integrated: list[ScaledEffects]
    ends: Array  # of the parameters' blocks among the coordinates

    @np.errstate(all="ignore")
    def at(self, points: Array, near: Posterior) -> Array:
        """The search for the integrated effects' mode starts from those in `near`."""
        draws, density = self.coordinates.draws_at(np.split(points, self.ends[:-1]))
        draws |= {part.effects: near.draws[part.effects] for part in self.integrated}
        for _, total in self.units.map(replace(near, draws=draws), lambda each: each.sum(axis=0)):
            density = density + total
        return np.fmax(density, -np.inf)


def bridged(at_posterior: Array, at_proposal: Array, chains: int) -> tuple[float, float]:
    """From log(density / proposal) at equally many draws of each: the estimate and its variance.

    The variance is that of Frühwirth-Schnatter (2004).
    """

    def terms(log_evidence: float) -> tuple[Array, Array]:
        return special.expit(log_evidence - at_posterior), special.expit(at_proposal - log_evidence)

    middle, reach = np.median(at_posterior), np.ptp(at_posterior) + 100
    estimate = optimize.brentq(
        lambda guess: np.subtract(*map(np.sum, terms(guess))), middle - reach, middle + reach
    )
    ours, theirs = (each / each.mean() for each in terms(estimate))
    ess = plain_ess(halves(ours.reshape(1, chains, -1)))[0]
    return estimate, ours.var() / ess + theirs.var() / len(theirs)


def log_evidence(posterior: Posterior, seed: int) -> tuple[float, float]:
    """With its Monte Carlo error."""
    spec, rng = posterior.spec, np.random.default_rng([seed, 2**34])
    effects = [part for part in spec.components if isinstance(part, ScaledEffects)]
    check_can_bridge(posterior, effects)
    check_proper(spec.parameters, "The evidence")
    units, integrated = integrable(spec)
    coordinates = Coordinates(spec, [part for part in effects if part not in integrated])
    ends = np.cumsum([len(block) for block in coordinates.points(posterior.draws)])
    if posterior.count < (needed := max(FEWEST_DRAWS, DRAWS_PER_DIMENSION * ends[-1])):
        raise OptionError(
            f"Bridge sampling in {ends[-1]:,} dimensions needs {needed:,} draws in all, and the "
            f"fit has {posterior.count:,}. Refit with draws={-(-needed // posterior.chains)}."
        )
    coordinates = most_normal(coordinates, posterior.draws)
    density = JointDensity(coordinates, units, integrated, ends)
    points = np.vstack(coordinates.points(posterior.draws))
    numbers = halves(posterior.by_chain(np.arange(posterior.count))[None]).reshape(2, -1)
    results = []
    for fitting, crossing in (numbers, numbers[::-1]):
        mean, sd = (f(points[:, fitting], axis=1, keepdims=True) for f in (np.mean, np.std))
        root = sd * np.linalg.cholesky(np.atleast_2d(np.corrcoef(points[:, fitting])))
        constant = np.log(np.diag(root) * np.sqrt(2 * np.pi)).sum()
        own = linalg.solve_triangular(root, points[:, crossing] - mean, lower=True)
        near = posterior.take(crossing)
        ratios = [
            density.at(mean + root @ z, near) + (z**2).sum(axis=0) / 2 + constant
            for z in (own, rng.standard_normal(own.shape))
        ]
        results.append(bridged(ratios[0], ratios[1], posterior.chains))
    estimate, variance = np.mean(results, axis=0)
    if (error := np.sqrt(variance / 2)) > TRUSTED_ERROR:
        warnings.warn(
            f"The log evidence has a Monte Carlo error of at least {error:.2g}. "
            "Refit with ten times the draws.",
            FormulaStanWarning,
            stacklevel=3,
        )
    return float(estimate), float(error)


def check_can_bridge(posterior: Posterior, effects: list[ScaledEffects]) -> None:
    if posterior.is_approximate:
        raise OptionError('The evidence needs exact draws. Refit with algorithm="nuts".')
    known = {part.effects for part in effects}
    for parameter in posterior.spec.parameters:
        if not parameter.priors and parameter not in known:
            raise OptionError(
                f"With {parameter.labels[0]}, the evidence would be that of the predictor's "
                'measurements too. Compare such models with loo(), or hypothesis("x = 0").'
            )
