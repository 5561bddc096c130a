"""Families for ordered categories. Each compares the linear predictor with thresholds."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formulastan import symbolic
from formulastan.arrays import Array
from formulastan.design.factors import column_as_factor
from formulastan.design.levels import Levels, as_number, labels_of
from formulastan.design.values import Site
from formulastan.errors import DataError, listing
from formulastan.families.base import Density, Theta
from formulastan.families.categorical import (
    OneOfCategories,
    checked_categories,
    log_softmax,
    picked,
    vectorised_choice,
)
from formulastan.families.links import CDF_LINKS, Link
from formulastan.symbolic import Code, Value, where
from formulastan.template_files import function_template

FILLS_GAPS = "ratings that nobody chose are categories"  # its key among what is learned


def whole_scale(ratings: list[Any]) -> list[Any]:
    """1, 2, 4, 5 has a 3 that nobody chose. 10, 20, 30 lacks nothing, and 1, 2, 99 are codes."""
    numbers = np.array(ratings, float)
    if len(numbers) < 2 or np.any(numbers != np.round(numbers)) or np.diff(numbers).min() != 1:
        return ratings
    if np.ptp(numbers) >= 2 * len(numbers):
        return ratings
    seen, kind = dict(zip(numbers, ratings, strict=True)), type(ratings[0])
    return [seen.get(n, kind(n)) for n in range(int(numbers[0]), int(numbers[-1]) + 1)]


def stan_log_odds(link: Link, x: Code) -> Code:
    if link.name == "logit":
        return x
    name = f"{link.name}_log_odds"
    definitions = symbolic.function(name, "real", {"x": "real"}, link.log_odds(Code("x")))
    return symbolic.call(name, x, definitions=definitions)


def log_expit_difference(upper: Value, lower: Value) -> Value:
    """log(expit(upper) - expit(lower)), exact in both tails."""
    gap = symbolic.log1m_exp(lower - upper)
    return special.log_expit(upper) + special.log_expit(-lower) + gap


class Ordinal(OneOfCategories):
    links = CDF_LINKS
    has_intercept = False

    def learn(self, response: Any, site: Site, reference: Any) -> None:
        super().learn(response, site, reference)
        factor = column_as_factor(site, response)
        labels = labels_of(factor.categories)
        if factor.ordered:
            categories = Levels(tuple(factor.categories.tolist()))
        elif isinstance(response, pd.Categorical) and None in map(as_number, labels):
            raise DataError(
                f"The {self.name} family needs to know the order of {listing(map(repr, labels))}. "
                f"Make {site.node} an ordered Categorical, or write "
                f'ordered({site.node}, levels = c("low", "high")) with its levels in order.'
            )
        else:
            values = sorted(Levels.observed(factor).values, key=float)
            fills_gaps = site.table.learned.setdefault(FILLS_GAPS, True)
            categories = Levels(tuple(whole_scale(values) if fills_gaps else values))
        self.categories = checked_categories(categories, site)

    @property
    def thresholds(self) -> Sequence[str]:
        assert self.categories
        return [f"{low}|{high}" for low, high in itertools.pairwise(self.categories.labels)]

    def threshold_guesses(self, y: Array, weights: Array | None) -> Array:
        counts = np.bincount(y - 1, weights, minlength=len(self.thresholds) + 1)
        return self.thresholds_for(counts + 0.5)

    def thresholds_for(self, counts: Array) -> Array:
        """The thresholds that give these category counts when the predictor is zero."""
        raise NotImplementedError

    def location(self, etas: Sequence[Value]) -> Theta:
        return {"eta": etas[0]}

    def distance(self, threshold: Value, eta: Value) -> Value:
        return threshold - eta

    def latent_variance(self, theta: Theta) -> Array | float | None:
        return self.link.latent_variance

    def log_odds(self, theta: Theta) -> Array:
        return np.asarray(self.link.log_odds(self.distance(theta["threshold"], theta["eta"])))

    def distances(self, theta: Theta) -> dict[int, Value]:
        """By the number of the category below each threshold."""
        thresholds = enumerate(theta["threshold"], 1)
        return {k: self.distance(threshold, theta["eta"]) for k, threshold in thresholds}

    def stan_density(self, theta: Theta) -> Density:
        name = f"{self.name}_{self.link.name}"
        odds = {
            key: stan_log_odds(self.link, self.distance(Code(f"threshold[{index}]"), Code("eta")))
            for key, index in {"k": "k", "y": "y", "previous": "y - 1"}.items()
        }
        definition = function_template(f"{self.name}_lpmf", name=name, odds=odds)
        definitions = [*odds["k"].definitions, definition]
        return Density(name, [theta["eta"], theta["threshold"]], definitions, is_vectorised=False)

    def stan_sample(self, theta: Theta) -> Code:
        density = self.stan_density(theta)
        if not density.definitions:
            return density.call("_rng")
        definition = function_template("ordinal_rng", name=density.name)
        return Density(density.name, density.arguments, [*density.definitions, definition]).call(
            "_rng"
        )


class Cumulative(Ordinal):
    """P(y <= k) = F(threshold[k] - eta)."""

    name = "cumulative"
    has_ordered_thresholds = True

    def thresholds_for(self, counts: Array) -> Array:
        return np.asarray(self.link.forward(np.cumsum(counts)[:-1] / counts.sum()))

    def log_probabilities(self, theta: Theta) -> Array:
        odds = self.log_odds(theta)
        infinite = np.full_like(odds[:1], np.inf)
        return log_expit_difference(np.r_[odds, infinite], np.r_[-infinite, odds])

    def logpdf(self, y: Value, theta: Theta) -> Value:
        def odds_at(position: Array, beyond: float) -> Array:
            inside = np.clip(position, 0, len(theta["threshold"]) - 1)
            odds = self.log_odds(theta | {"threshold": picked(theta["threshold"], inside)})
            return np.where(position == inside, odds, beyond)

        return log_expit_difference(odds_at(y - 1, np.inf), odds_at(y - 2, -np.inf))

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        distances, total = self.distances(theta), 0
        for k, distance in distances.items():
            below, above = self.link.log_tails(distance)
            total += where(y == k, below, 0) + where(y == k + 1, above, 0)
        # On the logit scale, eta drops out of the difference between two log odds.
        is_logit = self.link.name == "logit"
        odds = theta["threshold"] if is_logit else map(self.link.log_odds, distances.values())
        for k, (lower, upper) in enumerate(itertools.pairwise(odds), 2):
            total += where(y == k, symbolic.log1m_exp(lower - upper), 0)
        return total

    def stan_density(self, theta: Theta) -> Density:
        if self.link.name != "logit":
            return super().stan_density(theta)
        return Density("ordered_logistic", [theta["eta"], theta["threshold"]])


def sequential(stop: Array) -> Array:
    """Log probabilities, from the log odds of stopping at each category once it is reached."""
    zero = np.zeros_like(stop[:1])
    reached = np.r_[zero, np.cumsum(special.log_expit(-stop), axis=0)]
    return np.asarray(reached + np.r_[special.log_expit(stop), zero])


def vectorised_steps(y: Array, steps: dict[int, tuple[Value, Value]]) -> Value:
    """From the log probabilities of stopping at each category, and of going on."""
    return sum(where(y == k, stop, 0) + where(y > k, go, 0) for k, (stop, go) in steps.items())


def stopping_shares(counts: Array) -> Array:
    return np.asarray((counts / np.cumsum(counts[::-1])[::-1])[:-1])


class StoppingRatio(Ordinal):
    """P(y = k | y >= k) = F(threshold[k] - eta)."""

    name = "sratio"

    def thresholds_for(self, counts: Array) -> Array:
        return np.asarray(self.link.forward(stopping_shares(counts)))

    def log_probabilities(self, theta: Theta) -> Array:
        return sequential(self.log_odds(theta))

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        distances = self.distances(theta).items()
        return vectorised_steps(y, {k: self.link.log_tails(each) for k, each in distances})


class ContinuationRatio(Ordinal):
    """P(y > k | y >= k) = F(eta - threshold[k])."""

    name = "cratio"

    def distance(self, threshold: Value, eta: Value) -> Value:
        return eta - threshold

    def thresholds_for(self, counts: Array) -> Array:
        return np.asarray(-self.link.forward(1 - stopping_shares(counts)))

    def log_probabilities(self, theta: Theta) -> Array:
        return sequential(-self.log_odds(theta))

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        distances = self.distances(theta).items()
        return vectorised_steps(y, {k: self.link.log_tails(each)[::-1] for k, each in distances})


class AdjacentCategory(ContinuationRatio):
    """P(y = k + 1 | y is k or k + 1) = F(eta - threshold[k])."""

    name = "acat"

    def thresholds_for(self, counts: Array) -> Array:
        return np.asarray(-self.link.forward(counts[1:] / (counts[1:] + counts[:-1])))

    def log_probabilities(self, theta: Theta) -> Array:
        odds = self.log_odds(theta)
        return log_softmax(np.r_[np.zeros_like(odds[:1]), np.cumsum(odds, axis=0)])

    def vectorised_logpdf(self, y: Array, theta: Theta) -> Value:
        odds = map(self.link.log_odds, self.distances(theta).values())
        return vectorised_choice(y, [0, *itertools.accumulate(odds)])
