"""A normal approximation to the posterior at one of its modes.

It only chooses the sampler's coordinates and starting points. However poor it is, the density
that Stan samples is still exactly the posterior.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulastan.approximation.base import Mode
from formulastan.approximation.coordinates import Coordinates
from formulastan.approximation.linear import Effects
from formulastan.approximation.precision import Precision
from formulastan.approximation.spreads import Spread
from formulastan.arrays import Array
from formulastan.parameters import Parameter

SAME_MODE = 2  # in standard deviations


@dataclass(frozen=True)
class Approximation:
    coordinates: Coordinates
    effects: list[Effects]
    spreads: list[Spread]
    mode: Array  # the coordinates, then each block's effects
    precision: Precision
    root: Array  # of the coordinates' covariance
    overlap: Any  # the likelihood's sparse precision among all effects
    conditioning: Array  # times the coordinates, it gives the parameters on their free scales
    place: Mode
    etas: list[Array]  # the predictors at the mode
    height: float  # the log density there
    log_mass: float

    @property
    def widths(self) -> Array:
        """The whitened parameters' standard deviations, on their unconstrained scales."""
        count = self.coordinates.whitened_size
        return np.asarray(np.linalg.norm(self.conditioning[:count, :count] @ self.root, axis=1))

    def holds(self, point: Array, spreads: Sequence[Spread]) -> bool:
        """Whether a search that has come here would end at this mode."""
        count = self.coordinates.whitened_size
        moves = [np.linalg.norm(np.linalg.solve(self.root, (point - self.mode)[:count]))]
        for ours, theirs in zip(self.spreads, spreads, strict=True):
            moves += list(np.abs(np.log(theirs.sd / ours.sd)) / ours.log_error)
        return bool(max(moves) < SAME_MODE)

    def linear_score(
        self, score: Array, coupling: Array
    ) -> tuple[Array, Array, dict[Parameter, Array]]:
        """`score - coupling @ (coordinates - mode)`, in terms of `raw` and of basis weights."""
        count = self.coordinates.whitened_size
        slices = self.coordinates.slices.items()
        links = {p: coupling[:, own] for p, own in slices if count <= own.start < coupling.shape[1]}
        score = score + coupling[:, count:] @ self.mode[count : coupling.shape[1]]
        return score, coupling[:, :count] @ self.root, links

    def span(self, number: int) -> slice:
        """Where a block's effects lie in the mode."""
        start = self.coordinates.size + sum(each.size for each in self.effects[:number])
        return slice(start, start + self.effects[number].size)
