"""Families with one linear predictor for each category but the baseline."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special

from formulastan import limits, symbolic
from formulastan.arrays import Array, Encoded
from formulastan.design.factors import column_as_factor
from formulastan.design.levels import Levels, level_label
from formulastan.design.values import Site
from formulastan.errors import DataError, OptionError, listing, suggestion
from formulastan.families.base import (
    COUNTS,
    Density,
    Family,
    Support,
    Theta,
    shape_parameter,
)
from formulastan.families.continuous import Shape
from formulastan.formula.nodes import Call, Name
from formulastan.rowwise import is_rowwise
from formulastan.symbolic import Code, Value, call


def reference_position(reference: Any, levels: Levels) -> int:
    position = levels.positions.get(level_label(reference))
    if position is None:
        hint = suggestion(reference, levels.labels)
        raise OptionError(f"reference={reference!r} is not a level of the response. {hint}")
    return position


def category_codes(response: pd.Categorical, categories: Levels, site: Site) -> Array:
    codes = categories.codes(response)
    known = f"The known ones are {listing(map(repr, categories.labels), 12)}."
    site.table.refuse(codes < 0, f"{site.node} has an unknown category", known, response)
    return codes


def checked_categories(categories: Levels, site: Site) -> Levels:
    if not 2 <= len(categories) <= limits.CATEGORIES:
        raise DataError(
            f"This family needs from 2 to {limits.CATEGORIES} categories, but {site.node} has "
            f"{len(categories):,}: {listing(map(repr, categories.labels), 3)}. "
            "Check the column, or choose a family for numbers."
        )
    return categories


def log_softmax(scores: Array) -> Array:
    shifted = scores - scores.max(axis=0)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=0)))


def vectorised_choice(y: Array, scores: Sequence[Value]) -> Value:
    """The log of the softmax's entry for each row's category."""
    chosen = sum((y == k) * score for k, score in enumerate(scores, 1) if is_rowwise(score))
    return chosen - reduce(np.logaddexp, scores)


class OneOfCategories(Family):
    """The response is a category's number, counted from 1. The mean is the probabilities."""

    support = Support("categories", 1, has_lower=True, is_discrete=True)
    response_terms = ("weights",)
    is_one_of_categories = True

    def encode(self, response: Any, site: Site) -> Array:
        assert self.categories
        return category_codes(column_as_factor(site, response), self.categories, site) + 1

    def decode(self, y: Array) -> Any:
        assert self.categories
        categories = pd.Index(self.categories.values)
        return pd.Categorical.from_codes(y.astype(np.intp) - 1, categories, bool(self.thresholds))

    def working_response(self, values: Encoded) -> Array:
        return np.array([])

    def log_probabilities(self, theta: Theta) -> Array:
        raise NotImplementedError

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return picked(self.log_probabilities(theta), y - 1)

    def mean(self, theta: Theta) -> Array:
        return np.asarray(np.exp(self.log_probabilities(theta)))

    def residual(self, y: Array, mean: Array) -> Array:
        return np.asarray((y == np.arange(1, len(mean) + 1)[:, None, None]) - mean)

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        return np.asarray(1 + (np.cumsum(self.mean(theta)[:-1], axis=0) < rng.random(size)).sum(0))


def picked(by_category: Array, positions: Array) -> Array:
    """For each row, the entry of one category."""
    rows = np.arange(len(positions)) if by_category.shape[1] > 1 else 0
    return np.asarray(by_category[positions[:, 0].astype(np.intp), rows])


class Softmax(Family):
    links = ("logit",)
    reference = 0

    def learn(self, response: Any, site: Site, reference: Any) -> None:
        self.categories = checked_categories(self.categories_of(response, site), site)
        if reference is not None:
            self.reference = reference_position(reference, self.categories)

    def categories_of(self, response: Any, site: Site) -> Levels:
        return Levels.observed(column_as_factor(site, response))

    @property
    def predicted_categories(self) -> Sequence[str]:
        assert self.categories
        return [label for at, label in enumerate(self.categories.labels) if at != self.reference]

    def describe(self) -> str:
        assert self.categories
        return f"{super().describe()}; the baseline is {self.categories.labels[self.reference]}"

    def with_baseline(self, values: Sequence[Value], baseline: Value) -> list[Value]:
        return [*values[: self.reference], baseline, *values[self.reference :]]

    def location(self, etas: Sequence[Value]) -> Theta:
        return {"eta": symbolic.stack(self.with_baseline(etas, 0))}


