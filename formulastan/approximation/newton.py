"""Newton's method, from one start to a mode of the posterior and the curvature there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from formulastan.approximation.base import Declined, Mode
from formulastan.approximation.conditioning import conditioning_of
from formulastan.approximation.coordinates import Coordinates
from formulastan.approximation.derivatives import RowDerivatives, log_densities
from formulastan.approximation.linear import UNUSED, Problem
from formulastan.approximation.normal import Approximation
from formulastan.approximation.precision import Precision, dense, level_positions
from formulastan.approximation.starts import Start
from formulastan.arrays import Array

MOST_ITERATIONS = 60
SAMPLED_ROWS = 1000
MOST_DENSE = 5000  # coordinates, and effects outside the largest block
MOST_PENALIZED = 250
PENALTY_UPDATES = 8
MOST_DERIVATIVES = 2e8
FAINT_PRIOR_WEIGHT = 1e-4
# Derivatives are differences. The first step moves a typical row's predictor by a share of its
# spread; later ones by a share of what alters its log-likelihood by 1, which rounds any corner.
FIRST_STEP = 0.01
SMOOTH_STEP, CORNERED_STEP = 0.02, 0.3
MOST_STEP_GROWTH = 30  # where the likelihood is flat, that share could be any size
# The Newton decrement is the squared distance to the mode, in posterior standard deviations.
CONVERGED = 0.1  # times the root of the dimension: well inside the draws' own scatter
STALLED = 4  # for each dimension: if no step gains, two standard deviations are near enough
NEGLIGIBLE_DECREMENT = 1e-3  # a step that short needs no check
# On a quadratic, a full step gains half the decrement. Between these shares, no other is tried.
LEAST_GAIN, MOST_GAIN = 0.25, 0.6
# The spreads are updated only near the mode, or effects that are still far out would inflate them.
SPREADS_WITHIN = 20  # a decrement for each dimension
SPREADS_BY_ITERATION = 8  # from then on they are updated regardless
SPREADS_UNTIL_ITERATION = 30  # and then they are left, so that the search can end
SETTLED_SHARE, SETTLED_MOVE = 0.3, 0.01  # of a log spread's own error, and a move that is nothing
STEP_SIZES = np.array([8, 4, 2, 1, 0.5, 0.25, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6, 1e-9])


class Newton:
    def __init__(self, problem: Problem, start: Start) -> None:
        self.problem, self.start = problem, start
        self.effects = list(problem.effects)
        linear = [each for predictor in problem.predictors for each in predictor.parameters]
        own_size = sum(parameter.count for parameter in problem.constants)
        self.size = own_size + sum(parameter.count for parameter in linear)
        self.rest = self.size + sum(each.size for each in self.effects[:-1])
        inputs = len(problem.predictors) + own_size
        if self.rest > MOST_DENSE or problem.count * inputs**2 > MOST_DERIVATIVES:
            raise Declined("the model is too large for dense algebra")
        self.coordinates = coordinates = Coordinates([*linear, *problem.constants])
        self.own = coordinates.positions(problem.constants)
        if self.size - coordinates.whitened_size > MOST_PENALIZED:
            raise Declined("there are too many basis weights for a dense factor in every step")
        if not coordinates.whitened_size:
            raise Declined("the model has no population-level parameters")
        # For each input: the coordinates that it reads, and the matrices that it applies.
        self.positions = [coordinates.positions(p.parameters) for p in problem.predictors]
        self.positions += list(self.own[:, None])
        self.matrices = [p.matrix for p in problem.predictors]
        self.conditioning = self.conditioned()
        self.matrices += [np.ones((problem.count, 1))] * len(self.own)
        self.sparse_matrices = {
            number: sparse.hstack([each.matrix(number) for each in self.effects], format="csr")
            for number in {n for each in self.effects for n in each.predictors} - {UNUSED}
        }
        self.transposes = {number: Z.T for number, Z in self.sparse_matrices.items()}
        self.spreads = [each.first_spread(start.spreads) for each in self.effects]
        free = coordinates.start(start.values)
        self.point = np.r_[
            np.linalg.solve(self.conditioning, free),
            np.zeros(sum(each.size for each in self.effects)),
        ]
        self.widths = coordinates.steps / 10
        self.effect_sds: Array | None = None

    def conditioned(self) -> Array:
        """Changes nearly collinear columns for orthogonal ones, and returns the change."""
        coordinates, change = self.coordinates, np.eye(self.size)
        may_mix = coordinates.is_free & (np.arange(self.size) < coordinates.whitened_size)
        for number, own in enumerate(self.positions[: len(self.matrices)]):
            if (found := conditioning_of(self.matrices[number], may_mix[own])) is not None:
                self.matrices[number] = self.matrices[number] @ found
                change[np.ix_(own, own)] = found
                coordinates.to_prior[:, own] = coordinates.to_prior[:, own] @ found
        return change

    def run(self, known: Sequence[Approximation]) -> Approximation | None:
        """None if the search ends at a mode that is known already."""
        try:
            if self.start.follows_data:
                self.follow_data()
            return self.search(known)
        except np.linalg.LinAlgError:
            raise Declined("the posterior has no well-defined curvature") from None

    def follow_data(self) -> None:
        self.coordinates.prior_weight = FAINT_PRIOR_WEIGHT
        try:
            self.search(())
        finally:
            self.coordinates.prior_weight = 1

    def search(self, known: Sequence[Approximation]) -> Approximation | None:
        steps = np.array([self.first_step(number) for number in range(len(self.matrices))])
        largest_steps, share = (
            MOST_STEP_GROWTH * steps,
            SMOOTH_STEP if self.problem.is_smooth else CORNERED_STEP,
        )
        is_settled = not self.effects
        for iteration in range(MOST_ITERATIONS):
            inputs = self.inputs(self.point[:, None])
            rows = RowDerivatives.at(self.problem, inputs, steps, self.effect_sds)
            if not rows.is_finite:
                raise Declined("the likelihood is not finite where the search for its mode went")
            steps = np.minimum(share * rows.scales(), largest_steps)
            try:
                gradient, precision, overlap = self.quadratic(rows)
            except np.linalg.LinAlgError:
                gradient, precision, overlap = self.quadratic(rows.made_positive())
            direction = precision.solve(gradient)
            decrement = float(gradient @ direction)
            has_moved = self.advance(direction, decrement, rows.total)
            if any(mode.holds(self.point, self.spreads) for mode in known):
                return None
            covariance = precision.covariance()
            self.widths = np.sqrt(np.diag(covariance)[: self.size])
            is_near = decrement < CONVERGED * len(self.point) ** 0.5 or (
                not has_moved and decrement < STALLED * len(self.point)
            )
            whitened = self.coordinates.whitened_size
            if whitened < self.size and iteration < PENALTY_UPDATES:
                # Each weight's variance by EM, which needs nothing of how the term sets it.
                variances = self.point[: self.size] ** 2 + self.widths**2
                self.coordinates.penalties[whitened:] = 1 / variances[whitened:]
            elif is_near and is_settled and iteration:
                root = np.linalg.cholesky(covariance[:whitened, :whitened])
                return self.approximation(precision, root, overlap)
            if self.effects and (
                iteration > SPREADS_BY_ITERATION or decrement < SPREADS_WITHIN * len(self.point)
            ):
                is_settled = iteration > SPREADS_UNTIL_ITERATION or self.update_spreads(
                    precision, covariance
                )
        raise Declined("the search for the posterior's mode did not settle")

    def approximation(self, precision: Precision, root: Array, overlap: Any) -> Approximation:
        height, penalties = self.height(), self.coordinates.penalties
        log_volume = (np.log(penalties[penalties > 0]).sum() - precision.log_determinant()) / 2
        pairs = zip(self.spreads, self.effects, strict=True)
        return Approximation(
            self.coordinates,
            self.effects,
            self.spreads,
            self.point,
            precision,
            root,
            overlap,
            self.conditioning,
            self.place(),
            self.inputs(self.point[:, None])[: len(self.problem.predictors)],
            height,
            height + log_volume + sum(spread.log_mass(each.block) for spread, each in pairs),
        )

    def height(self) -> float:
        point, shifts = self.point[:, None], np.zeros((len(self.matrices), 1))
        rows = log_densities(self.problem, self.inputs(point), shifts, None)
        return float(rows.sum() + self.log_prior(point)[0])

    def place(self) -> Mode:
        free = self.conditioning @ self.point[: self.size, None]
        found = self.coordinates.by_parameter(self.coordinates.values(free)[:, 0])
        for spread, block in zip(self.spreads, (each.block for each in self.effects), strict=True):
            if block:
                found[block.sd] = np.where([c.is_shifted for c in block.columns], np.nan, spread.sd)
        return found

    def first_step(self, number: int) -> float:
        steps = self.coordinates.steps[self.positions[number]]
        sizes = (
            np.abs(self.matrices[number][:: 1 + self.problem.count // SAMPLED_ROWS]).mean(axis=0)
            * steps
        )
        return FIRST_STEP * (float(sizes.max(initial=0)) or 1.0)

    def blocks(self, points: Array) -> list[Array]:
        """Each block's effects, as (width, levels, ...)."""
        ends = np.cumsum([self.size, *(each.size for each in self.effects)])
        parts = zip(np.split(points, ends[:-1])[1:], self.effects, strict=True)
        return [part.reshape(*each.shape, *points.shape[1:]) for part, each in parts]

    def inputs(self, points: Array) -> list[Array]:
        values = self.coordinates.values(points[: self.size])
        etas = [
            predictor.offset[:, None] + self.matrices[number] @ values[self.positions[number]]
            for number, predictor in enumerate(self.problem.predictors)
        ]
        for number, matrix in self.sparse_matrices.items():
            etas[number] += matrix @ points[self.size :]
        return [*etas, *points[self.own, None]]

    def log_prior(self, points: Array) -> Array:
        total = self.coordinates.log_prior(points[: self.size])
        for effects, spread in zip(self.blocks(points), self.spreads, strict=True):
            total -= np.einsum("ab,ajs,bjs->s", spread.precision, effects, effects) / 2
        return total

    def advance(self, direction: Array, decrement: float, log_likelihood: float) -> bool:
        """Take the full step if it gains what it promised, and else the best of several."""
        if decrement < NEGLIGIBLE_DECREMENT:
            self.point = self.point + direction
            return True
        current = log_likelihood + self.log_prior(self.point[:, None])[0]
        for sizes in (np.ones(1), STEP_SIZES):
            points = self.point[:, None] + direction[:, None] * sizes
            shifts = np.zeros((len(self.matrices), len(sizes)))
            totals = log_densities(self.problem, self.inputs(points), shifts, self.effect_sds).sum(
                axis=0
            )
            gains = np.nan_to_num(totals + self.log_prior(points) - current, nan=-np.inf)
            if LEAST_GAIN * decrement < gains[0] < MOST_GAIN * decrement + 1:
                break
        if gains.max() > 0:
            self.point = points[:, gains.argmax()]
        return bool(gains.max() > NEGLIGIBLE_DECREMENT * decrement)

    def quadratic(self, rows: RowDerivatives) -> tuple[Array, Precision, Any]:
        """The gradient and precision of the log posterior, at the current point."""
        size, free = self.size, self.point[: self.size]
        gradient = np.zeros(len(self.point))
        hessian = np.zeros((len(self.point), size))  # negated: the coordinates' columns
        overlap: Any = None
        for a, (positions, matrix) in enumerate(zip(self.positions, self.matrices, strict=True)):
            gradient[positions] += rows.gradient[a] @ matrix
            if a in self.transposes:
                gradient[size:] += self.transposes[a] @ rows.gradient[a]
            for b, other in enumerate(self.matrices):
                weighted = rows.curvature[a, b][:, None] * other
                hessian[np.ix_(positions, self.positions[b])] += matrix.T @ weighted
                if a in self.transposes:
                    hessian[size:, self.positions[b]] += self.transposes[a] @ weighted
                    if b in self.sparse_matrices and len(self.effects) > 1:
                        product = self.transposes[a] @ scaled_rows(
                            self.sparse_matrices[b], rows.curvature[a, b]
                        )
                        overlap = product if overlap is None else overlap + product
        # Predictors read the values, so their derivatives need the chain rule; the rest do not.
        chain = self.coordinates.slopes(free)
        chain[self.own] = np.eye(size)[self.own]
        hessian = hessian @ chain
        prior_gradient, prior_curvature = self.coordinates.prior_derivatives(free, self.widths)
        gradient[:size] = chain.T @ gradient[:size] + prior_gradient
        hessian[:size] = chain.T @ hessian[:size] + prior_curvature
        if not self.effects:
            return gradient, Precision(hessian), None
        priors = zip(self.spreads, self.blocks(self.point), strict=True)
        gradient[size:] -= np.concatenate(
            [(s.precision @ effects).ravel() for s, effects in priors]
        )
        overlap = None if overlap is None else sparse.csr_array(overlap)
        return gradient, self.with_effects(hessian, overlap, rows), overlap

    def with_effects(self, hessian: Array, overlap: Any, rows: RowDerivatives) -> Precision:
        size, last = self.size, self.effects[-1]
        width, levels = last.shape
        by_level = np.empty((levels, width, width))
        for a, b in np.ndindex(width, width):
            weights = rows.curvature[last.predictors[a], last.predictors[b]]
            products = weights * last.columns[:, a] * last.columns[:, b]
            by_level[:, a, b] = last.summed_by_level(products)
        rest, coupling = np.zeros((self.rest, self.rest)), hessian[self.rest :]
        rest[:, :size] = hessian[: self.rest]
        rest[:size] = hessian[: self.rest].T
        if smaller := self.rest - size:
            rest[size:, size:] = dense(overlap[:smaller, :smaller])
            coupling = sparse.hstack([coupling, overlap[smaller:, :smaller]], format="csr")
            start = size
            for each, spread in zip(self.effects[:-1], self.spreads, strict=False):
                rest[start:, start:][level_positions(each.shape)] += spread.precision
                start += each.size
        return Precision(rest, coupling, by_level + self.spreads[-1].precision)

    def update_spreads(self, precision: Precision, covariance: Array) -> bool:
        """Whether they have stopped changing, compared with how well they are known."""
        variances = precision.level_variances(covariance, [each.shape for each in self.effects])
        parts = zip(self.spreads, self.effects, self.blocks(self.point), variances, strict=True)
        new = [spread.updated(each.block, mean, variance) for spread, each, mean, variance in parts]
        is_settled = self.effect_sds is not None and all(
            np.all(
                np.abs(np.log(after.sd / before.sd))
                < SETTLED_SHARE * after.log_error + SETTLED_MOVE
            )
            for before, after in zip(self.spreads, new, strict=True)
        )
        if not is_settled:
            self.spreads = new
            last = self.effects[-1]
            self.effect_sds = np.zeros((len(self.problem.predictors), self.problem.count))
            for number in set(last.predictors) - {UNUSED}:
                own = last.columns * np.equal(last.predictors, number)
                self.effect_sds[number] = np.sqrt(precision.row_variances(last.level, own))
        return is_settled


def scaled_rows(matrix: sparse.csr_array, factors: Array) -> sparse.csr_array:
    entries = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)
