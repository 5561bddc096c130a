"""The rough posterior of a penalised term's own parameters, with its weights integrated out."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from formulastan.approximation.base import Mode
from formulastan.approximation.coordinates import Coordinates
from formulastan.approximation.normal import Approximation
from formulastan.approximation.precision import positive_part
from formulastan.arrays import Array
from formulastan.terms.penalized import Penalized

REACH = 2.5  # in posterior standard deviations


@dataclass(frozen=True)
class Evidence:
    term: Penalized
    coordinates: Coordinates
    mode: Array
    variances: Array
    log_mass: float

    @classmethod
    @np.errstate(all="ignore")
    def modes_of(cls, term: Penalized, information: Array, score: Array) -> list[Evidence]:
        """The data add the precision `information` and the linear term `score` to the weights.

        The mode with the most mass comes first.
        """
        coordinates = Coordinates([each for each in term.parameters if each.priors])

        def cost(free: Array) -> float:
            scales = scales_at(term, coordinates, free[:, None])[:, 0]
            precision = np.eye(len(score)) + scales[:, None] * information * scales
            try:
                factor = linalg.cholesky(precision, lower=True)
            except ValueError, linalg.LinAlgError:  # the search went absurdly far
                return np.inf
            fit = linalg.solve_triangular(factor, scales * score, lower=True)
            prior = coordinates.log_prior(free[:, None])[0]
            return float(np.log(np.diag(factor)).sum() - fit @ fit / 2 - prior)

        modes = []
        for start in term.starts:
            found = optimize.minimize(
                cost, coordinates.start(start), tol=0.05, options={"eps": 1e-4}
            )
            variances = np.clip(np.nan_to_num(np.diag(found.hess_inv), nan=1), 1e-3, 1)
            log_mass = np.nan_to_num(np.log(variances).sum() / 2 - found.fun, nan=-np.inf)
            modes.append(cls(term, coordinates, found.x, variances, log_mass))
        return sorted(modes, key=lambda mode: -mode.log_mass)

    @property
    def place(self) -> Mode:
        return self.coordinates.by_parameter(self.coordinates.values(self.mode[:, None])[:, 0])

    def is_far_from(self, other: Evidence) -> bool:
        return bool(np.any(np.abs(other.mode - self.mode) > REACH * np.sqrt(self.variances)))

    def largest_scales(self) -> Array:
        """Each weight's, over the plausible values of the parameters."""
        moves = REACH * np.diag(np.sqrt(self.variances))
        points = self.mode[:, None] + np.c_[moves, -moves]
        return np.asarray(scales_at(self.term, self.coordinates, points).max(axis=1))


def scales_at(term: Penalized, coordinates: Coordinates, free: Array) -> Array:
    values = coordinates.values(free)
    scales = term.scale_draws({each: values[own] for each, own in coordinates.slices.items()})
    return np.broadcast_to(scales, (term.coefficients.count, free.shape[1]))


def told_by_data(term: Penalized, approximation: Approximation) -> tuple[Array, Array, Array]:
    """The data's precision for its weights, their coupling with what comes before, and `score`."""
    own = approximation.coordinates.slices[term.coefficients]
    covariance, regression = approximation.precision.given_earlier(own)
    prior = np.diag(approximation.coordinates.penalties[own])
    information = positive_part((np.linalg.inv(covariance) - prior)[None])[0]
    information = (information + information.T) / 2
    precision = information + prior
    return information, precision @ regression, precision @ approximation.mode[own]
