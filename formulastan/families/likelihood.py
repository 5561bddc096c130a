"""A family together with a row's weight, censoring and truncation: the NumPy side."""

from dataclasses import dataclass, replace

import numpy as np

from formulastan.arrays import Array, Encoded
from formulastan.families import intervals
from formulastan.families.base import Family, Theta


def along_rows(values: Array) -> Array:
    """One entry, or one for each category, in each row; ready to broadcast against draws."""
    return values.T[..., None]


@dataclass(frozen=True)
class Likelihood:
    family: Family
    values: Encoded
    theta: Theta
    shape: tuple[int, int]  # rows and draws

    def column(self, name: str) -> Array:
        return along_rows(self.values[name])

    @property
    def truncation(self) -> tuple[Array, Array] | None:
        return (self.column("lower"), self.column("upper")) if "lower" in self.values else None

    def filled(self, result: Array) -> Array:
        return np.broadcast_to(result, (*np.shape(result)[:-2], *self.shape))

    def is_defined(self) -> Array:
        """Whether each row's parameters can occur; a link such as identity allows others."""
        domains = {"mu": self.family.domain} | {p.name: p.domain for p in self.family.parameters}
        good = np.ones((self.shape[0], 1), bool)
        for name, (lower, upper) in domains.items():
            if name in self.theta and (lower > -np.inf or upper < np.inf):
                value = np.atleast_2d(self.theta[name])
                good &= (value.min(1, keepdims=True) >= lower) & (
                    value.max(1, keepdims=True) <= upper
                )
        return good[:, 0]

    @np.errstate(all="ignore")
    def log_density(self) -> Array:
        result = self.filled(self.family.logpdf(self.column("y"), self.theta))
        if "censored" in self.values and (rows := self.values["censored"]).any():
            ends = self.column("censored_lower")[rows], self.column("censored_upper")[rows]
            result = result.copy()
            theta = intervals.theta_of_rows(self.theta, rows)
            result[rows] = intervals.log_between(self.family, *ends, theta)
        if self.truncation:
            result = result - intervals.log_between(self.family, *self.truncation, self.theta)
        if "weights" in self.values:
            result = np.where(self.column("weights") > 0, self.column("weights") * result, 0)
        return result

    @np.errstate(all="ignore")
    def mean(self) -> Array:
        if self.truncation:
            return self.filled(intervals.truncated_mean(self.family, *self.truncation, self.theta))
        return self.filled(self.family.mean(self.theta))

    def mean_per_trial(self) -> Array:
        if "trials" not in self.theta:
            return self.mean()
        trials = np.maximum(self.theta["trials"], 1)
        return np.asarray(replace(self, theta=self.theta | {"trials": trials}).mean() / trials)

    @np.errstate(all="ignore")
    def sample(self, rng: np.random.Generator) -> Array:
        if self.truncation:
            return intervals.truncated_sample(
                self.family, *self.truncation, self.theta, rng, self.shape
            )
        return self.family.sample(self.theta, rng, self.shape)
