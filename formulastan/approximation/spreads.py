"""Running estimates of each block's spreads and correlations."""

from dataclasses import dataclass

import numpy as np

from formulastan.arrays import Array
from formulastan.terms.groups.block import GroupBlock

# Log ratios to the current estimate: fine nearby, for many groups, and coarse far away.
GRID = 0.02 * np.sinh(np.linspace(-6.2, 5.6, 41))
MOST_LEVELS = 2000


@dataclass(frozen=True)
class Spread:
    sd: Array
    cor: Array
    log_error: Array  # roughly the posterior standard deviation of log(sd)
    noise: Array  # the standard error of a typical level's own estimate
    error: Array  # roughly the posterior standard deviation of asinh(sd / noise)
    move: Array  # the last change in log(sd)

    @classmethod
    def initial(cls, sd: Array) -> Spread:
        ones = np.ones(len(sd))
        return cls(sd, np.eye(len(sd)), ones, sd, ones, 0 * ones)

    def log_mass(self, block: GroupBlock) -> float:
        """What the spreads add to a mode's: their prior, their width and the effects' constant."""
        log_determinant = np.log(self.sd).sum() + np.linalg.slogdet(self.cor).logabsdet / 2
        volume = np.log(self.sd * self.log_error).sum()
        prior = block.log_prior(self.sd[:, None], self.cor)[0]
        return float(prior + volume - block.size.value * log_determinant)

    @property
    def precision(self) -> Array:
        return np.asarray(np.linalg.inv(self.cor) / np.outer(self.sd, self.sd))

    def updated(self, block: GroupBlock, effects: Array, variances: Array) -> Spread:
        """From the effects' (width, levels) means and (levels, width, width) covariances.

        Each level is taken for an independent normal reading, and log(sd) for its posterior
        mean given those. Its mode would collapse to zero whenever the data allow zero.
        """
        stride = 1 + len(variances) // MOST_LEVELS
        sd = self.sd[:, None]
        precision = 1 / np.einsum("jaa->aj", variances)[:, ::stride]
        information = np.maximum(precision - 1 / sd**2, 0)[:, :, None]
        score = (precision * effects[:, ::stride])[:, :, None]
        candidates = sd * np.exp(GRID)
        variance = candidates[:, None, :] ** 2
        growth = 1 + information * variance
        # No score can outrun what its information allows; rounding would let it.
        fits = np.where(information > 0, score**2 * variance / growth, 0) - np.log(growth)
        log_weights = stride * fits.sum(axis=1) / 2 + GRID + np.log(np.gradient(GRID))
        for column, own in enumerate(np.eye(block.width, dtype=bool)):
            log_weights[column] += block.log_prior(np.where(own[:, None], candidates, sd), self.cor)
        bounds = block.sampled_sd.constraint
        log_weights[(candidates <= bounds.lower) | (candidates >= bounds.upper)] = -np.inf
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        mean = weights @ GRID
        # Levels with more information say more about a small spread.
        typical = (information**2).sum(axis=1) / (information.sum(axis=1) + 1e-300)
        noise = 1 / np.sqrt(np.clip(typical, 0.25 / sd**2, 1e12 / sd**2))
        errors = [deviation(values, weights) for values in (GRID, np.arcsinh(candidates / noise))]
        # Halfway to the plain mean keeps the estimate off a long tail towards zero.
        move = np.clip((mean + np.log(weights @ np.exp(GRID))) / 2, -3, 1.5)
        move[move * self.move < 0] /= 2  # it overshot
        cor = self.cor
        if block.cor:
            moments = effects @ effects.T + variances.sum(axis=0)
            scale = np.sqrt(np.diag(moments))
            levels = len(variances)
            cor = (levels * moments / np.outer(scale, scale) + np.eye(block.width)) / (levels + 1)
        return Spread(self.sd * np.exp(move), cor, errors[0], noise[:, 0], errors[1], move)


class KnownSpread(Spread):
    def log_mass(self, block: GroupBlock) -> float:
        return 0.0

    def updated(self, block: GroupBlock, effects: Array, variances: Array) -> Spread:
        return self


def deviation(values: Array, weights: Array) -> Array:
    mean = (weights * values).sum(axis=1, keepdims=True)
    floor = 1e-3 * np.ptp(values, axis=-1) / np.ptp(GRID)
    return np.asarray(np.maximum(np.sqrt((weights * (values - mean) ** 2).sum(axis=1)), floor))
