"""The sum of many rows' log-likelihoods, as one polynomial in the whitened parameters.

A row reads a few inputs: its predictors, and the family's own parameters. Each input is linear in
the whitened parameters, and with many rows it hardly moves. So a short polynomial in the inputs
gives each row's log-likelihood, and its coefficients can be summed over the rows beforehand.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from formulastan.approximation.coordinates import Coordinates
from formulastan.approximation.derivatives import constants_at
from formulastan.approximation.linear import Problem
from formulastan.arrays import Array

FITTED_SPAN = 3  # of an input, in its posterior standard deviations
ROWS_AT_ONCE = 2048

Monomial = tuple[int, ...]  # the variables that it multiplies, in order and with repeats


def monomials_of(count: int, highest: int) -> list[Monomial]:
    by_degree = (
        itertools.combinations_with_replacement(range(count), d) for d in range(highest + 1)
    )
    return list(itertools.chain.from_iterable(by_degree))


def padded(monomials: Sequence[Monomial], width: int) -> Array:
    """A row for each factor, with positions in a vector of 1 and then the variables."""
    return np.array([[*each, *[-1] * (width - len(each))] for each in monomials]).T + 1


def products(factors: Array, variables: Array) -> Array:
    """Each monomial's value, for each column of variables."""
    with_one = np.vstack([np.ones(variables.shape[1]), variables])
    result: Array = with_one[factors[0]]
    for positions in factors[1:]:
        result *= with_one[positions]
    return result


def orderings(monomial: Monomial) -> float:
    return math.factorial(len(monomial)) / math.prod(
        map(math.factorial, Counter(monomial).values())
    )


@dataclass(frozen=True)
class Polynomial:
    """m[:len(coefficients)] @ coefficients @ m, for the monomials m of rotation @ raw."""

    rotation: Array
    factors: Array
    coefficients: Array

    def at(self, raw: Array) -> Array:
        values = products(self.factors, self.rotation @ raw)
        return np.asarray((values[: len(self.coefficients)] * (self.coefficients @ values)).sum(0))


@dataclass(frozen=True)
class Inputs:
    """Each is its centre plus its own variables times its columns."""

    problem: Problem
    centers: list[Array]
    columns: list[Array]  # (variables, rows or 1)
    rotations: list[Array]  # give each one's variables, which are standard normal, from raw

    @classmethod
    def of(cls, problem: Problem, coordinates: Coordinates, mode: Array, root: Array) -> Inputs:
        linear = [
            (coordinates.positions(p.parameters), p.matrix, p.offset) for p in problem.predictors
        ]
        linear += [
            (own, np.ones((1, 1)), np.zeros(1))
            for own in coordinates.positions(problem.constants)[:, None]
        ]
        centers, columns, rotations = [], [], []
        for own, matrix, offset in linear:
            rotation, scales = np.linalg.qr(root[own].T)
            centers.append(offset + matrix @ mode[own])
            columns.append(scales @ matrix.T)
            rotations.append(rotation.T)
        return cls(problem, centers, columns, rotations)

    @cached_property
    def widths(self) -> list[Array]:
        """Each one's posterior standard deviation."""
        return [np.sqrt(np.einsum("kn,kn->n", each, each)) + 1e-300 for each in self.columns]

    @property
    def leverage(self) -> Array:
        predictors = self.widths[: len(self.problem.predictors)]
        return np.asarray(np.max([each / each.mean() for each in predictors], axis=0))

    def directions(self, rows: Array) -> Array:
        """Those of raw that move these rows' predictors most."""
        pairs = zip(self.rotations, self.columns[: len(self.problem.predictors)], strict=False)
        return np.hstack([rotation.T @ columns[:, rows] for rotation, columns in pairs])

    def log_densities(self, part: slice, moves: Sequence[Array]) -> Array:
        inputs = [
            of(center, part)[:, None] + move
            for center, move in zip(self.centers, moves, strict=True)
        ]
        count = len(self.problem.predictors)
        constants = constants_at(self.problem, inputs[count:])
        return self.problem.log_density(part, inputs[:count], constants)

    def total(self, rows: range, raw: Array) -> Array:
        """These rows' log-likelihood, for each column of raw."""
        total, variables = np.zeros(raw.shape[1]), [each @ raw for each in self.rotations]
        for part in chunks(rows):
            moves = [of(c, part).T @ own for c, own in zip(self.columns, variables, strict=True)]
            total += self.log_densities(part, moves).sum(axis=0)
        return total

    def expanded(self, rows: range, degree: int, most_factors: int) -> Polynomial:
        # A shape says which input each factor of a monomial belongs to.
        owners = np.repeat(range(len(self.columns)), [len(each) for each in self.columns])
        groups: dict[Monomial, list[Monomial]] = {}
        for monomial in monomials_of(len(owners), degree - degree // 2):
            groups.setdefault(tuple(owners[list(monomial)]), []).append(monomial)
        ends = np.cumsum([len(each) for each in groups.values()])
        spans = {s: slice(end - len(groups[s]), end) for s, end in zip(groups, ends, strict=True)}
        monomials = [each for own in groups.values() for each in own]
        repeats = np.array([orderings(m) / orderings(s) for s, own in groups.items() for m in own])
        shapes, factors = (
            monomials_of(len(self.columns), degree),
            padded(monomials, degree - degree // 2),
        )
        nodes = np.polynomial.chebyshev.chebpts1(degree + 1)
        grid = np.array(list(itertools.product(nodes, repeat=len(self.columns)))).T
        fitter = linalg.pinv(products(padded(shapes, degree), grid))
        height = math.comb(len(owners) + degree // 2, degree // 2)
        sums = np.zeros((height, len(monomials)))
        for part in chunks(rows):
            reaches = [FITTED_SPAN * of(each, part) for each in self.widths]
            values = self.log_densities(part, list(map(np.outer, reaches, grid, strict=True)))
            columns = [
                np.broadcast_to(of(each, part) / reach, (len(each), len(values)))
                for each, reach in zip(self.columns, reaches, strict=True)
            ]
            powers = products(factors, np.vstack(columns))
            for shape, by_row in zip(shapes, fitter.T @ values.T, strict=True):
                low, high = spans[shape[: len(shape) // 2]], spans[shape[len(shape) // 2 :]]
                sums[low, high] += (powers[low] * by_row) @ powers[high].T
        coefficients = sums * np.outer(repeats[:height], repeats)
        return Polynomial(np.vstack(self.rotations), padded(monomials, most_factors), coefficients)


def of(values: Array, part: slice) -> Array:
    return values if values.shape[-1] == 1 else values[..., part]


def chunks(rows: range) -> Iterator[slice]:
    return (slice(start, min(start + ROWS_AT_ONCE, rows.stop)) for start in rows[::ROWS_AT_ONCE])
