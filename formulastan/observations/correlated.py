"""Responses whose residuals in one row are jointly normal, or jointly Student's t.

Each alone keeps its family's distribution, so a row that lacks some has the others' density.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from formulastan import triangles
from formulastan.arrays import Array
from formulastan.constraints import Correlation, correlation_matrices
from formulastan.errors import OptionError
from formulastan.families.likelihood import Likelihood
from formulastan.notation import Notation
from formulastan.observations.base import Observations, Sampler
from formulastan.observations.rows import JointRows, Part, Rows
from formulastan.parameters import Draws, Parameter
from formulastan.priors.book import PriorBook
from formulastan.priors.prior import Prior
from formulastan.spherical import log_spherical

if TYPE_CHECKING:
    from formulastan.spec.response_model import ResponseModel

FAMILIES = ("gaussian", "student")
NOISE_STREAM = 2**35


@dataclass(frozen=True)
class Patterns:
    """The rows, sorted by which responses they have."""

    has_response: Array  # (patterns, responses)
    codes: Array  # each row's pattern

    @classmethod
    def of(cls, rows: JointRows, names: Sequence[str]) -> Patterns:
        masks = np.column_stack([rows.is_present[name] for name in names])
        if masks.all():
            return cls(np.ones((1, len(names)), bool), np.zeros(len(masks), np.intp))
        patterns, codes = np.unique(masks, axis=0, return_inverse=True)
        return cls(patterns, codes.ravel())

    @property
    def ends(self) -> Array:
        return np.cumsum(np.bincount(self.codes, minlength=1))

    @property
    def positions(self) -> Array:
        """Each row's, once they are sorted."""
        return np.argsort(np.argsort(self.codes, kind="stable"))

    def __iter__(self) -> Iterator[tuple[Array, Any]]:
        """The numbers of a pattern's responses, and what picks its rows."""
        for code, pattern in enumerate(self.has_response):
            rows = self.codes == code if len(self.has_response) > 1 else slice(None)
            yield np.flatnonzero(pattern), rows


@dataclass(frozen=True, eq=False)
class CorrelatedResponses(Observations):
    names: tuple[str, ...]
    rescor: Parameter
    template = "observations/correlated"
    has_independent_rows = True
    has_independent_responses = False

    @classmethod
    def of(cls, names: Sequence[str], book: PriorBook) -> CorrelatedResponses:
        labels = tuple(f"rescor({a},{b})" for a, b in combinations(names, 2))
        prior = book.choose(["rescor"], [], Prior.of("lkj", 2), applies_to="correlation")
        for label in labels:
            book.refuse(label, "The whole matrix has one, under 'rescor'.")
        return cls(
            tuple(names), Parameter("L", "rescor", Correlation, labels, (prior,), len(names))
        )

    @property
    def parameters(self) -> Sequence[Parameter]:
        return (self.rescor,)

    @property
    def correlation(self) -> Parameter:
        return self.rescor

    def check(self, model: ResponseModel) -> None:
        has_own_tails = any(predictor.target.parameter == "nu" for predictor in model.predictors)
        if model.response.terms or has_own_tails:
            what = next(iter(model.response.terms.values()), "a formula for nu")
            raise OptionError(f"Residuals cannot correlate with {what}. Pass rescor=False.")

    def patterns(self, rows: JointRows) -> Patterns:
        return Patterns.of(rows, self.names)

    def root(self, chosen: Array, draws: Draws) -> Array:
        """The Cholesky factor of these responses' correlations: (chosen, chosen, 1, draws)."""
        matrices = np.moveaxis(correlation_matrices(draws[self.rescor], len(self.names)), 0, -1)
        return triangles.cholesky(matrices[np.ix_(chosen, chosen)])[:, :, None]

    def residuals(self, rows: JointRows, by_name: Mapping[str, Likelihood]) -> dict[int, Array]:
        """In units of sigma, by the number of each response that has values."""
        return {
            number: rows.padded(name, each.filled(standardized(each)))
            for number, name in enumerate(self.names)
            if (each := by_name.get(name)) and "y" in each.values
        }

    @np.errstate(all="ignore")
    def log_density(
        self, rows: JointRows, by_name: Mapping[str, Likelihood], draws: Draws
    ) -> Array:
        residuals, nu = self.residuals(rows, by_name), by_name[self.names[0]].theta.get("nu")
        total = np.zeros(residuals[0].shape)
        for name, each in by_name.items():
            total -= rows.padded(name, each.filled(np.log(each.theta["sigma"])))
        for chosen, own in self.patterns(rows):
            if size := len(chosen):
                root = self.root(chosen, draws)
                whitened = triangles.solve_lower(
                    root, np.stack([residuals[k][own] for k in chosen])
                )
                total[own] += log_spherical((whitened**2).sum(axis=0), size, nu)
                total[own] -= triangles.log_determinant(root)
        return total

    def given_others(
        self, name: str, rows: JointRows, by_name: Mapping[str, Likelihood], draws: Draws
    ) -> Likelihood:
        likelihood, number = by_name[name], self.names.index(name)
        residuals, nu = self.residuals(rows, by_name), likelihood.theta.get("nu")
        shift, spread, given = (np.full(likelihood.shape, value) for value in (0.0, 1.0, 0.0))
        for chosen, own in self.patterns(rows):
            if len(others := chosen[chosen != number]):
                root = self.root(np.r_[others, number], draws)
                seen = np.stack([residuals[k][own] for k in others])
                whitened = triangles.solve_lower(root[:-1, :-1], seen)
                shift[own], spread[own] = (root[-1, :-1] * whitened).sum(axis=0), root[-1, -1]
                if nu is not None:  # surprising residuals widen the rest
                    given[own] = len(others)
                    spread[own] *= np.sqrt((nu + (whitened**2).sum(axis=0)) / (nu + len(others)))
        mu, sigma = likelihood.theta["mu"], likelihood.theta["sigma"]
        moved = {"mu": mu + sigma * shift, "sigma": sigma * spread}
        return replace(
            likelihood, theta=likelihood.theta | moved | ({} if nu is None else {"nu": nu + given})
        )

    def sampler(self, model: ResponseModel, rows: Rows, draws: Draws, seed: int) -> Sampler:
        """Each row has its own noise, so responses that are drawn apart are still jointly right."""
        size = len(self.names)
        loadings = self.root(np.arange(size), draws)[self.names.index(model.name)]

        def sample(likelihood: Likelihood, part: Part, rng: np.random.Generator) -> Array:
            own, count = rows.take(part), likelihood.shape[1]
            noise = (loadings * own.noise([seed, NOISE_STREAM], (size, count))).sum(axis=0)
            if (nu := likelihood.theta.get("nu")) is not None:
                for row, number in zip(noise, own.numbers, strict=True):
                    stream = np.random.default_rng([seed, NOISE_STREAM + 1, number])
                    row *= np.sqrt(np.ravel(nu) / stream.chisquare(np.ravel(nu), count))
            return np.asarray(likelihood.theta["mu"] + likelihood.theta["sigma"] * noise)

        return sample

    def equations(self, write: Notation) -> list[str]:
        residuals = (write.call("residual", write.in_row(name)) for name in self.names)
        return [
            write.call("correlation", *residuals) + write.equals + write.parameter(self.rescor, 0)
        ]


def standardized(likelihood: Likelihood) -> Array:
    theta = likelihood.theta
    return np.asarray((likelihood.column("y") - theta["mu"]) / theta["sigma"])
