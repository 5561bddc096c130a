"""Any family restricted to lower < y <= upper: the interval's probability, mean and draws.

Bounds have one entry for each row. A bound that excludes nothing is infinite.
"""

import numpy as np
from numpy.random import Generator

from formulastan.arrays import Array
from formulastan.families.base import Family, Theta
from formulastan.symbolic import log_diff_exp

REJECTION_ROUNDS = 20
QUADRATURE_STEP = 0.08
QUADRATURE_NODES = np.arange(-3.6, 4.5, QUADRATURE_STEP)


def theta_of_rows(theta: Theta, rows: Array) -> Theta:
    return {
        name: value[..., rows, :] if np.ndim(value) > 1 and value.shape[-2] > 1 else value
        for name, value in theta.items()
    }


def full_shape(theta: Theta, *columns: Array) -> tuple[int, ...]:
    return np.broadcast_shapes(*(np.shape(value)[-2:] for value in (*theta.values(), *columns)))


def log_between(family: Family, lower: Array, upper: Array, theta: Theta) -> Array:
    result = np.zeros(full_shape(theta, lower))
    has_lower, has_upper = np.isfinite(lower[:, 0]), np.isfinite(upper[:, 0])
    if (rows := has_upper & ~has_lower).any():
        result[rows] = family.logcdf(upper[rows], theta_of_rows(theta, rows))
    if (rows := has_lower & ~has_upper).any():
        result[rows] = family.logccdf(lower[rows], theta_of_rows(theta, rows))
    if (rows := has_lower & has_upper).any():
        low, high, part = lower[rows], upper[rows], theta_of_rows(theta, rows)
        below, above = family.logcdf_without_spike(low, part), family.logccdf(low, part)
        result[rows] = np.where(
            below < above,
            log_diff_exp(family.logcdf_without_spike(high, part), below),
            log_diff_exp(above, family.logccdf(high, part)),
        )
    return result


def truncated_sample(
    family: Family, lower: Array, upper: Array, theta: Theta, rng: Generator, size: tuple[int, ...]
) -> Array:
    """Redraws what falls outside a few times, then inverts the distribution function."""
    y = family.sample(theta, rng, size).astype(float)
    outside = (y <= lower) | (y > upper)
    positions = np.flatnonzero(outside)
    left = {
        name: np.broadcast_to(value, size)[outside][:, None]
        for name, value in (theta | {"lower": lower, "upper": upper}).items()
    }
    for _ in range(REJECTION_ROUNDS):
        if not len(positions):
            return y
        again = family.sample(left, rng, (len(positions), 1))
        y.flat[positions] = again[:, 0]
        failed = ((again <= left["lower"]) | (again > left["upper"]))[:, 0]
        positions, left = positions[failed], {name: value[failed] for name, value in left.items()}
    if len(positions):
        uniform = 1 - rng.random((len(positions), 1))
        y.flat[positions] = quantile(family, left["lower"], left["upper"], left, uniform)[:, 0]
    return y


def quantile(family: Family, lower: Array, upper: Array, theta: Theta, share: Array) -> Array:
    """Bisects the doubles in their order as integers, which needs no scale and no bracket."""

    def reordered(bits: Array) -> Array:
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)

    support = family.support
    whole = np.floor if support.is_discrete else np.asarray
    target = log_between(family, lower, upper, theta) + np.log(share)
    largest = np.minimum(upper, theta.get("trials", min(support.upper, 1e100)))
    smallest = np.maximum(lower + support.is_discrete, max(support.lower, -1e100))
    low, high = (reordered(end.astype(float).view(np.int64)) for end in (smallest, largest))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        y = whole(reordered(middle).view(float))
        is_enough = log_between(family, lower, y, theta) >= target
        low, high = np.where(is_enough, low, middle), np.where(is_enough, middle, high)
    return np.asarray(whole(reordered(high).view(float)))


def truncated_mean(family: Family, lower: Array, upper: Array, theta: Theta) -> Array:
    closed_form = family.truncated_mean(lower, upper, theta)
    if closed_form is not None:
        return closed_form
    compute = summed_mean if family.support.is_discrete else integrated_mean
    return compute(family, lower, upper, theta)


def summed_mean(family: Family, lower: Array, upper: Array, theta: Theta) -> Array:
    log_mass = log_between(family, lower, upper, theta)
    # Without an upper bound, taking away the few small counts is quickest, unless it cancels.
    by_subtraction = np.isinf(upper) & (log_mass > -7)
    total = np.where(by_subtraction, family.mean(theta), 0) * np.exp(-np.maximum(log_mass, -7))
    for count in range(1, int(np.max(np.where(by_subtraction, lower, 0), initial=0)) + 1):
        share = np.exp(family.logpdf(count, theta) - log_mass)
        total -= np.where(by_subtraction & (count <= lower), count * share, 0)
    left = np.where(by_subtraction, 0.0, 1.0)
    y, last = np.maximum(lower + 1, 0), np.minimum(upper, theta.get("trials", np.inf))
    while np.any(is_open := (left > 1e-10) & (y <= last)):
        share = np.where(is_open, np.exp(family.logpdf(y, theta) - log_mass), 0)
        total += y * share
        left = np.where((left < 0.5) & (share < 1e-14), 0, left - share)
        y = y + 1
    return np.asarray(total)


def integrated_mean(family: Family, lower: Array, upper: Array, theta: Theta) -> Array:
    """Double-exponential quadrature outwards from the centre, which suits peaks and long tails."""
    support = family.support
    log_mass = log_between(family, lower, upper, theta)
    ends = np.maximum(lower, support.lower), np.minimum(upper, support.upper)
    is_kinked = not family.is_smooth
    center = np.clip(theta["mu"] if is_kinked else family.mean(theta), *ends)
    width = np.exp(log_mass - family.logpdf(center, theta))
    mass, moment = np.zeros_like(width), np.zeros_like(width)
    if support.has_lower:
        mass += np.where(np.isinf(lower), np.exp(family.logpdf(0.0, theta) - log_mass), 0)
        moment -= mass * center
    for end, sign in zip(ends, (-1, 1), strict=True):
        room = np.abs(end - center)
        scale = np.minimum(width, room)
        for node in QUADRATURE_NODES:
            reach = scale * np.exp(np.pi / 2 * np.sinh(node))
            kept = 1 / (1 + reach / room)
            y = np.where(np.isinf(end), center + sign * reach, end - sign * room * kept)
            weight = QUADRATURE_STEP * np.pi / 2 * np.cosh(node) * reach * kept**2
            share = weight * np.exp(family.logpdf(y, theta) - log_mass)
            is_usable = np.isfinite(share)
            mass += np.where(is_usable, share, 0)
            moment += np.where(is_usable, share * (y - center), 0)
    return np.asarray(center + moment / mass)
