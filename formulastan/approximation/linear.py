"""A model's predictors as plain matrices, for the forms that do linear algebra on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from formulastan.approximation.base import Declined
from formulastan.arrays import Array
from formulastan.parameters import Parameter
from formulastan.spec.model_spec import ModelSpec, Rows
from formulastan.terms.base import Term
from formulastan.terms.groups.block import GroupBlock
from formulastan.terms.groups.term import GroupTerm
from formulastan.terms.offset import Offset
from formulastan.terms.predictor import Predictor


@dataclass(frozen=True)
class Linear:
    """offset + matrix @ parameters, where the parameters are as sampled: centred, if they are."""

    parameters: Sequence[Parameter]
    matrix: Array
    offset: Array


@dataclass(frozen=True)
class Effects:
    """A block's coefficients lie column after column, with all the levels in each."""

    block: GroupBlock
    index: Array
    columns: Array  # (rows, width), centred if the block is
    predictors: Sequence[int]  # that each column adds to

    @property
    def shape(self) -> tuple[int, int]:
        return self.block.width, self.block.size.value

    @property
    def size(self) -> int:
        return self.block.width * self.block.size.value

    def matrix(self, predictor: int) -> sparse.csr_array:
        own = np.flatnonzero(np.equal(self.predictors, predictor))
        positions = self.index[:, None] + own * self.shape[1]
        starts = np.arange(len(self.index) + 1) * len(own)
        entries = (self.columns[:, own].ravel(), positions.ravel(), starts)
        return sparse.csr_array(entries, (len(self.index), self.size))


@dataclass(frozen=True)
class Problem:
    predictors: Sequence[Linear]
    effects: Sequence[Effects]  # the smallest block first
    constants: Sequence[Parameter]  # the family's own parameters
    # Each row's log-likelihood, given the predictors' and the constants' values.
    log_density: Callable[[slice, Sequence[Array], dict[Parameter, Array]], Array]
    weights: Array | float = 1.0
    is_smooth: bool = True

    @property
    def count(self) -> int:
        return len(self.predictors[0].offset)


def linear_part(
    spec: ModelSpec, predictor: Predictor, rows: Rows, spare_columns: int = 0
) -> Linear:
    centerings = {p.centering.slopes: p.centering.means for p in spec.parameters if p.centering}
    parts, offset = {}, np.zeros(rows.count)
    for term in predictor.terms:
        if isinstance(term, Offset):
            offset = offset + rows.terms[term]["offset"]
        elif part := term.linear_part(rows.terms[term]):
            parts[part[0]] = part[1]
        elif not (isinstance(term, GroupTerm) and term.is_plain):
            raise Declined("a term is neither plain coefficients nor plain group effects")
    width = sum(columns.shape[1] for columns in parts.values())
    matrix = np.empty((rows.count, width + spare_columns), order="F")
    start = 0
    for parameter, columns in parts.items():
        end = start + columns.shape[1]
        np.subtract(columns, centerings.get(parameter, 0), out=matrix[:, start:end])
        start = end
    return Linear(list(parts), matrix, offset)


def effects_of(spec: ModelSpec, rows: Rows) -> list[Effects]:
    found = []
    for block in spec.blocks:
        uses = [
            (number, term)
            for number, predictor in enumerate(spec.predictors)
            for term in predictor.terms
            if isinstance(term, GroupTerm) and term.block is block
        ]
        columns = np.hstack([term.columns(rows.terms[term]) for _, term in uses])
        columns = columns @ block.uncentering if block.is_centered else columns
        predictors = [number for number, term in uses for _ in term.positions]
        found.append(Effects(block, rows.terms[uses[0][1]]["index"], columns, predictors))
    return sorted(found, key=lambda effects: effects.size)


def without_opaque_parts(spec: ModelSpec) -> ModelSpec:
    """The nearest model that `problem_of` takes, for a rough look at this one's posterior."""

    def is_plain(term: Term) -> bool:
        if isinstance(term, GroupTerm):
            return term.is_plain
        return isinstance(term, Offset) or term.linear_part(spec.rows.terms[term]) is not None

    predictors = (replace(p, terms=tuple(filter(is_plain, p.terms))) for p in spec.predictors)
    return replace(spec, predictors=tuple(predictors), autoregression=None)


def problem_of(spec: ModelSpec, rows: Rows, checks_size: bool = True) -> Problem:
    def log_density(part: slice, etas: Sequence[Array], values: dict[Parameter, Array]) -> Array:
        count = max(value.shape[-1] for value in [*etas, *values.values()])
        return spec.likelihood(rows.take(part), etas, values, count).log_density()

    linear = [linear_part(spec, predictor, rows) for predictor in spec.predictors]
    count = rows.total_weight
    if (
        checks_size
        and spec.family.parameters
        and count < 2 * sum(len(each.priors) for each in linear[0].parameters)
    ):
        raise Declined("with so few rows for each coefficient, the mode is far from typical")
    return Problem(
        linear,
        effects_of(spec, rows),
        [value for value in spec.constants.values() if isinstance(value, Parameter)],
        log_density,
        rows.values.get("weights", 1.0),
        spec.family.is_smooth,
    )
