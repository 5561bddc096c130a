"""A model's predictors as plain matrices, for the forms that do linear algebra on them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from formulastan.approximation.base import Declined
from formulastan.approximation.spreads import KnownSpread, Spread
from formulastan.arrays import Array
from formulastan.observations.base import Observations
from formulastan.observations.rows import JointRows
from formulastan.parameters import Draws, Parameter
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Linearised
from formulastan.terms.groups.block import GroupBlock

UNUSED = -1  # the predictor of a block's column that is left out, or is another response's
FEWEST_ROWS_PER_COEFFICIENT = 2
FEW_EFFECTS = 500  # so many cost little in dense algebra


@dataclass(frozen=True)
class Linear:
    """offset + matrix @ parameters, where the parameters are as sampled: centred, if they are."""

    parameters: Sequence[Parameter]
    matrix: Array
    offset: Array

    @classmethod
    def of(
        cls, model: ResponseModel, parts: Sequence[Linearised], count: int, spare: int = 0
    ) -> Linear:
        """The sum of these terms, with `spare` further columns that are left unset."""
        means = {p.centering.slopes: p.centering.means for p in model.parameters if p.centering}
        columns = {key: each for part in parts for key, each in part.columns.items()}
        matrix = np.empty((count, sum(each.count for each in columns) + spare), order="F")
        start = 0
        for parameter, own in columns.items():
            np.subtract(
                own, means.get(parameter, 0), out=matrix[:, start : start + parameter.count]
            )
            start += parameter.count
        return cls(list(columns), matrix, np.zeros(count) + sum(part.offset for part in parts))


@dataclass(frozen=True)
class Effects:
    """A block's coefficients lie column after column, with all the levels in each."""

    block: GroupBlock
    index: Array  # (rows, memberships)
    shares: Array  # of each row in those levels
    columns: Array  # (rows, width), centred if the block is
    predictors: Sequence[int]  # that each column adds to

    @property
    def shape(self) -> tuple[int, int]:
        return self.block.width, self.block.size.value

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def level(self) -> Array:
        """Each row's first."""
        return self.index[:, 0]

    @property
    def is_plain(self) -> bool:
        """Whether each row has one level, and the levels are independent."""
        return self.index.shape[1] == 1 and self.block.grouping.mixing is None

    def first_spread(self, given: Mapping[GroupBlock, Array]) -> Spread:
        return Spread.initial(given.get(self.block, self.block.sampled_sd.start))

    def matrix(self, predictor: int) -> sparse.csr_array:
        own = np.flatnonzero(np.equal(self.predictors, predictor))
        positions = self.index[:, :, None] + own * self.shape[1]
        entries = self.shares[:, :, None] * self.columns[:, None, own]
        starts = np.arange(len(self.index) + 1) * self.index.shape[1] * len(own)
        shape = (len(self.index), self.size)
        return sparse.csr_array((entries.ravel(), positions.ravel(), starts), shape)

    def summed_by_level(self, products: Array) -> Array:
        """A precision's diagonal. With several memberships it is a bound, which stays positive."""
        sizes = np.abs(self.shares)
        weights = sizes * (sizes.sum(axis=1) * products)[:, None]
        return np.bincount(self.index.ravel(), weights.ravel(), self.shape[1])


@dataclass(frozen=True)
class FixedEffects(Effects):
    """The coefficients of a factor's dummies. They have no block, and their spread is known."""

    levels: int
    sd: float

    @classmethod
    def of(cls, level: Array, has_one: Array, predictor: int, levels: int, sd: float) -> Effects:
        no_block: Any = None
        ones = np.ones((len(level), 1))
        return cls(no_block, level[:, None], ones, ones * has_one[:, None], [predictor], levels, sd)

    @property
    def shape(self) -> tuple[int, int]:
        return 1, self.levels

    def first_spread(self, given: Mapping[GroupBlock, Array]) -> Spread:
        return KnownSpread.initial(np.array([self.sd]))


def by_size(effects: Sequence[Effects]) -> list[Effects]:
    """The largest plain block comes last, as it costs least to eliminate first.

    Only a last block that is normal can be integrated out, so a small one that is not gives way.
    """

    def rank(each: Effects) -> tuple[bool, bool, int]:
        return (
            each.is_plain,
            each.block.distribution.is_normal or each.size > FEW_EFFECTS,
            each.size,
        )

    return sorted(effects, key=rank)


@dataclass(frozen=True)
class Problem:
    predictors: Sequence[Linear]
    effects: Sequence[Effects]  # by size
    constants: Sequence[Parameter]  # the parameters that the likelihood reads but no predictor has
    # Each row's log-likelihood, given the predictors' and the constants' values.
    log_density: Callable[[slice, Sequence[Array], Draws], Array]
    weights: Array | float = 1.0
    is_smooth: bool = True

    @property
    def count(self) -> int:
        return len(self.predictors[0].offset)


