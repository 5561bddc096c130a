"""Further places to search for a mode from, in the models whose posterior can have several."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from formulastan.approximation.base import Mode
from formulastan.approximation.linear import Linear, Problem, problem_of
from formulastan.arrays import Array
from formulastan.observations.rows import JointRows, Rows
from formulastan.parameters import Parameter
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Role
from formulastan.terms.groups.block import GroupBlock

MOST_ROWS = 1000  # that the candidates are judged on
SUBSETS = 150  # finds a clean one in 99 cases of 100, with 8 columns and a third of rows astray
SUBSET_WORK = 3e7  # subsets times rows times columns squared
TRIMMING_ROUNDS = 3
TRIMMED_STARTS = 3
SCATTERED_POINTS = 1000
SCATTERED_STARTS = 10
NORMAL_MEDIAN_DEVIATION = 0.6745
HEAVY_TAILED_PRIORS = ("student_t", "cauchy")


@dataclass(frozen=True)
class Start:
    values: Mode = field(default_factory=dict)  # in place of the parameters' own guesses
    spreads: dict[GroupBlock, Array] = field(default_factory=dict)
    follows_data: bool = False  # whether to go first to where the data alone would lead


def further_starts(spec: ModelSpec, rows: JointRows) -> Iterator[Start]:
    """Those of several responses are tried alone, and together in the order of their promise."""
    by_response = [list(own_starts(spec.alone(m), rows.only([m.name]))) for m in spec.responses]
    by_response = [starts for starts in by_response if starts]
    yield from itertools.chain(*by_response)
    for starts in zip(*by_response, strict=False) if len(by_response) > 1 else ():
        yield Start({key: value for start in starts for key, value in start.values.items()})
    given = (
        p for each in spec.sampled if each.constraint.is_free.any() for p in each.priors if p.key
    )
    if any(prior.distribution.name in HEAVY_TAILED_PRIORS for prior in given):
        yield Start(follows_data=True)
    for block in spec.blocks:
        if block.has_priors_at_zero:  # they favour slopes so alike that zero is no further away
            sd = np.array([column.typical_sd_at_zero / 2 for column in block.columns])
            yield Start(spreads={block: sd})


def own_starts(spec: ModelSpec, rows: JointRows) -> Iterator[Start]:
    (model,), rng = spec.responses, np.random.default_rng(0)
    if model.nonlinear or model.family.is_circular or model.family.has_heavy_tails:
        few = rows.take(np.sort(rng.permutation(rows.count)[:MOST_ROWS]))
        problem = problem_of(spec, few, checks_size=False)
        if model.family.has_heavy_tails and not model.nonlinear:
            yield from trimmed_starts(model, problem.predictors[0], few.own[model.name], rng)
        else:
            yield from scattered_starts(model, problem, rng)


def trimmed_starts(
    model: ResponseModel, linear: Linear, rows: Rows, rng: np.random.Generator
) -> Iterator[Start]:
    """The planes that fit half of the rows best (Rousseeuw and Van Driessen 2006)."""
    plain = [parameter for parameter in linear.parameters if parameter.priors]
    owners = [each for each in linear.parameters for _ in range(each.count)]
    y = model.family.link.forward(model.family.working_response(rows.values)) - linear.offset
    is_usable = np.isfinite(y)
    x, y = linear.matrix[is_usable][:, [each in plain for each in owners]], y[is_usable]
    count, width = x.shape
    if not 0 < 2 * width < count:
        return
    basis, kept = np.linalg.qr(x).Q, (count + width + 1) // 2
    subsets = int(np.clip(SUBSET_WORK / (count * width**2), 1, SUBSETS))
    # The first subset is the half with the least leverage, which serves where columns are many.
    order = np.vstack([(basis**2).sum(axis=1), rng.random((subsets, count))])
    sizes = np.r_[kept, np.full(subsets, width + 1)]
    is_in = order.argsort(axis=1).argsort(axis=1) < sizes[:, None]
    for _ in range(TRIMMING_ROUNDS):
        products = (basis.T * is_in[:, None]) @ basis + 1e-9 * np.eye(width)
        fitted = np.linalg.solve(products, ((is_in * y) @ basis)[..., None])[..., 0] @ basis.T
        misses = np.abs(y - fitted)
        is_in = misses <= np.partition(misses, kept - 1, axis=1)[:, [kept - 1]]
    scales, seen = np.median(misses, axis=1) / NORMAL_MEDIAN_DEVIATION, list[Array]()
    for best in np.argsort((misses**2 * is_in).sum(axis=1)):
        if len(seen) < TRIMMED_STARTS and all(
            np.abs(fitted[best] - other).mean() > scales[best] for other in seen
        ):
            seen.append(fitted[best])
            ends = np.cumsum([parameter.count for parameter in plain])[:-1]
            slopes = np.split(np.linalg.lstsq(x, fitted[best])[0], ends)
            yield Start(dict(zip(plain, slopes, strict=True)) | tails_at(model, scales[best]))


def tails_at(model: ResponseModel, sigma: float) -> Mode:
    """Narrow, and with tails heavy enough to leave out the rows that lie far off."""
    found = {}
    for name, value in {"sigma": sigma, "nu": 2.0}.items():
        if isinstance(constant := model.constants.get(name), Parameter):
            found[constant] = np.array([value])
        for predictor in model.predictors:
            if predictor.target.parameter == name and (intercept := predictor.intercept):
                found[intercept.value] = np.array([predictor.link.forward(value)])
    return found


def scattered_starts(
    model: ResponseModel, problem: Problem, rng: np.random.Generator
) -> Iterator[Start]:
    """Of many draws of the coefficients from their priors, those that fit best."""
    points, etas, log_prior = {}, [], np.zeros(SCATTERED_POINTS)
    for predictor, linear in zip(model.predictors, problem.predictors, strict=True):
        for parameter in linear.parameters:
            values = np.tile(parameter.start[:, None], SCATTERED_POINTS)
            for position, prior in enumerate(
                parameter.priors * (predictor.target.role is not Role.FAMILY_PARAMETER)
            ):
                if prior.is_flat and np.isinf(prior.bounds).any():
                    values[position] += parameter.free_step[position] * rng.standard_cauchy(
                        SCATTERED_POINTS
                    )
                else:
                    values[position] = prior.quantile(rng.random(SCATTERED_POINTS))
            points[parameter] = values
            log_prior += parameter.log_kernels(values).sum(axis=0)
        stacked = np.vstack(
            [np.zeros((0, SCATTERED_POINTS)), *(points[each] for each in linear.parameters)]
        )
        etas.append(linear.offset[:, None] + linear.matrix @ stacked)
    constants = {parameter: parameter.start[:, None] for parameter in problem.constants}
    fits = problem.log_density(slice(None), etas, constants).sum(axis=0) + log_prior
    for best in np.argsort(-fits)[:SCATTERED_STARTS]:
        yield Start({parameter: values[:, best] for parameter, values in points.items()})
