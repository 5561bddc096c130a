"""The evidence for a point hypothesis: its posterior density over its prior density."""

import warnings
from collections.abc import Callable, Collection

import numpy as np
from scipy import optimize

from formulastan.arrays import Array
from formulastan.errors import FormulaStanWarning, PriorError
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.draws import Posterior
from formulastan.posterior.evidence import check_proper
from formulastan.posterior.simulation import prior_draws
from formulastan.priors.distributions import REAL

PRIOR_DRAWS = 100_000
MOST_PRIOR_NUMBERS = 5_000_000
BANDWIDTH = 0.3  # of the draws' spread, at 4,000 draws
NEIGHBOURS = 50  # the kernel widens until it reaches so many draws
FEWEST_BEYOND = 10
KERNEL_REACH = 12


def log_density_at_zero(draws: Array, bounds: tuple[float, float] = REAL) -> float:
    """By local likelihood (Loader 1996): near zero, the log density is taken to be quadratic.

    Unlike a kernel estimate, it has no bias for a normal, and little in a tail or at a bound.
    """
    low, high = np.quantile(draws, [0.16, 0.84])
    nearest = np.sort(np.abs(draws))[min(NEIGHBOURS, len(draws) - 1)]
    width = max(BANDWIDTH * (high - low) / 2 * (4000 / len(draws)) ** (1 / 9), nearest / 1.5)
    x = draws / width
    kernel = np.exp(-(x**2) / 2)
    mean = np.average(x, weights=kernel)
    sd = np.sqrt(np.average((x - mean) ** 2, weights=kernel))
    # The kernel times the density is a normal within the bounds, with the moments just found.
    lower, upper = np.clip((np.array(bounds) / width - mean) / sd, -KERNEL_REACH, KERNEL_REACH)
    edges = np.linspace(lower, upper, 2001)
    grid = (edges[1:] + edges[:-1]) / 2

    def log_total(powers: Array) -> float:
        heights = powers[0] * grid + powers[1] * (grid**2 - 1)
        return float(np.logaddexp.reduce(heights) + np.log(edges[1] - edges[0]))

    powers, zero = optimize.minimize(log_total, [0, -0.5]).x, -mean / sd
    shape = powers[0] * zero + powers[1] * (zero**2 - 1) - log_total(powers)
    return float(shape + np.log(kernel.mean() / (sd * width)))


def evidence_ratio(
    posterior: Posterior,
    text: str,
    used: Collection[Parameter],
    difference: Callable[[Draws], Array],
    element: tuple[Parameter, int] | None,
) -> float:
    """`difference` is the left side less the right. `element` is set if that is it less a number.

    NaN, with a warning, where the ratio does not exist.
    """
    draws, bounds = difference(posterior.draws), REAL
    try:
        if not all(parameter.priors for parameter in used) or np.ptp(draws) == 0:
            raise PriorError("Its prior has no finite density there.")
        log_prior = None
        if element:
            log_prior, bounds = own_prior(posterior, *element, draws)
        check_proper(used, f"The evidence ratio of {text!r}")
        if log_prior is None:
            count = min(PRIOR_DRAWS, MOST_PRIOR_NUMBERS // sum(each.count for each in used))
            prior = difference(prior_draws(posterior.spec, count, posterior.seed, used).draws)
            if not prior.min() < 0 < prior.max():
                raise PriorError("Its prior has no weight on one side of that value.")
            log_prior = log_density_at_zero(prior, bounds)
    except PriorError as error:
        warn(f"{text!r} has no evidence ratio. {error}")
        return np.nan
    spread = np.std(draws) * BANDWIDTH
    if min(np.sum(draws < spread), np.sum(draws > -spread)) < FEWEST_BEYOND:
        warn(
            f"Next to no draws lie near {text!r}, so the size of its evidence ratio is "
            "extrapolated. To measure it, fit both models and use bayes_factor()."
        )
    with np.errstate(over="ignore"):
        return float(np.exp(log_density_at_zero(draws, bounds) - log_prior))


def own_prior(
    posterior: Posterior, parameter: Parameter, position: int, differences: Array
) -> tuple[float | None, tuple[float, float]]:
    """The log prior density at the stated value, if it has a closed form; the bounds about it."""
    point = posterior.draws[parameter].reshape(parameter.count, -1)[position, 0] - differences[0]
    prior = parameter.priors[0 if parameter.has_joint_prior else position]
    lower, upper = prior.bounds
    if prior.at_means or not parameter.constraint.is_elementwise or not prior.is_proper:
        return None, (lower - point, upper - point)
    inside = np.clip(point, lower, upper)  # undoes the rounding above
    with np.errstate(all="ignore"):
        density = prior.distribution.log_kernel(inside, *prior.arguments) + prior.log_constant
    if not np.isfinite(density) or not np.isclose(inside, point, atol=1e-12 * np.std(differences)):
        raise PriorError(f"The density of {prior} is zero or infinite there.")
    return float(density), (lower - inside, upper - inside)


def warn(message: str) -> None:
    warnings.warn(message, FormulaStanWarning, stacklevel=5)
