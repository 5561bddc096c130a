"""The incomplete gamma and beta functions, on the log scale.

SciPy's serve until they underflow. Beyond that, continued fractions converge in a few terms.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from formulastan.arrays import Array
from formulastan.symbolic import paired
from formulastan.template_files import function_file

SMALLEST_TRUSTED = 1e-200  # nearer to underflow, SciPy's values lose digits
TOLERANCE = 1e-14
MOST_TERMS = 100  # this far out in a tail, about ten are enough
ROUNDS_NEAR_ONE = 7  # log odds beyond which x has lost three digits of 1 - x


def continued_fraction(first: Array, parts: Callable[[int], tuple[Array, Array]]) -> Array:
    """first + above(1) / (below(1) + above(2) / (below(2) + ...)), by Lentz's method."""
    fraction, c, d = first, first, np.zeros_like(first)
    is_open = np.ones(first.shape, bool)
    for above, below in map(parts, range(1, MOST_TERMS)):
        c, d = below + above / c, 1 / (below + above * d)
        fraction = fraction * c * d
        is_open &= np.abs(c * d - 1) > TOLERANCE
        if not is_open.any():
            break
    return fraction


@np.errstate(all="ignore")
def logarithm(
    probability: Array, is_tail: Any, far_out: Callable[..., Array], *arguments: Any
) -> Array:
    """Its log, or where it is a tail's and too small to trust, `far_out` of the arguments there."""
    result = np.array(np.log(probability))
    if (is_tiny := (probability < SMALLEST_TRUSTED) & is_tail).any():
        found = far_out(*(np.broadcast_to(each, result.shape)[is_tiny] for each in arguments))
        result[is_tiny] = np.where(np.isnan(found), -np.inf, found)  # at the support's very end
    return result


def log_gamma_front(a: Array, z: Array) -> Array:
    return np.asarray(a * np.log(z) - z - special.gammaln(a))


def far_below_gamma(a: Array, z: Array) -> Array:
    fraction = continued_fraction(a - z, lambda m: (m * z, a - z + m))
    return np.asarray(log_gamma_front(a, z) - np.log(fraction))


def far_above_gamma(a: Array, z: Array) -> Array:
    fraction = continued_fraction(z + 1 - a, lambda m: (m * (a - m), z + 1 - a + 2 * m))
    return np.asarray(log_gamma_front(a, z) - np.log(fraction))


def gamma_tail(a: Array, z: Array, is_upper: bool) -> Array:
    if is_upper:
        return logarithm(special.gammaincc(a, z), z > a + 1, far_above_gamma, a, z)
    return logarithm(special.gammainc(a, z), z < a, far_below_gamma, a, z)


def far_below_beta(log_odds: Array, a: Array, b: Array) -> Array:
    x = special.expit(log_odds)
    gap = a * special.expit(-log_odds) - b * x + 1

    def parts(m: int) -> tuple[Array, Array]:
        shared = m * (b - m) * x / (a + 2 * m - 1)
        above = shared * (m - 1 + a) * (m - 1 + a + b) * x / (a + 2 * m - 1)
        return above, m + shared + (a + m) * (gap + m * (2 - x)) / (a + 2 * m + 1)

    front = a * special.log_expit(log_odds) + b * special.log_expit(-log_odds)
    fraction = continued_fraction(a * gap / (a + 1), parts)
    return np.asarray(front - special.betaln(a, b) - np.log(fraction))


def beta_below(log_odds: Array, a: Array, b: Array) -> Array:
    log_odds, a, b = np.broadcast_arrays(log_odds, a, b)
    probability = np.array(special.betainc(a, b, special.expit(log_odds)))
    if (is_high := log_odds > ROUNDS_NEAR_ONE).any():
        rest = special.expit(-log_odds[is_high])
        probability[is_high] = special.betaincc(b[is_high], a[is_high], rest)
    return logarithm(
        probability, log_odds < np.log((a + 1) / (b + 1)), far_below_beta, log_odds, a, b
    )


# log P(Z <= z), or with is_upper log P(Z > z), for Z ~ gamma(a, 1): (a, z, is_upper).
log_gamma_tail = paired("log_gamma_tail", gamma_tail, function_file("log_gamma_tail"))
# log P(X <= expit(log_odds)) for X ~ beta(a, b): (log_odds, a, b).
log_beta_below = paired("log_beta_below", beta_below, function_file("log_beta_below"))
