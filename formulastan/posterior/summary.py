"""Means, standard deviations and equal-tailed intervals of draws."""

import numbers

import numpy as np
import pandas as pd

from formulastan.arrays import Array
from formulastan.errors import OptionError
from formulastan.posterior.convergence import convergence, quantile_of_sorted
from formulastan.posterior.draws import Posterior

ESTIMATES = ["mean", "sd", "lower", "upper"]
PREDICTED = [*ESTIMATES, "median"]
FEW = 400  # one draw in so many is few, if those hold most of the total
CONVERGENCE = ["ess_bulk", "ess_tail", "r_hat"]


def check_prob(prob: float) -> None:
    if not isinstance(prob, numbers.Real) or not 0 < prob < 1:
        raise OptionError(f"prob={prob!r} must lie between 0 and 1, as in prob=0.95.")


def estimates(draws: Array, prob: float) -> Array:
    """The four `ESTIMATES`, along a new last axis."""
    return predicted(draws, prob)[..., : len(ESTIMATES)]


def is_decided_by_few(draws: Array) -> Array:
    """Whether their mean and sd would be quite different in another run."""
    if (few := draws.shape[-1] // FEW) == 0:
        return np.zeros(draws.shape[:-1], bool)
    sizes = np.abs(draws)
    total = sizes.sum(axis=-1)
    is_suspect = np.array(2 * few * sizes.max(axis=-1) >= total)
    largest = np.partition(sizes[is_suspect], -few, axis=-1)[:, -few:].sum(axis=-1)
    is_suspect[is_suspect] = (2 * largest > total[is_suspect]) | np.isinf(largest)
    return is_suspect


@np.errstate(all="ignore")
def predicted(draws: Array, prob: float, is_discrete: bool = False) -> Array:
    """The five `PREDICTED`, along a new last axis. A count's interval ends on counts."""
    check_prob(prob)
    ordered = np.sort(draws, axis=-1).astype(float, copy=False)
    count, tail = ordered.shape[-1], (1 - prob) / 2
    if is_discrete:
        outside = int(tail * (count - 1))
        ends = [ordered[..., outside].copy(), ordered[..., -1 - outside].copy()]
    else:
        ends = [quantile_of_sorted(ordered, tail), quantile_of_sorted(ordered, 1 - tail)]
    median = (
        ordered[..., (count - 1) // 2].copy() if is_discrete else quantile_of_sorted(ordered, 0.5)
    )
    mean = ordered.mean(axis=-1)
    ordered -= mean[..., None]
    sd = np.sqrt(np.einsum("...s,...s->...", ordered, ordered) / (count - 1))
    return np.stack([mean, sd, *ends, median], axis=-1)


def summary(posterior: Posterior, prob: float, groups: bool) -> pd.DataFrame:
    labels, draws = posterior.labelled(groups)
    if posterior.is_approximate:
        diagnostics = np.full((len(labels), len(CONVERGENCE)), np.nan)
    else:
        diagnostics = convergence(posterior.by_chain(draws))
    table = pd.DataFrame(
        np.c_[estimates(draws, prob), diagnostics], labels, ESTIMATES + CONVERGENCE
    )
    return marked(table, posterior)


def marked(table: pd.DataFrame, posterior: Posterior, subject: str = "") -> pd.DataFrame:
    """Titles the columns with what they describe, and says so if the draws are approximate."""
    mark = f"approximate ({posterior.algorithm})" if posterior.is_approximate else ""
    table.columns.name = ", ".join(filter(None, [subject, mark])) or None
    return table