def effects_of(
    models: Sequence[ResponseModel], rows: JointRows, only_exact: bool = False
) -> list[Effects]:
    found: dict[GroupBlock, Effects] = {}
    predictors = [(model.name, predictor) for model in models for predictor in model.predictors]
    for number, (name, predictor) in enumerate(predictors):
        for term in predictor.group_terms:
            if only_exact and not term.linearised(rows.terms[term]).is_exact:
                continue
            block, (index, shares) = term.block, term.memberships(rows.terms[term])
            if block not in found:
                shape, columns = (rows.count, index.shape[1]), np.zeros((rows.count, block.width))
                found[block] = Effects(
                    block,
                    np.zeros(shape, np.intp),
                    np.zeros(shape),
                    columns,
                    np.full(block.width, UNUSED).tolist(),
                )
            own, is_present = found[block], rows.is_present[name]
            own.index[is_present], own.shares[is_present] = index, shares
            positions = slice(term.positions.start, term.positions.stop)
            own.columns[:, positions] = rows.padded(name, term.columns(rows.terms[term]))
            found[block] = replace(
                own,
                predictors=[
                    number if k in term.positions else p for k, p in enumerate(own.predictors)
                ],
            )
    return by_size(
        [
            replace(each, columns=each.columns @ block.uncentering) if block.is_centered else each
            for block, each in found.items()
        ]
    )


def observed_problem(
    spec: ModelSpec, observations: Observations, rows: JointRows, checks_size: bool = True
) -> Problem:
    """That of the responses that one observation model covers."""
    models = spec.observed_together[observations]
    own, rows = replace(spec, responses=tuple(models)), rows.only([each.name for each in models])

    def log_density(part: slice, etas: Sequence[Array], values: Draws) -> Array:
        count = max(value.shape[-1] for value in [*etas, *values.values()])
        return own.log_density(rows.take(part), etas, values, count)

    predictors = []
    for model in models:
        name, count = model.name, rows.own[model.name].count
        linear = [
            Linear.of(model, [term.linearised(rows.terms[term]) for term in each.terms], count)
            for each in model.predictors
        ]
        needed = FEWEST_ROWS_PER_COEFFICIENT * sum(
            len(each.priors) for each in linear[0].parameters
        )
        if checks_size and model.family.parameters and rows.own[name].total_weight < needed:
            raise Declined("with so few rows for each coefficient, the mode is far from typical")
        predictors += [
            Linear(each.parameters, rows.padded(name, each.matrix), rows.padded(name, each.offset))
            for each in linear
        ]
    constants = [
        c for model in models for c in model.constants.values() if isinstance(c, Parameter)
    ]
    return Problem(
        predictors,
        effects_of(models, rows),
        [*dict.fromkeys(constants), *observations.parameters],
        log_density,
        rows.own[models[0].name].values.get("weights", 1.0),
        all(model.family.is_smooth for model in models),
    )


def problem_of(spec: ModelSpec, rows: JointRows, checks_size: bool = True) -> Problem:
    return stacked(
        [observed_problem(spec, each, rows, checks_size) for each in spec.observed_together]
    )


def stacked(problems: Sequence[Problem]) -> Problem:
    """One problem, with the rows of each below those of the one before."""
    if len(problems) == 1:
        return problems[0]
    ends = np.cumsum([0, *(each.count for each in problems)])
    firsts = np.cumsum([0, *(len(each.predictors) for each in problems)])

    def placed(number: int, values: Array) -> Array:
        result = np.zeros((ends[-1], *values.shape[1:]), values.dtype)
        result[ends[number] : ends[number + 1]] = values
        return result

    def log_density(part: slice, etas: Sequence[Array], values: Draws) -> Array:
        start, stop, _ = part.indices(ends[-1])
        results = []
        for number, problem in enumerate(problems):
            low, high = np.clip([start, stop], ends[number], ends[number + 1])
            own = [
                eta[low - start : high - start] for eta in etas[firsts[number] : firsts[number + 1]]
            ]
            if low < high:
                results.append(
                    problem.log_density(slice(low - ends[number], high - ends[number]), own, values)
                )
        return np.concatenate(results)

    effects: dict[GroupBlock, Effects] = {}
    for number, problem in enumerate(problems):
        for each in problem.effects:
            arrays = [placed(number, part) for part in (each.index, each.shares, each.columns)]
            numbers = [p if p == UNUSED else p + firsts[number] for p in each.predictors]
            if earlier := effects.get(each.block):
                before = earlier.index, earlier.shares, earlier.columns
                arrays = [a + b for a, b in zip(arrays, before, strict=True)]
                numbers = list(map(max, numbers, earlier.predictors, strict=True))
            effects[each.block] = Effects(each.block, arrays[0], arrays[1], arrays[2], numbers)
    return Problem(
        [
            Linear(each.parameters, placed(number, each.matrix), placed(number, each.offset))
            for number, problem in enumerate(problems)
            for each in problem.predictors
        ],
        by_size(list(effects.values())),
        [constant for problem in problems for constant in problem.constants],
        log_density,
        np.concatenate([np.broadcast_to(each.weights, each.count) for each in problems]),
        all(each.is_smooth for each in problems),
    )
