"""The likelihood of a unit of rows, with the effects that only those rows have integrated out.

The effects are written as standard normals z. In each draw, Newton's method finds the mode of
p(y | z) p(z), starting from the z that was drawn. A quadrature rule about that mode, in the
metric of the curvature there, gives the integral. For normal data the mode alone is exact.
Student-t effects are a mixture of normal ones, each of which is integrated in that way.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np
from scipy import sparse

from formulastan import triangles
from formulastan.arrays import Array
from formulastan.observations.rows import JointRows
from formulastan.posterior.averaging import normal_rule
from formulastan.posterior.draws import Posterior
from formulastan.posterior.prediction import Chunk
from formulastan.spec.model_spec import ModelSpec
from formulastan.spec.response_model import ResponseModel
from formulastan.terms.base import Term
from formulastan.terms.groups.block import as_normal_mixture

DIFFERENCE_STEP = 0.01  # of the spread of what the effects add to a row
ROUNDING = 1e-10  # a spread that is this share of the value is none
MOST_STEPS = 40
NEAR_ENOUGH = 0.25  # a Newton decrement; the rule makes up for the distance that is left
HERMITE_NODES = {2: 7, 3: 5}  # on each axis
QUASI_RANDOM_POINTS = 128  # in more dimensions
SINH_STEP = 0.4  # in one dimension, where it is exact to about 1e-5
SINH_REACH = 40  # steps
NEGLIGIBLE = np.log(1e-6)


def is_normal(spec: ModelSpec, terms: Mapping[Term, Array]) -> bool:
    """Whether the log-likelihood is quadratic in these terms' effects."""
    for model in (each for each in spec.responses if not terms.keys().isdisjoint(each.terms)):
        is_plain = not model.nonlinear and {"censored", "lower"}.isdisjoint(model.values)
        others = (term for each in model.predictors if not each.is_location for term in each.terms)
        is_gaussian = model.family.as_normal(model.values["y"][:1]) is not None
        if not (is_plain and is_gaussian and terms.keys().isdisjoint(others)):
            return False
    return True


def adding(targets: Array, count: int) -> sparse.csr_array:
    """Times values by row, it gives their sums by target."""
    rows = np.arange(len(targets))
    return sparse.csr_array((np.ones(len(rows)), (targets, rows)), (count, len(rows)))


@dataclass(frozen=True)
class Column:
    """In each row, one element of its unit's z adds `loading` times itself to one predictor."""

    term: Term
    predictor: int
    element: Array
    loading: Array


