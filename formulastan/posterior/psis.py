"""Pareto-smoothed leave-one-out (Vehtari et al. 2024), for many rows at once.

It equals ArviZ's, which smooths row by row and takes several times as long. Only the largest
importance ratios are smoothed, so only those are sorted.
"""

import numpy as np

from formulastan.arrays import Array

PRIOR_ROWS = 10  # pull the Pareto shape towards 0.5


def generalized_pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and scale for each row of sorted values (Zhang and Stephens 2009)."""
    count = excess.shape[1]
    points = 30 + int(count**0.5)
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    grid = (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.column_stack([np.log(1 - b[:, None] * excess).mean(axis=1) for b in grid.T])
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=1, keepdims=True))
    b = (grid * weights).sum(axis=1) / weights.sum(axis=1)
    shape = np.log1p(-b[:, None] * excess).mean(axis=1)
    return (count * shape + PRIOR_ROWS * 0.5) / (count + PRIOR_ROWS), -shape / b


def tail_length(draws: int, relative_ess: float) -> int:
    return int(3 * (draws / relative_ess) ** 0.5) if draws * relative_ess > 225 else draws // 5


def shape_error(k: float, draws: int, relative_ess: float) -> float:
    """The standard error of a Pareto shape near k (Smith 1985)."""
    return float((1 + k) / tail_length(draws, relative_ess) ** 0.5)


def smoothed_tail(tail: Array, cutoff: Array) -> tuple[Array, Array]:
    """From each row's largest ratios, rising to 1, and the next below: new ones, and Pareto k."""
    length = tail.shape[1]
    shape, scale = generalized_pareto(tail - cutoff)
    log_share_above = np.log1p(-(np.arange(length) + 0.5) / length)
    smoothed = cutoff + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_share_above)
    is_fitted = np.isfinite(smoothed).all(axis=1)
    k = np.where(is_fitted, shape, np.where(tail[:, 0] > 0.5, 0, np.inf))
    return np.where(is_fitted[:, None], np.minimum(smoothed, 1), tail), k


@np.errstate(all="ignore")
def smoothed_weights(log_likelihood: Array, relative_ess: float) -> Array:
    """For (rows, draws): the weights that turn the posterior into that without each row."""
    ratios = np.exp(log_likelihood.min(axis=1, keepdims=True) - log_likelihood)
    length, rows = tail_length(ratios.shape[1], relative_ess), np.arange(len(ratios))[:, None]
    largest = np.argpartition(ratios, -length - 1, axis=1)[:, -length - 1 :]
    largest = largest[rows, np.argsort(ratios[rows, largest], axis=1)]
    tail = ratios[rows, largest]
    ratios[rows, largest[:, 1:]] = smoothed_tail(tail[:, 1:], tail[:, :1])[0]
    return np.asarray(ratios / ratios.sum(axis=1, keepdims=True))


@np.errstate(all="ignore")
def leave_one_out(log_likelihood: Array, relative_ess: float) -> Array:
    """For (rows, draws): each row's elpd, Pareto k, and log predictive density in the full fit."""
    draws = log_likelihood.shape[1]
    length = tail_length(draws, relative_ess)
    ordered = np.partition(log_likelihood, length, axis=1)
    ordered[:, :length].sort(axis=1)
    least = ordered[:, :1].copy()
    ratios = np.exp(least - ordered)
    smoothed, k = smoothed_tail(ratios[:, :length][:, ::-1], ratios[:, [length]])
    # Outside the tail a weight times its likelihood is constant, so nothing needs adding up.
    terms = np.log(smoothed) + ordered[:, :length][:, ::-1] - least
    top = np.maximum(terms.max(axis=1), 0)
    weighted = np.exp(terms - top[:, None]).sum(axis=1) + (draws - length) * np.exp(-top)
    total = smoothed.sum(axis=1) + ratios[:, length:].sum(axis=1)
    elpd = least[:, 0] + top + np.log(weighted / total)
    return np.stack([elpd, k, log_mean_exp(ordered)])


def log_mean_exp(values: Array) -> Array:
    top = values.max(axis=-1, keepdims=True)
    return np.asarray(top[..., 0] + np.log(np.exp(values - top).mean(axis=-1)))
