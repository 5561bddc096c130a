"""Many rows as a series in the whitened parameters, so that a gradient does not grow with them.

It is a way to compute the density, used only where it is within TOLERANCE of the rows. Outside
that region the program sums the rows. Rows of high leverage are always summed.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from formulastan.approximation.base import Declined
from formulastan.approximation.coordinates import Coordinates
from formulastan.approximation.linear import problem_of
from formulastan.approximation.polynomial import Inputs, Polynomial
from formulastan.arrays import Array
from formulastan.parameters import Draws
from formulastan.stan.forms.vectorised import Vectorised, vectorised
from formulastan.stan.forms.whitened import Whitening, has_opaque_parts
from formulastan.stan.plan import Piece, Plan, Reader

TOLERANCE = 1e-4
MARGIN = 5  # for the points of the region's edge that are not tried
SHARE_OUTSIDE = 1e-3  # of a normal posterior
FEWEST_ROWS = 2000
MOST_INPUTS = 3
DEGREES = (6, 5, 4)
MOST_FACTORS = 3  # in either half of a term of the highest degree
MOST_COEFFICIENTS = 300_000
COEFFICIENTS_PER_ROW = 10  # which cost a third as much as the row
MOST_PRODUCTS = 1.5e11  # in summing the coefficients
SHARES_KEPT = (1 / 1024, 1 / 128, 1 / 24, 1 / 6)  # as rows, beginning with the highest leverage
LEVERED_ROWS_TRIED, RANDOM_POINTS = 3, 24
DRAWS_CHECKED = 16


class InexactSeries(Exception):
    """At a draw, the series was further from the rows than it may be."""


@dataclass(frozen=True, eq=False)
class Series(Piece):
    kept: Vectorised
    rest: Vectorised  # the rows that the polynomial stands for
    polynomial: Polynomial
    inputs: Inputs
    squared_radius: float
    template = "forms/series"

    @property
    def coefficients(self) -> Array:
        """Less the constant that Stan leaves out of the rows."""
        result = self.polynomial.coefficients.copy()
        result[0, 0] -= self.rest.total.constant
        return result

    def recover(self, read: Reader, draws: Draws, rng: np.random.Generator) -> Draws:
        raw = read("raw", None)
        squares = (raw**2).sum(axis=0)
        inside = np.flatnonzero(squares < self.squared_radius)
        furthest = raw[:, inside[np.argsort(squares[inside])[-DRAWS_CHECKED:]]]
        rows = range(self.kept.count, self.inputs.problem.count)
        if len(inside):
            errors = self.polynomial.at(furthest) - self.inputs.total(rows, furthest)
            if not np.abs(errors).max() < TOLERANCE:
                raise InexactSeries
        return {}


def without_series(plan: Plan) -> Plan:
    """The same program, with an empty region."""
    series = {k: piece for k, piece in plan.pieces.items() if isinstance(piece, Series)}
    form = "The series missed its tolerance at a draw, so this run sums the rows everywhere."
    return plan.using(form, {k: replace(each, squared_radius=0.0) for k, each in series.items()})


@np.errstate(all="ignore")
def use_series(plan: Plan) -> Plan:
    spec, whitening = plan.spec, plan.pieces.get("whitening")
    (model, *others), count = spec.responses, plan.rows.own[spec.responses[0].name].count
    is_whitened = isinstance(whitening, Whitening) and {*whitening.parameters} == {*spec.parameters}
    if others or not is_whitened or has_opaque_parts(plan):
        raise Declined("it needs one response, and every parameter whitened")
    assert isinstance(whitening, Whitening)
    coordinates, size = Coordinates(whitening.parameters), len(whitening.mode)
    degree = affordable_degree(count, size)
    problem = problem_of(spec, plan.rows)
    slopes = [parameter for each in problem.predictors for parameter in each.parameters]
    if not problem.is_smooth or not all(each.constraint.is_free.all() for each in slopes):
        raise Declined("the density has a corner, or a coefficient has a bound")
    if len(problem.predictors) + sum(each.count for each in problem.constants) > MOST_INPUTS:
        raise Declined("each row depends on too many parameters")
    leverage = Inputs.of(problem, coordinates, whitening.mode, whitening.root).leverage
    rows = plan.rows.take(np.argsort(-leverage, kind="stable"))
    inputs = Inputs.of(problem_of(spec, rows), coordinates, whitening.mode, whitening.root)
    squared_radius = float(special.chdtri(size, SHARE_OUTSIDE))
    kept, polynomial = fewest_kept(inputs, degree, squared_radius)
    parts = (rows.own[model.name].take(part) for part in (slice(kept), slice(kept, None)))
    first, second = (vectorised(model, each) for each in parts)
    form = (
        f"Series: near the mode, a polynomial of degree {degree} gives the log-likelihood of "
        f"{count - kept:,} rows to within {TOLERANCE:g}. Elsewhere the rows are summed."
    )
    piece = Series(first, second, polynomial, inputs, squared_radius)
    return plan.using(form, {plan.likelihood_key(model.observations): piece}, rows=rows)


def affordable_degree(rows: int, size: int) -> int:
    for degree in DEGREES if rows >= FEWEST_ROWS else ():
        count = math.prod(math.comb(size + half, half) for half in (degree // 2, (degree + 1) // 2))
        if count <= min(MOST_COEFFICIENTS, rows * COEFFICIENTS_PER_ROW, MOST_PRODUCTS / rows):
            return degree
    raise Declined("there are too few rows for so many parameters")


def fewest_kept(inputs: Inputs, degree: int, squared_radius: float) -> tuple[int, Polynomial]:
    """The number of rows that must stay out, and the polynomial of the others."""
    count = inputs.problem.count
    cuts = [*(math.ceil(share * count) for share in SHARES_KEPT), count]
    raw = edge_points(inputs, cuts[:-1]) * np.sqrt(squared_radius)
    found, coefficients, exact = None, np.zeros(()), np.zeros(())
    for start, stop in reversed(list(itertools.pairwise(cuts))):
        more = inputs.expanded(range(start, stop), degree, MOST_FACTORS)
        coefficients = coefficients + more.coefficients
        exact = exact + inputs.total(range(start, stop), raw)
        polynomial = replace(more, coefficients=coefficients)
        if not np.abs(polynomial.at(raw) - exact).max() < TOLERANCE / MARGIN:
            break
        found = start, polynomial
    if found is None:
        raise Declined("the rows' predictors vary too much over the posterior")
    return found


def edge_points(inputs: Inputs, cuts: list[int]) -> Array:
    """Directions in which the error is largest: where one row moves most, or all move together."""
    levered = inputs.directions(np.add.outer(cuts, range(LEVERED_ROWS_TRIED)).ravel())
    pairs = zip(inputs.rotations, inputs.columns, strict=True)
    together = np.column_stack([rotation.T @ columns.mean(axis=1) for rotation, columns in pairs])
    chosen = np.hstack([levered, together])
    random = np.random.default_rng(0).normal(size=(len(chosen), RANDOM_POINTS))
    points = np.hstack([chosen, -chosen, random])
    return np.asarray(points / (np.linalg.norm(points, axis=0) + 1e-300))
