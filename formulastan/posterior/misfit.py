"""Whether a curve's basis left structure in the residuals: a score test on finer cosines.

A row's score is the slope of its log-likelihood in the curve's predictor, so any family will do.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from scipy import special

from formulastan.arrays import Array
from formulastan.design.evaluate import numeric_column
from formulastan.parameters import Draws, Parameter
from formulastan.posterior.draws import Posterior
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.penalized import Curve

STEP = 1e-4  # of a predictor's spread
# By the number of inputs: the cells along each, and the half cycles at which the bands end.
CELLS = {1: 1024, 2: 40}
BAND_ENDS = {1: (6, 12, 24, 48, 96, 192), 2: (4, 7, 11, 16)}
CONVINCING = 1e-4


def misfits(
    model: ResponseModel, etas: Sequence[Array], draws: Draws
) -> Iterator[tuple[Curve, float]]:
    """Each curve, with the test's p-value.

    `etas` and `draws` have one column: the point at which the residuals are taken.
    """
    rows = model.rows
    for number, predictor in enumerate(model.predictors):
        curves = {(t.resolution, t.part): t for t in predictor.curves}
        if not curves:
            continue
        step = STEP * predictor.anchor.spread
        moved = [eta + step * np.array([-1, 1]) * (n == number) for n, eta in enumerate(etas)]
        below, above = model.likelihood(rows, moved, draws, 2).log_density().T
        scores = np.nan_to_num((above - below) / (2 * step), posinf=0, neginf=0)
        weights = rows.values.get("weights", np.ones(rows.count))
        for curve in curves.values():
            own = scores * curve.part.multiplier(model.table)[:, 0]
            inputs = [numeric_column(node, model.table) for node in curve.inputs]
            if (counts := own != 0).any():
                places = [x[counts] for x in inputs]
                yield curve, score_test(places, own[counts], own[counts] ** 2 / weights[counts])


def score_test(inputs: Sequence[Array], scores: Array, variances: Array) -> float:
    """The smallest p-value among the bands of frequencies, times their number."""
    count, ends = CELLS[len(inputs)], BAND_ENDS[len(inputs)]
    ranks = [np.unique(x, return_inverse=True)[1] for x in inputs]
    cells = [((rank + 0.5) / (rank.max() + 1) * count).astype(int) for rank in ranks]
    used, cell = np.unique(np.ravel_multi_index(cells, [count] * len(cells)), return_inverse=True)
    spreads = np.sqrt(np.bincount(cell, variances) + 1e-300)
    standardized = np.bincount(cell, scores) / spreads
    angles = np.pi * (np.array(np.unravel_index(used, [count] * len(cells))) + 0.5) / count
    orders = np.indices([ends[-1] + 1] * len(cells)).reshape(len(cells), -1)
    found = []
    for start, end in zip((0, *ends), ends, strict=False):
        band = orders[:, (start < orders.max(axis=0)) & (orders.max(axis=0) <= end)]
        waves = spreads[:, None] * np.cos(angles[:, :, None] * band[:, None, :]).prod(axis=0)
        heights, _, rank, _ = np.linalg.lstsq(waves, standardized, rcond=1e-6)
        found.append(special.chdtrc(rank, np.sum((waves @ heights) ** 2)))
    return float(min(found) * len(found))


def coarse_curves(posterior: Posterior) -> list[str]:
    """A problem for each curve whose basis is too small."""
    spec = posterior.spec
    if not any(predictor.curves for predictor in spec.predictors):
        return []
    # Averaging the draws averages each term that is linear in them, as the curves are.
    middle: dict[Parameter, Array] = {
        parameter: values.mean(axis=-1, keepdims=True)
        for parameter, values in posterior.draws.items()
    }
    tests = (
        misfits(model, model.linear_predictors(model.rows, middle, posterior.seed), middle)
        for model in spec.responses
    )
    problems = []
    for curve, p in chain(*tests):
        k, largest = curve.resolution.k, curve.resolution.largest_k
        if p < CONVINCING and k < largest:
            problems.append(
                f"The residuals show a pattern that {curve.name} is too coarse to follow. Refit "
                f"with k = {min(2 * k, largest)} or more; or if the pattern is a step, or belongs "
                "to groups, give it a term of its own."
            )
    return problems