class Categorical(Softmax, OneOfCategories):
    name = "categorical"

    def log_probabilities(self, theta: Theta) -> Array:
        return log_softmax(theta["eta"])

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        return vectorised_choice(y, theta["eta"])

    def stan_density(self, theta: Theta) -> Density:
        return Density("categorical_logit", [theta["eta"]], is_vectorised=False)

    def stan_sample(self, theta: Theta) -> Code:
        return self.stan_density(theta).call("_rng")


class SeveralColumns(Softmax):
    is_multivariate = True

    def categories_of(self, response: Any, site: Site) -> Levels:
        if not isinstance(site.node, Call) or site.node.function != "cbind":
            raise site.node.error(
                f"The {self.name} family needs one column for each category, as in cbind(a, b, c)."
            )
        names = [n.name if isinstance(n, Name) else str(n) for n in site.node.arguments]
        names += [name for name, _ in site.node.keywords]
        if len(set(names)) < len(names):
            raise site.node.error("Name each category's column once.")
        return Levels(tuple(names))

    def encode(self, response: Any, site: Site) -> Array:
        return np.asarray(response)

    def working_response(self, values: Encoded) -> Array:
        return np.array([])

    def shares(self, theta: Theta) -> Value:
        return symbolic.paired("softmax", lambda eta: special.softmax(eta, axis=0))(theta["eta"])


def log_orderings(counts: Array) -> Array:
    return np.asarray(special.gammaln(counts.sum(axis=0) + 1) - special.gammaln(counts + 1).sum(0))


class Multinomial(SeveralColumns):
    name = "multinomial"
    support = COUNTS
    response_terms = ("weights", "trials")

    def logpdf(self, y: Value, theta: Theta) -> Value:
        return log_orderings(y) + (y * log_softmax(theta["eta"])).sum(axis=0)

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        chosen = sum(counts * score for counts, score in zip(y, theta["eta"], strict=True))
        return log_orderings(y) + chosen - y.sum(axis=0) * reduce(np.logaddexp, theta["eta"])

    def mean(self, theta: Theta) -> Array:
        return np.asarray(theta["trials"] * self.shares(theta))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        trials = np.broadcast_to(theta["trials"], size).astype(np.int64)
        return np.moveaxis(rng.multinomial(trials, np.moveaxis(self.shares(theta), 0, -1)), -1, 0)

    def stan_density(self, theta: Theta) -> Density:
        return Density("multinomial_logit", [theta["eta"]], is_vectorised=False)

    def stan_sample(self, theta: Theta) -> Code:
        return call("multinomial_logit_rng", theta["eta"], theta["trials"])


class Dirichlet(SeveralColumns):
    name = "dirichlet"
    support = Support("shares between 0 and 1, exclusive", 0, 1)
    parameters = (shape_parameter("phi", 10),)
    response_terms = ("weights",)

    def encode(self, response: Any, site: Site) -> Array:
        totals = response.sum(axis=1)
        problem = f"The shares of {site.node} do not sum to 1"
        site.table.refuse(np.abs(totals - 1) > 1e-6, problem, "Divide each row by its sum.", totals)
        return np.asarray(response / totals[:, None])

    def arguments(self, theta: Theta) -> Sequence[Value]:
        return [self.shares(theta) * theta["phi"]]

    def logpdf(self, y: Value, theta: Theta) -> Value:
        (alpha,) = self.arguments(theta)
        kernel = (alpha - 1) * np.log(y) - special.gammaln(alpha)
        return kernel.sum(axis=0) + special.gammaln(theta["phi"])

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        phi, log_total = theta["phi"], reduce(np.logaddexp, theta["eta"])
        alphas = zip((phi * np.exp(eta - log_total) for eta in theta["eta"]), y, strict=True)
        kernels = ((alpha - 1) * np.log(share) - special.gammaln(alpha) for alpha, share in alphas)
        return sum(kernels) + special.gammaln(phi)

    def mean(self, theta: Theta) -> Array:
        return np.asarray(self.shares(theta))

    def sample(self, theta: Theta, rng: Generator, size: Shape) -> Array:
        (alpha,) = self.arguments(theta)
        shape = (len(alpha), *size)
        # Gamma draws on the log scale, as small shapes underflow.
        logs = (
            np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha
        )
        return np.asarray(special.softmax(logs, axis=0))

    def stan_density(self, theta: Theta) -> Density:
        return Density("dirichlet", self.arguments(theta), is_vectorised=False)