class Integrand:
    """Some units with equally many effects. z has the shape (effects, units, draws)."""

    def __init__(
        self,
        posterior: Posterior,
        rows: JointRows,
        units: Array,
        size: int,
        slots: Mapping[Term, Array],
    ) -> None:
        """`slots` has, by row and membership, where a level's effects begin in z, or else -1."""
        spec = posterior.spec
        self.posterior, self.rows, self.units, self.count = posterior, rows, units, units.max() + 1
        self.slots = slots
        self.blocks = [b for b in spec.blocks if size and any(b in t.components for t in slots)]
        self.is_exact = bool(size) and is_normal(spec, slots)
        self.drawn = np.zeros((size, self.count, posterior.count))
        self.columns: list[Column] = []
        models = [model for model in spec.responses for _ in model.predictors]
        for number, (model, predictor) in enumerate(zip(models, spec.predictors, strict=True)):
            for term in (term for term in predictor.terms if size and term in slots):
                self.add_columns(model, number, term)
        self.own = self.added(self.drawn)
        etas = spec.linear_predictors(rows, posterior.draws, 0)
        self.without = [eta - self.own[n] if n in self.own else eta for n, eta in enumerate(etas)]

    def add_columns(self, model: ResponseModel, predictor: int, term: Term) -> None:
        rows, draws = self.rows, self.posterior.draws
        is_present, padded = rows.is_present[model.name], partial(rows.padded, model.name)
        units, slots = self.units[is_present], self.slots[term][is_present]
        carried = model.observations.carried(model, rows.own[model.name], draws)
        effects = term.latent_effects(rows.terms[term], draws)
        for slot, (loadings, drawn) in zip(slots.T, effects, strict=True):
            is_own = slot >= 0
            for offset in range(len(loadings) * is_own.any()):
                element = np.where(is_own, slot + offset, 0)
                self.drawn[element[is_own], units[is_own]] = drawn[offset][is_own]
                loading = loadings[offset] * is_own[:, None]
                # What an effect adds to an earlier row, it takes from that row's residual.
                through = [(element[at], -share * loading[at]) for at, share in carried]
                for each in [(element, loading), *through]:
                    self.columns.append(Column(term, predictor, *map(padded, each)))

    def added(self, z: Array, columns: Sequence[Column] = ()) -> dict[int, Array]:
        parts: dict[int, Array] = {}
        for each in columns or self.columns:
            part = each.loading * z[each.element, self.units]
            parts[each.predictor] = (
                parts[each.predictor] + part if each.predictor in parts else part
            )
        return parts

    def etas(self, z: Array, columns: Sequence[Column] = ()) -> list[Array]:
        added = self.added(z, columns)
        return [eta + added[n] if n in added else eta for n, eta in enumerate(self.without)]

    @cached_property
    def members(self) -> sparse.csr_array:
        return adding(self.units, self.count)

    def by_row(self, etas: list[Array]) -> Array:
        posterior = self.posterior
        return posterior.spec.log_density(self.rows, etas, posterior.draws, posterior.count)

    def log_joint(self, z: Array, by_row: Array | None = None) -> Array:
        """Without the constant of z's density. An impossible point has -inf."""
        by_row = self.by_row(self.etas(z)) if by_row is None else by_row
        by_unit = by_row if self.count == len(self.units) else self.members @ by_row
        return np.asarray(np.fmax(by_unit - (z**2).sum(axis=0) / 2, -np.inf))

    @cached_property
    def steps(self) -> dict[int, Array]:
        """A density with a corner is differenced widely enough to round it off."""
        is_smooth = all(model.family.is_smooth for model in self.posterior.spec.responses)
        share = DIFFERENCE_STEP if is_smooth else 1
        steps = {}
        for number, own in self.own.items():
            spread = own.std(axis=1, keepdims=True)
            steps[number] = share * np.where(spread > ROUNDING * np.abs(own[:, :1]), spread, 1)
        return steps

    def derivatives(self, z: Array) -> tuple[Array, Array, Array]:
        """The log joint density, its gradient, and the Cholesky factor of its curvature."""
        etas, steps = self.etas(z), self.steps

        def moved(sign: int, *numbers: int) -> Array:
            return self.by_row(
                [eta + sign * steps[n] if n in numbers else eta for n, eta in enumerate(etas)]
            )

        middle, scores, bends = self.by_row(etas), {}, {}
        for p in steps:
            up, down = moved(1, p), moved(-1, p)
            scores[p], bends[p, p] = (up - down) / (2 * steps[p]), 2 * middle - up - down
        for p, q in itertools.combinations(steps, 2):
            both = 2 * middle - moved(1, p, q) - moved(-1, p, q)
            bends[p, q] = bends[q, p] = (both - bends[p, p] - bends[q, q]) / 2
        # Where a row's density curves upwards, it counts as flat.
        most = {p: np.sqrt(np.fmax(bends[p, p], 0)) for p in steps}
        weights = {
            (p, q): np.clip(bend, -most[p] * most[q] * (p != q), most[p] * most[q])
            / (steps[p] * steps[q])
            for (p, q), bend in bends.items()
        }
        size, gradient = len(z), -z
        curvature = np.eye(size)[:, :, None, None] + np.zeros(z.shape)
        for a in self.columns:
            gradient += self.summed(a.element, size, a.loading * scores[a.predictor])
            for b in self.columns:
                product = a.loading * b.loading * weights[a.predictor, b.predictor]
                sums = self.summed(a.element * size + b.element, size**2, product)
                curvature += sums.reshape(curvature.shape)
        return self.log_joint(z, middle), gradient, triangles.cholesky(curvature, least_pivot=1)

    def summed(self, elements: Array, size: int, values: Array) -> Array:
        sums = adding(elements * self.count + self.units, size * self.count) @ values
        return np.where(np.isfinite(sums), sums, 0).reshape(size, self.count, -1)

    def mode(self) -> tuple[Array, Array]:
        """With the Cholesky factor of the curvature there. A step that fails is halved."""
        z, length = self.drawn, np.ones(self.drawn.shape[1:])
        height, gradient, factor = self.derivatives(z)
        for _ in range(MOST_STEPS):
            whitened = triangles.solve_lower(factor, gradient)
            step = length * triangles.solve_transposed(factor, whitened)
            if self.is_exact or np.all((length**2 * whitened**2).sum(axis=0) < NEAR_ENOUGH):
                return z + step, factor
            found = self.derivatives(z + step)
            is_better = found[0] > height
            z, length = z + is_better * step, np.where(is_better, 1, length / 2)
            height, gradient, factor = (
                np.where(is_better, new, old)
                for new, old in zip(found, (height, gradient, factor), strict=True)
            )
        return z, factor

    @np.errstate(all="ignore")
    def log_likelihood(self) -> Array:
        """(units, draws)."""
        if all(block.distribution.is_normal for block in self.blocks):
            return self.as_if_normal()
        posterior, own = self.posterior, (self.rows, self.units, len(self.drawn), self.slots)
        parts = (
            np.log(weight) + Integrand(replace(posterior, draws=draws), *own).as_if_normal()
            for weight, draws in as_normal_mixture(self.blocks, posterior.draws)
        )
        return reduce(np.logaddexp, parts)

    def as_if_normal(self) -> Array:
        size = len(self.drawn)
        if not self.columns:
            return self.log_joint(self.drawn[:0])
        mode, factor = self.mode()

        def at(node: Array) -> Array:
            return self.log_joint(mode + triangles.solve_transposed(factor, node[:, None, None]))

        if self.is_exact:
            total = self.log_joint(mode)
        elif size == 1:  # even steps in asinh(z) reach long tails, and go on while those matter
            total = self.log_joint(mode)
            for sign in (-1, 1):
                for t in SINH_STEP * np.arange(1, SINH_REACH):
                    part = at(np.array([sign * np.sinh(t)])) + np.log(np.cosh(t))
                    total = np.logaddexp(total, part)
                    if not np.any(part - total > NEGLIGIBLE):
                        break
            total += np.log(SINH_STEP / np.sqrt(2 * np.pi))
        else:
            total = np.full(mode.shape[1:], -np.inf)
            rule = normal_rule(size, HERMITE_NODES.get(size), QUASI_RANDOM_POINTS)
            for node, weight in zip(*rule, strict=True):
                total = np.logaddexp(total, at(node) + np.log(weight) + node @ node / 2)
        return np.asarray(total - triangles.log_determinant(factor))

    def replicated(self, chunk: Chunk) -> Array:
        """New values of one response, which all the rows have, with new effects of their own."""
        rng, spec = np.random.default_rng([chunk.seed, chunk.first_row, 1]), self.posterior.spec
        z, columns = np.asarray(rng.standard_normal(self.drawn.shape)), self.columns
        for block in self.blocks:
            scales = block.distribution.scales(z.shape[1:], self.posterior.draws, rng)[self.units]
            columns = [
                replace(c, loading=c.loading * scales) if block in c.term.components else c
                for c in columns
            ]
        etas = self.etas(z, columns)
        return chunk.response(
            [etas[spec.predictors.index(p)] for p in chunk.posterior.model.predictors]
        )
