"""Rank-normalised R-hat and effective sample sizes (Vehtari et al. 2021).

They equal ArviZ's, but handle many parameters at once, and every fit needs them. Arrays are
(parameters, chains, draws).
"""

from functools import lru_cache

import numpy as np
from scipy import fft, special

from formulastan.arrays import Array

FEWEST_DRAWS = 8


def halves(draws: Array) -> Array:
    half = draws.shape[2] // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, -half:]], axis=1)


@lru_cache(maxsize=4)
def scores_by_double_rank(count: int) -> Array:
    return np.asarray(special.ndtri((np.arange(2 * count) / 2 + 5 / 8) / (count + 1 / 4)))


def normal_scores(draws: Array) -> Array:
    """Tied draws, which rejected proposals make, share their mean rank."""
    flat = draws.reshape(len(draws), -1)
    count = flat.shape[1]
    order = np.argsort(flat, axis=1) + count * np.arange(len(flat))[:, None]
    ordered = flat.ravel()[order]
    is_new = np.ones(flat.shape, bool)
    is_new[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_new)
    lengths = np.diff(starts, append=flat.size)
    scores = np.empty(flat.size)
    by_run = scores_by_double_rank(count)[2 * (starts % count) + lengths - 1]
    scores[order.ravel()] = np.repeat(by_run, lengths)
    return scores.reshape(draws.shape)


def plain_r_hat(split: Array) -> Array:
    length = split.shape[2]
    ratio = split.mean(axis=2).var(axis=1, ddof=1) / split.var(axis=2, ddof=1).mean(axis=1)
    return np.asarray(np.sqrt(ratio + (length - 1) / length))


def plain_ess(split: Array) -> Array:
    """By Geyer's initial monotone sequence."""
    count, chains, length = split.shape
    means = split.mean(axis=2, keepdims=True)
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(split - means, size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = fft.irfft(power, size)[:, :length] / length
    within = covariance[:, :1] * length / (length - 1)
    rho = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1))
    rho[:, 0] = 1
    most = (length - 1) // 2
    pairs = rho[:, 0 : 2 * most : 2] + rho[:, 1 : 2 * most : 2]
    last = np.where((pairs > 0).all(axis=1), most - 1, np.argmin(pairs > 0, axis=1))
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(most) < last[:, None])
    even, pair = rho[np.arange(count), 2 * last], pairs[np.arange(count), last]
    tau = 2 * kept.sum(axis=1) - 1 + np.where((even > 0) | (pair >= 0), even, 0)
    ess = chains * length / np.maximum(tau, 1 / np.log10(chains * length))
    return np.where(np.ptp(split, axis=(1, 2)) == 0, chains * length, ess)


@np.errstate(all="ignore")
def convergence(draws: Array) -> Array:
    """Bulk ESS, tail ESS and R-hat, as three columns."""
    result = np.full((len(draws), 3), np.nan)
    if draws.shape[2] < FEWEST_DRAWS:
        return result
    height = max(1, (1 << 16) // draws[0].size)
    for start in range(0, len(draws), height):
        part = draws[start : start + height]
        split = halves(part)
        scores = normal_scores(split)
        ordered = np.sort(part.reshape(len(part), -1), axis=1)
        low, middle, high = (
            quantile_of_sorted(ordered, p)[:, None, None] for p in (0.05, 0.5, 0.95)
        )
        tails = [plain_ess((split <= end).astype(float)) for end in (low, high)]
        folded = normal_scores(np.abs(split - middle))
        r_hat = np.fmax(plain_r_hat(scores), plain_r_hat(folded))
        result[start : start + height] = np.c_[plain_ess(scores), np.minimum(*tails), r_hat]
    return result


def quantile_of_sorted(ordered: Array, probability: float) -> Array:
    below, fraction = divmod(probability * (ordered.shape[-1] - 1), 1)
    low, high = ordered[..., int(below)], ordered[..., min(int(below) + 1, ordered.shape[-1] - 1)]
    return np.asarray(low + fraction * (high - low))


@np.errstate(all="ignore")
def suspicion(draws: Array) -> Array:
    """A cheap score that is large where chains disagree or move slowly."""
    batches = max(1, min(10, draws.shape[2] // 2))
    length = draws.shape[2] // batches
    means = draws[:, :, : batches * length].reshape(len(draws), -1, length).mean(axis=2)
    sample = draws[:, :, :: max(1, length // 10)]
    return np.nan_to_num(means.var(axis=1) / sample.var(axis=(1, 2)), nan=np.inf)
